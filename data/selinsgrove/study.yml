name: selinsgrove
description: >-
  Selinsgrove, Pennsylvania, on the Susquehanna. The inventory is the 100-year flood zone, rebuilt from FEMA's
  modelled depths.
dem:
  path: https://raw.githubusercontent.com/imshakib/Hosseini-Shakib_etal_2022_preprint/3c943877dab20a8e14587ef197b883a1528fcdba/Inputs/dem10.tif
  sha256: 6af28bc594c286371616b1f3b9ba6be79bc2f0dd32e52c622f3a007b30d0d561
  licence: Public data, of a government of the United States
  credit: >-
    USGS and PASDA, through Hosseini-Shakib, I. et al. (2022). Uncertainties surrounding flood hazard estimates is the
    primary driver of riverine flood risk projections. Preprint.
inventory:
  path: https://raw.githubusercontent.com/pches/FLOPIT/ebae1ca27fab21f026779ad5dcb9bd49a4c6b854/pre_generated_R_output/Selinsgrove/Data/saved_zones_logLin.tif
  sha256: 025779f47c7c6695d94298e5e1ad833f756600153b72781fa0d857e84f2f04c7
  flooded: [100]
  dry: [500, nodata]
  licence: Public data, of a government of the United States
  credit: FEMA, through FLOPIT
land_cover:
  path: https://raw.githubusercontent.com/imshakib/Hosseini-Shakib_etal_2022_preprint/99397442e1831fec09dfb5be7fb704f2d8f824ac/Inputs/NLCD/NLCD2016_clip
  sha256: a5e309fdaf87db9143343d67733960c79d66cee5b2e3d9434ebc1599d759ffcb
  legend: nlcd
  licence: Public data, of a government of the United States
  credit: USGS NLCD 2016, through Hosseini-Shakib et al. (2022)
water:
  path: https://raw.githubusercontent.com/imshakib/Hosseini-Shakib_etal_2022_preprint/99397442e1831fec09dfb5be7fb704f2d8f824ac/Inputs/Rivers/rivers.shp
  sha256: 165dfb59552322cd92c0405873c0d06384b2748c6b89d5fa3470ff5d1ad92c3e
  sidecars:
    shx: 3dfd35d48a3ab0346a4987552900139c1149b51b26e7b99a4739b81f216853b9
    dbf: 4e07947f20d8ab34490ff23e246ef40993a557f09c53d27b18d468b42dd150e5
    prj: 83b1bb37f246a577976b2e672d07e917b29f64be989f0919f36305757d09bec5
    cpg: 3ad3031f5503a4404af825262ee8232cc04d4ea6683d42c5dd0a2f2a27ac9824
  licence: Public data, of a government of the United States
  credit: USGS and PASDA, through Hosseini-Shakib et al. (2022)
roads:
  path: https://raw.githubusercontent.com/imshakib/Hosseini-Shakib_etal_2022_preprint/99397442e1831fec09dfb5be7fb704f2d8f824ac/Inputs/Roads/roads.shp
  columns: {name: ST_RT_NO}
  sha256: 2064a72c768e1462d77dc84368f328101eafdeda1a60f42b395a78f55304b6c2
  sidecars:
    shx: 260f2643ca571a84b86c1ff6938ddd32f2b85e1faf9cbb8651404f047f6fe384
    dbf: 9bee4d7379df251e0cf563f5e1be816d557ede6297bb9efde7313dd0044d13ea
    prj: 83b1bb37f246a577976b2e672d07e917b29f64be989f0919f36305757d09bec5
    cpg: 3ad3031f5503a4404af825262ee8232cc04d4ea6683d42c5dd0a2f2a27ac9824
  licence: Public data, of a government of the United States
  credit: USGS and PASDA, through Hosseini-Shakib et al. (2022)
