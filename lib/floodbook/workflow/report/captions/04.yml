figures/scores_04: Each model's score over the whole area.
tables/weights: The overlays' weights.
figures/weights: Each factor's weight in the overlays.
tables/ahp_consistency: The consistency of the AHP judgements.
