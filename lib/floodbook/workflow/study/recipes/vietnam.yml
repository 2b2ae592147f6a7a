# Three tree ensembles, at several training sizes, against a rainfall, runoff and inundation model.
default_factors:
  [elevation, slope, aspect, plan_curvature, hillshade, flow_direction, upslope_area, flow_distance, hand, spi, twi,
   rainfall, geology, ndvi, land_cover]
sampling: {points: 1700, test_share: 0.2647} # 1,250 to train and 450 to test
screening: {vif: 5, gain_ratio: 0.05, correlation: 0.7, order: [vif, gain_ratio, correlation]}
models:
  random_forest: {}
  lightgbm: {}
  catboost: {}
tuning_trials: 8
classes: {method: natural}
experiments:
  models: all
  sizes: [30, 60, 90, 200, 400, 600, 800, 1000, 1250]
inundation: {}
