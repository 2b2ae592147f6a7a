figures/pearson: Pearson's r (−1 to 1), at the {{ "sampled cells" if facts.get("unlabelled_cells") else "training points" }}.
figures/spearman: Spearman's ρ (−1 to 1), at the {{ "sampled cells" if facts.get("unlabelled_cells") else "training points" }}.
figures/association: >-
  |Spearman's ρ|, or Cramér's V for classes (0 to 1), at the
  {{ "sampled cells" if facts.get("unlabelled_cells") else "training points" }}.
tables/screening: >-
  Screening of the {{ "sampled cells" if facts.get("unlabelled_cells") else "mapped models' training points" }}:
  the variance inflation factor (VIF, 1 or more) before it, and the final VIF after.
figures/screening: >-
  Each factor's variance inflation factor (VIF, 1 or more) before and after screening{{ ", and its information gain ratio (0 to 1)" if not facts.get("unlabelled_cells") }}.
figures/vsurf: VSURF's ranking and its three steps.
