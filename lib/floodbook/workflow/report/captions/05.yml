figures/scores_05: Each model's score over the whole area.
tables/logistic_coefficients: Logistic regression's coefficients. Errors and p-values take its rows as independent, so are too small.
figures/logistic_coefficients: Logistic regression's coefficients, with 95% intervals that take its rows as independent.
figures/ann_training: Each network's loss as it trained.
tables/ann_importance: Olden importance and CNPS rank of each network input.
figures/ann_importance: The importance of each network input.
tables/ann_factor_shares: Each factor's share of the networks' Olden importance, summed over its inputs.
figures/ann_factor_shares: Each factor's share of the networks' Olden importance, summed over its inputs.
figures/ann_generalised_weights: Generalised weights against each factor's value.
