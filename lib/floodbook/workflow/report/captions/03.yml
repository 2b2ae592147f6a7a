figures/pearson: Pearson's r, at the {{ "sampled cells" if facts.get("unlabelled_cells") else "training points" }}.
figures/spearman: Spearman's ρ, at the {{ "sampled cells" if facts.get("unlabelled_cells") else "training points" }}.
figures/association: >-
  |Spearman's ρ|, or Cramér's V for classes, at the
  {{ "sampled cells" if facts.get("unlabelled_cells") else "training points" }}.
tables/screening: >-
  Screening of the {{ "sampled cells" if facts.get("unlabelled_cells") else "mapped models' training points" }}:
  vif is before it, and final_vif after.
figures/screening: >-
  Each factor's VIF before and after screening{{ ", and its information gain ratio" if not facts.get("unlabelled_cells") }}.
figures/vsurf: VSURF's ranking and its three steps.
