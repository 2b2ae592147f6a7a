# Written by tests/benchmarks/accuracy_no_record.py --write. docs/no-record.md explains each number.
numbers:
  gorge_rise_m: 13.6
  half_depth_m: 21.7
  width_exponent: 0.191
  steepness: 4.87
  narrow_exponent: 0.8
  linear_within_m: 2.0
  sea_rise_m: 3.0
  stream_width_m: 2.21
  brook_width_m: 0.7
  local_chance: 0.3
cutoff: 0.34
scores_elsewhere:
  areas: 17
  average_precision: 0.804
  csi: 0.589
  recall: 0.798
  precision: 0.689
  worst_average_precision: 0.165
  worst_csi: 0.096
  river_height_average_precision: 0.775
  river_height_csi: 0.454
