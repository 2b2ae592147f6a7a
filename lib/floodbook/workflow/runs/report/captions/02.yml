figures/inventory: "The flood record{{ ' (simulated)' if simulated_record else '' }} on the analysis grid."
tables/splits: How many rows train and test in each split.
tables/table_agreement: >-
  How well each raster agrees with the table, where 1 is perfectly, and their median difference in the factor's unit.
figures/splits: The balanced points, the random split and the spatial folds.
figures/factor_densities: "Each factor, in its own unit, at the flooded and the {{ 'background' if design.kind == 'presence' else 'dry' }} training points."
