# Every family, with fixed parameters and only the essential checks: for a first look and for class.
default_factors:
  [elevation, slope, aspect, curvature, tpi, twi, spi, hand, distance_to_river,
   land_cover, soil, geology, curve_number, effective_precipitation, layers]
sampling: {cells: 30000, folds: 4}
models:
  ahp: {}
  entropy: {}
  logistic: {}
  ann: {members: 10}
  ebf: {}
  svm_rbf: {}
  ebf_svm_rbf: {}
  random_forest: {n_estimators: 100}
  lightgbm: {}
  catboost: {}
  recommended: {}
evaluation: {bootstrap: 100}
