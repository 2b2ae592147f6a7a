figures/pearson: Pearson's r, at the training points.
figures/spearman: Spearman's ρ, at the training points.
figures/association: "|Spearman's ρ|, or Cramér's V for classes, at the training points."
tables/screening: "Screening of the mapped models' training points: vif is before it, and final_vif after."
figures/screening: Each factor's VIF before and after screening, and its information gain ratio.
figures/vsurf: VSURF's ranking and its three steps.
