# Evidential belief functions, an SVM, and their hybrids with four kernels.
default_factors:
  [elevation, slope, aspect, curvature, spi, twi, soil, geology, land_cover, rainfall,
   distance_to_river, distance_to_road]
sampling: {points: 318, test_share: 0.3333} # 212 to train and 106 to test
screening: {vif: null}
models:
  ebf_svm_rbf: {}
  ebf_svm_linear: {}
  ebf_svm_polynomial: {}
  ebf_svm_sigmoid: {}
  ebf: {}
  svm_rbf: {}
tuning_trials: 8
classes: {method: quantile}
evaluation:
  checks: [rates]
experiments: {jackknife: true}
