name: york
description: >-
  York, England, where the Ouse meets the Foss. The inventory is the recorded flood outlines in the city, mostly of
  December 2015.
dem:
  path: https://raw.githubusercontent.com/Tom-Brouwer/TwitterFloodMapping/d96bb1f5480dccb80ab3802e08ff530ce1fa5f9b/Data/20mDTM.tif
  sha256: adc457ad7d3f24cd356be14c69692d4d1d5b9ed79b69b0c3f17a33ec639012dd
  licence: MIT, by its repository; the data appears to be the Environment Agency's
  credit: >-
    Brouwer, T. et al. (2017). Probabilistic flood extent estimates from social media flood observations.
    Natural Hazards and Earth System Sciences 17, 735–747.
inventory:
  path: https://raw.githubusercontent.com/Tom-Brouwer/TwitterFloodMapping/d96bb1f5480dccb80ab3802e08ff530ce1fa5f9b/Data/york_validation_innercity.tif
  sha256: 72962905799784ecd7fa6bea28ec72f9769aad39e6b7c0348bb292589146170a
  licence: MIT, by its repository; the data appears to be the Environment Agency's
  credit: Brouwer et al. (2017)
  mapped:
    path: https://raw.githubusercontent.com/Tom-Brouwer/TwitterFloodMapping/d96bb1f5480dccb80ab3802e08ff530ce1fa5f9b/Data/york_innercity.shp
    sha256: 5cbcaa0588437186175afab2dc6dc03ea9f79d3b1c1feb81e816e0e4a9b70b0e
    sidecars:
      shx: 4aca4f574e966bb63c608e1929114bb1404c417aad88e785a1f885a72231a17f
      dbf: 2b2b254bdeef855e06e95a8efd04676190bfdae0d0b8487c5636fba476fc445b
      prj: d97d276680377a05a19a8b8030ae04c4a87e883a9e5c07d0c646e5402e773a89
      cpg: 3ad3031f5503a4404af825262ee8232cc04d4ea6683d42c5dd0a2f2a27ac9824
    licence: MIT, by its repository; the data appears to be the Environment Agency's
    credit: Brouwer et al. (2017)
rises_m: [0.5, 1, 2]
