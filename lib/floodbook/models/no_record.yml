# Written by tests/benchmarks/accuracy_no_record.py --write. docs/no-record.md explains each number.
numbers:
  gorge_rise_m: 17.5
  half_depth_m: 23.7
  width_exponent: 0.218
  fall_exponent: 0.167
  steepness: 4.67
  narrow_exponent: 0.8
  linear_within_m: 2.0
  sea_rise_m: 3.0
  stream_width_m: 2.21
  brook_width_m: 0.7
  local_chance: 0.25
cutoff: 0.32
scores_elsewhere:
  areas: 17
  average_precision: 0.81
  csi: 0.593
  recall: 0.807
  precision: 0.687
  worst_average_precision: 0.17
  worst_csi: 0.103
  river_height_average_precision: 0.775
  river_height_csi: 0.454
