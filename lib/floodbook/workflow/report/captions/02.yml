figures/inventory: "The flood record{{ ' (simulated)' if simulated_record else '' }} on the analysis grid."
tables/splits: How many rows train and test in each split.
figures/splits: The balanced points, the random split and the spatial folds.
figures/factor_densities: "Each factor at the flooded and the {{ 'background' if design.kind == 'presence' else 'dry' }} training points."
