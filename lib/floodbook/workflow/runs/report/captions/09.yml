tables/experiment_sizes: Scores (0 to 1) by the number of training points.
figures/experiment_sizes: Scores (0 to 1) by the number of training points.
figures/experiment_sizes_maps: "{{ experiment_model }}'s map, by the number of training points."
figures/experiment_sizes_classes: "{{ experiment_model }}'s map, by the number of training points: the share of the area in each class."
tables/experiment_designs: Training on the whole record, and on a few points.
figures/experiment_designs: Scores (0 to 1) by training design.
figures/experiment_design_curves: ROC curves and score distributions on the spatial split, by training design.
figures/experiment_designs_maps: "{{ experiment_model }}'s map, by training design."
figures/experiment_designs_classes: "{{ experiment_model }}'s map, by training design: the share of the area in each class."
figures/group_*_vsurf: "VSURF in the group '{{ experiment_groups[match | int - 1] }}'."
tables/experiment_groups: Scores (0 to 1) by group of factors.
figures/experiment_groups: Scores (0 to 1) by group of factors.
figures/experiment_group_curves: ROC curves and score distributions on the spatial split, by group of factors.
tables/jackknife: AUC without each factor, and its relative decrease (%).
figures/jackknife: "The jackknife: the loss of AUC without each factor."
