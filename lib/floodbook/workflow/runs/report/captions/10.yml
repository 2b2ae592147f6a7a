figures/watersheds: The watersheds that models are transferred between.
figures/transfer_densities: The distribution of each factor, in its own unit, in each area.
tables/transfer: Each area's models, tested on every area. A score of 1 is perfect.
figures/transfer_auc: AUC (0 to 1), by training area and test area.
figures/transfer_csi: Critical success index (0 to 1), by training area and test area.
figures/transfer_tss: True skill statistic (−1 to 1), by training area and test area.
tables/transfer_points: "Each area's models, trained on at most {{ study.transfer.design_points }} points."
figures/transfer_points_auc: "AUC by area, trained on at most {{ study.transfer.design_points }} points."
figures/transfer_maps: "{{ transfer_model }}'s map of {{ study.name }}, by training area."
figures/transfer_classes: "{{ transfer_model }}'s map of {{ study.name }}, by training area: the share of the area in each class."
