# Written by tests/benchmarks/accuracy_no_record.py --write. docs/no-record.md explains each number.
numbers:
  gorge_rise_m: 13.9
  half_depth_m: 22.7
  width_exponent: 0.188
  steepness: 4.91
  narrow_exponent: 0.8
  linear_within_m: 2.0
  sea_rise_m: 3.0
  stream_rise_m: 1.0
  brook_rise_m: 0.5
  local_chance: 0.15
cutoff: 0.34
scores_elsewhere:
  areas: 17
  average_precision: 0.801
  csi: 0.596
  recall: 0.81
  precision: 0.687
  worst_average_precision: 0.166
  worst_csi: 0.099
  river_height_average_precision: 0.775
  river_height_csi: 0.454
