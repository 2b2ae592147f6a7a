# A path that starts with `demo:` names a file that Floodbook generates into its cache on first use.
name: demo
description: >-
  Real terrain near Jacksboro, Tennessee. The flood and every layer but the elevation are simulated,
  so this study shows how the workbook works and says nothing about flooding there.
recipe: quick
dem: {path: "demo:dem.tif", credit: "Jacksboro fault elevation model, from Matplotlib's sample data"}
inventory: {path: flood.tif, simulated: true}
land_cover: {path: "demo:land_cover.tif", legend: nlcd, simulated: true}
soil:
  path: "demo:soil.gpkg"
  field: soil
  scores: {sandy loam: 1, loam: 2, silt loam: 3, clay loam: 4, clay: 5}
  simulated: true
soil_group: {path: "demo:soil.gpkg", field: group, simulated: true}
geology:
  path: "demo:geology.shp"
  field: rock
  scores: {sandstone: 1, limestone: 2, dolomite: 3, shale: 4}
  simulated: true
roads: {path: "demo:roads.geojson", simulated: true}
railways: {path: "demo:railway.shp", simulated: true}
layers:
  ndvi: {path: "demo:ndvi.tif", kind: continuous, direction: falling, simulated: true}
  wetland: {path: "demo:wetland.tif", kind: class, scores: {"0": 1, "1": 5}, simulated: true}
stations:
  path: "demo:stations.csv"
  fields: [rainfall]
  daily: {path: "demo:daily.csv", simulated: true}
  simulated: true
storm_mm: rainfall
exposure:
  population: {path: "demo:population.tif", simulated: true}
  buildings: {path: "demo:buildings.gpkg", simulated: true}
  districts: {path: "demo:districts.geojson", field: name, simulated: true}
rises_m: [0.5, 1, 2]
