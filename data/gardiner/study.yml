name: gardiner
description: >-
  Gardiner, Montana, in the valley of the Yellowstone. The inventory is FEMA's special flood hazard area, the modelled
  100-year flood.
dem:
  path: https://raw.githubusercontent.com/MikeFHS/CIROH_TestCases/02f70425da807e0fa74bee5680c9e109f9b7c895/DEM/Gardiner_DEM.tif
  sha256: a7376b9ce2cd7bd1496ad17b0160e367ff1494b696ba279937da43fab3e69664
  licence: Public data, of a government of the United States
  credit: USGS, through CIROH_TestCases
inventory:
  path: https://raw.githubusercontent.com/MikeFHS/CIROH_TestCases/02f70425da807e0fa74bee5680c9e109f9b7c895/FEMA_100Yr_Floodmap/S_FLD_HAZ_AR.shp
  sha256: af39a7479100c1f300b6227ea1e99fbac8d853e6924f32309fe96fc73ab192e2
  sidecars:
    shx: 8f4309172c56719047b4f3c7f875f6acf95be847d0d032fb1f964f372e30c0fe
    dbf: 606a49315eef3ac63a59c2cdeff8b2a7d6815ab977a57d6d46adba89957f01fd
    prj: 84cf5b9a3c1a444f83ac30ff76f8c5035990223027ba69b2f4d628388adcbd65
  field: SFHA_TF # T in the special flood hazard area, F in the other zones
  licence: Public data, of a government of the United States
  credit: FEMA, through CIROH_TestCases
land_cover:
  path: https://raw.githubusercontent.com/MikeFHS/CIROH_TestCases/02f70425da807e0fa74bee5680c9e109f9b7c895/LandCover/NLCD_2011_EPSG4269.tif
  sha256: 56cd45fc842e6cde67a6dca458bbc81b1f5950d12ef0984fe36f6a3cbbe5d81d
  legend: nlcd
  licence: Public data, of a government of the United States
  credit: USGS NLCD 2011, through CIROH_TestCases
rivers:
  path: https://raw.githubusercontent.com/MikeFHS/CIROH_TestCases/02f70425da807e0fa74bee5680c9e109f9b7c895/StrmShp/Gardiner_GeoGLoWS_StreamShapefile.shp
  sha256: 95bf98f9e09dd2545dccd418a93a9d7829953582c6901fc89c13529a42f5f508
  sidecars:
    shx: 0d6809cb561fbd74fa53d16d1174bdfec89858e916d70b909bcc90c3a27a098f
    dbf: b9bd73fe2dc273375a2a67dccc3d40270825e4501a924085342ebfbb97a08ff8
    prj: 84cf5b9a3c1a444f83ac30ff76f8c5035990223027ba69b2f4d628388adcbd65
    cpg: 3ad3031f5503a4404af825262ee8232cc04d4ea6683d42c5dd0a2f2a27ac9824
  licence: Not stated by its repository
  credit: GEOGLOWS, through CIROH_TestCases
