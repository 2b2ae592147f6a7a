# A random forest on factors chosen by VSURF, with and without climate.
default_factors:
  [elevation, slope, aspect, plan_curvature, profile_curvature, roughness, tri, tpi, flow_direction, log_spi, twi,
   land_cover, forest_cover, impervious_cover, ndvi, soil, geology, wetland, snow_ice,
   distance_to_river, distance_to_road,
   precipitation, temperature, snow, days_rain_10mm, days_rain_25mm, days_frost, days_deep_snow, days_spring_thaw]
sampling: {points: 10000}
screening: {vif: null, vsurf: interpretation}
models:
  random_forest: {n_estimators: 500}
classes: {method: equal}
evaluation:
  checks: [importance, densities]
experiments:
  groups:
    no climate:
      [precipitation, temperature, snow, days_rain_10mm, days_rain_25mm, days_frost, days_deep_snow, days_spring_thaw]
    precipitation and temperature: [snow, days_rain_10mm, days_rain_25mm, days_frost, days_deep_snow, days_spring_thaw]
    all climate: []
  repeats: 2
