figures/scores_07: Each model's score over the whole area, from 0 (least prone to floods) to 1.
tables/tree_parameters: The parameters of the mapped tree models.
figures/tree_agreement: The share of the forest's trees that vote with the majority.
tables/stacking_weights: >-
  The weight of each member's log odds in the mapped stack, and its AUC on the inner folds that set the weights.
  Members that agree share their weight, so a small one does not mark a poor model.
