figures/scores_04: Each model's score over the whole area, from 0 (least prone to floods) to 1.
tables/weights: The overlays' weights, which add up to 1 in each.
figures/weights: Each factor's weight in the overlays, as a share of all the weights.
tables/ahp_consistency: The consistency of the AHP judgements. A ratio under 0.1 is the usual limit.
figures/weight_sensitivity: >
  How far the {{ {"ahp": "AHP", "entropy": "entropy"}.get(overlay.model, overlay.model) }} map moves when one weight is
  lowered (left) or raised (right) by a share of itself, and the others make up the difference.
