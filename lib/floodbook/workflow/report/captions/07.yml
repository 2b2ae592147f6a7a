figures/scores_07: Each model's score over the whole area.
tables/tree_parameters: The parameters of the mapped tree models.
figures/tree_agreement: The share of the forest's trees that vote with the majority.
