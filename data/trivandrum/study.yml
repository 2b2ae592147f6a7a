name: trivandrum
description: >-
  Thiruvananthapuram district, Kerala, by AHP and with no record of floods. The ratings and judgements only illustrate
  the method: they are not those of an expert on the district.
dem:
  path: https://raw.githubusercontent.com/shannazeer2355/Flood-Susceptibility-Demo-Tool/df8db029e9c4225ff0da257cb2f997ba40605f6e/sample_data/trivandrum/dem.tif
  sha256: a2e7a63c78ed6842051e23d51136f9ec304c571e957bb6978b772adcb2873865
  licence: MIT, by its repository
  credit: SRTM (Farr et al. 2007), prepared by Mohammed Shan N
area:
  path: https://raw.githubusercontent.com/shannazeer2355/Flood-Susceptibility-Demo-Tool/df8db029e9c4225ff0da257cb2f997ba40605f6e/sample_data/trivandrum/boundary.shp
  sha256: f007cec1e1a8d4b2ac481566475a31991cbca265ac48385a61ace5f4501d0d74
  sidecars:
    shx: ec653c76207149364ac3d89944bd6ed71abb4b50515d030a15c902acdaf1b113
    dbf: 67ede6b8d6bb31a64202c1eef0a2da301977f93f4141f48169a4101059d71bb5
    prj: de5c1395a1ffc517ee2112b217c89595d01a7944eb65374c06547d4771b29167
  licence: MIT, by its repository
  credit: Kerala's district boundaries, prepared by Mohammed Shan N
water:
  path: https://raw.githubusercontent.com/shannazeer2355/Flood-Susceptibility-Demo-Tool/df8db029e9c4225ff0da257cb2f997ba40605f6e/sample_data/trivandrum/rivers.shp
  sha256: 57b9626779825030af1146c18286bf1aba5a62179f5900f68a4aeead6744b4e7
  sidecars:
    shx: a67ef0ef385a6a1a4a2ccfe85071af7a8d2f98852a9cbcb8e269da611a5fe909
    dbf: 10a9d2ca08ddae16723363367c5d9be6c3440197352b4940f29e638b980f3398
    prj: de5c1395a1ffc517ee2112b217c89595d01a7944eb65374c06547d4771b29167
  licence: MIT, by its repository
  credit: A mask of surface water, prepared by Mohammed Shan N
layers:
  rainfall: # the mean total from June to September
    path: https://raw.githubusercontent.com/shannazeer2355/Flood-Susceptibility-Demo-Tool/df8db029e9c4225ff0da257cb2f997ba40605f6e/sample_data/trivandrum/rainfall.tif
    sha256: ee65345f84cef7509520ebfea8c0c43c1263acc634e69f8361a88c1c0de640b3
    licence: MIT, by its repository
    credit: CHIRPS 2.0 (Funk et al. 2015), prepared by Mohammed Shan N
ratings:
  hand: {breaks: [2, 5, 10, 20], ranks: [5, 4, 3, 2, 1]}
  elevation: {breaks: [10, 25, 60, 150], ranks: [5, 4, 3, 2, 1]}
  distance_to_river: {breaks: [100, 250, 500, 1000], ranks: [5, 4, 3, 2, 1]}
  slope: {breaks: [2, 5, 15, 30], ranks: [5, 4, 3, 2, 1]}
  twi: {breaks: [6, 8, 10, 12], ranks: [1, 2, 3, 4, 5]}
  rainfall: {breaks: [750, 850, 950, 1050], ranks: [1, 2, 3, 4, 5]}
models:
  ahp:
    matrix: {path: judgements.csv, credit: Illustrative judgements that ship with Floodbook}
