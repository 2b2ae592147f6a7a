# A deep network against logistic regression.
default_factors:
  [elevation, slope, aspect, curvature, roughness, spi, twi, soil, land_cover, curve_number, rainfall, temperature,
   distance_to_river, distance_to_road, distance_to_railway]
routing: mfd
sampling: {points: 1530}
screening: {vif: 10}
models:
  ann: {members: 1, hidden: [64, 64, 64, 64, 64, 64, 64, 64], activation: logistic, solver: adam, learning_rate: 0.001, smote: false}
  logistic: {}
classes: {method: quantile}
