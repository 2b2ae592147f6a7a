numbers: {rise_m: 8.4, steepness: 2.0}
cutoff: 0.5
scores_elsewhere:
  areas: 26
  average_precision: 0.748
  worst_average_precision: .nan
  csi: 0.495
  worst_csi: .nan
  recall: .nan
  precision: .nan
  river_height_average_precision: 0.748
  river_height_csi: 0.495
