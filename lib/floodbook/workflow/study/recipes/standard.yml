# The study we would publish: every family, tuned within a budget, with every check.
default_factors:
  [elevation, slope, aspect, curvature, tpi, twi, spi, hand, distance_to_river,
   land_cover, soil, geology, curve_number, effective_precipitation, layers]
models:
  ahp: {}
  entropy: {}
  logistic: {}
  ann: {}
  ebf: {}
  frequency_ratio: {}
  weights_of_evidence: {}
  svm_linear: {}
  svm_polynomial: {}
  svm_rbf: {}
  svm_sigmoid: {}
  ebf_svm_linear: {}
  ebf_svm_polynomial: {}
  ebf_svm_rbf: {}
  ebf_svm_sigmoid: {}
  random_forest: {}
  lightgbm: {}
  catboost: {}
  recommended: {}
tuning_trials: 8
evaluation:
  checks: [importance, response, shap, dry_designs, thresholds, rates, densities]
exposure: {polygons: true}
