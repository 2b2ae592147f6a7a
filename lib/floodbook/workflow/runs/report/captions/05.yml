figures/scores_05: Each model's score over the whole area, from 0 (least prone to floods) to 1.
tables/logistic_coefficients: Logistic regression's coefficients, in log odds per standard deviation of a factor, or for a class. Errors and p-values take its rows as independent, so are too small.
figures/logistic_coefficients: Logistic regression's coefficients, in log odds per standard deviation or for a class, with 95% intervals that take its rows as independent.
figures/ann_training: Each network's loss (cross-entropy) as it trained.
tables/ann_importance: Olden importance and CNPS rank of each network input. Importance has no unit, and its sign is the input's effect.
figures/ann_importance: The Olden importance of each network input, which has no unit. Its sign is the input's effect.
tables/ann_factor_shares: Each factor's share of the networks' Olden importance, summed over its inputs.
figures/ann_factor_shares: Each factor's share of the networks' Olden importance, summed over its inputs.
figures/ann_generalised_weights: Generalised weights (the slope of the log odds) against each factor's value, in its own unit.
