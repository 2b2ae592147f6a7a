# Bootstrapped networks with SMOTE against AHP and entropy overlays, and their transfer between watersheds.
default_factors: [distance_to_river, hand, slope, curve_number, effective_precipitation, twi]
sampling: {cells: 500000}
screening: {vif: 10, drop: false}
models:
  ann: {members: 50, hidden: [10], solver: scg, smote: true, train_on: cells}
  ahp: {}
  entropy: {}
classes: {method: equal}
evaluation:
  checks: [thresholds, densities]
experiments: {design_points: 400, repeats: 2}
transfer: {watersheds: 3, design_points: 400}
