figures/scores_04: Each model's score over the whole area.
tables/weights: The overlays' weights.
figures/weights: Each factor's weight in the overlays.
tables/ahp_consistency: The consistency of the AHP judgements.
figures/weight_sensitivity: >
  How far the {{ {"ahp": "AHP", "entropy": "entropy"}.get(overlay.model, overlay.model) }} map moves when one weight is
  lowered (left) or raised (right) by a share of itself, and the others make up the difference.
