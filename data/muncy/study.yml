name: muncy
description: >-
  Muncy, Pennsylvania, on the West Branch Susquehanna. The inventory is FEMA's modelled 100-year flood, not an
  observed one.
dem:
  path: https://raw.githubusercontent.com/pches/FLOPIT/a7f9d6e926e464a506db029020660538877e3cde/Data/Muncy_data/Muncy_dem_resampled.tif
  sha256: 9200b8a51ff5ae8aa8d6492e212849b2b04a485a9c10561df6a2fd6bdb02f726
  units: ft
  licence: Public data, of a government of the United States
  credit: PAMAP, through FLOPIT
inventory:
  path: https://raw.githubusercontent.com/pches/FLOPIT/a7f9d6e926e464a506db029020660538877e3cde/Data/Muncy_data/depth_01pct_projected_clipped.tif
  sha256: 4cb4d29b54339c486b420c29d1a19c055389b5c836ac02a1f5e5616b3545eb43
  flooded: {above: 0}
  dry: [0, nodata]
  licence: Public data, of a government of the United States
  credit: FEMA, through FLOPIT
return_periods:
  10:
    path: https://raw.githubusercontent.com/pches/FLOPIT/a7f9d6e926e464a506db029020660538877e3cde/Data/Muncy_data/depth_10pct_projected_clipped.tif
    sha256: 3ef8adf6b5cd9648d239917ce401d5dbb1104066e75a5432eaa7d287b1850865
    flooded: {above: 0}
    dry: [0, nodata]
    licence: Public data, of a government of the United States
    credit: FEMA, through FLOPIT
  100:
    path: https://raw.githubusercontent.com/pches/FLOPIT/a7f9d6e926e464a506db029020660538877e3cde/Data/Muncy_data/depth_01pct_projected_clipped.tif
    sha256: 4cb4d29b54339c486b420c29d1a19c055389b5c836ac02a1f5e5616b3545eb43
    flooded: {above: 0}
    dry: [0, nodata]
    licence: Public data, of a government of the United States
    credit: FEMA, through FLOPIT
  500:
    path: https://raw.githubusercontent.com/pches/FLOPIT/a7f9d6e926e464a506db029020660538877e3cde/Data/Muncy_data/depth_0_2pct_projected_clipped.tif
    sha256: 1ea356bc9cceae63a480d49c2e0581cb987494f52d96901e9b555acdfdf062c6
    flooded: {above: 0}
    dry: [0, nodata]
    licence: Public data, of a government of the United States
    credit: FEMA, through FLOPIT
