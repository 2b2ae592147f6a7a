# Written by tests/benchmarks/accuracy_no_record.py --write. docs/no-record.md explains each number.
numbers:
  gorge_rise_m: 17.3
  half_depth_m: 23.6
  width_exponent: 0.218
  fall_exponent: 0.163
  steepness: 4.67
  narrow_exponent: 0.8
  linear_within_m: 2.0
  sea_rise_m: 3.0
  stream_width_m: 2.21
  brook_width_m: 0.7
  local_chance: 0.3
cutoff: 0.29
scores_elsewhere:
  areas: 17
  average_precision: 0.809
  csi: 0.591
  recall: 0.816
  precision: 0.678
  worst_average_precision: 0.164
  worst_csi: 0.107
  river_height_average_precision: 0.775
  river_height_csi: 0.454
