# The sources of open data. `Product` in open_data.py explains each key, and fetching/products.py finds their files.

copernicus:
  title: Copernicus DEM GLO-30
  settings: [dem, layers]
  defaults: {sea: 0}
  layout: {types: [float32], low: -500, high: 9000, crs: 'EPSG:4326', pixel: 0.000277778}
  stored: float32
  unit: m
  resolutions: [30, 90]
  licence: >-
    The Copernicus DEM licence. The organisations in charge of the Copernicus programme by law or by delegation do not
    incur any liability for any use of the Copernicus WorldDEM-30 or WorldDEM-90
  credit: Copernicus DEM, European Space Agency
  notice: >-
    produced using Copernicus WorldDEM-{metres} © DLR e.V. 2010-2014 and © Airbus Defence and Space GmbH 2014-2018
    provided under COPERNICUS by the European Union and ESA; all rights reserved
  caveat: >-
    The heights are those of a surface model: they include trees and roofs. Woods and towns therefore stand metres
    too high, so they look safer than they are, their floods too shallow, and too few of their people exposed. A line
    of trees or houses can act as a levee that is not there. Where trees hide a river, its level is too high, and open
    land beside it looks worse than it is. Use a bare-earth model, such as a lidar survey, before judging any street.

3dep:
  title: USGS 3D Elevation Program
  settings: [dem, layers]
  layout: {types: [float32], low: -500, high: 9000, crs: 'EPSG:4269', pixel: 0.0000925926, nodata: -999999}
  stored: float32
  unit: m
  resolutions: [10, 30]
  sample: [-76.80, 41.19, -76.78, 41.21]
  licence: Public domain
  credit: U.S. Geological Survey, 3D Elevation Program
  notice: 'Elevation: U.S. Geological Survey'

worldcover:
  title: ESA WorldCover 2021
  settings: [land_cover, water, layers]
  defaults: {legend: worldcover, kind: class, values: [80]}
  layout:
    {types: [uint8], codes: [10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 100], crs: 'EPSG:4326', pixel: 0.0000833333, nodata: 0}
  latitudes: [-60, 84]
  licence: CC BY 4.0
  credit: Zanaga, D. et al. (2022). ESA WorldCover 10 m 2021 v200. doi:10.5281/zenodo.7254221
  notice: >-
    © ESA WorldCover project / Contains modified Copernicus Sentinel data (2021) processed by ESA WorldCover consortium

jrc_water:
  title: JRC Global Surface Water, occurrence from 1984 to 2021
  settings: [water, layers]
  # A lower limit would remove ground that floods. Naming its nodata says that 0 is measured.
  defaults: {values: {above: 74}, kind: continuous, direction: rising, nodata: 255}
  layout: {types: [uint8], low: 0, high: 100, crs: 'EPSG:4326', pixel: 0.00025, nodata: 255}
  latitudes: [-60, 80]
  licence: Free, under the Copernicus programme
  credit: >-
    Pekel, J.-F. et al. (2016). High-resolution mapping of global surface water and its long-term changes.
    doi:10.1038/nature20584
  notice: 'Source: EC JRC/Google'

hydrorivers:
  title: HydroRIVERS 1.0
  settings: [rivers, main_rivers]
  suffix: .gpkg
  licence: The HydroSHEDS licence, which is free with credit
  credit: Lehner, B. and Grill, G. (2013). Global river hydrography and network routing. doi:10.1002/hyp.9740
  notice: 'Rivers: HydroRIVERS, Lehner and Grill (2013)'
  caveat: >-
    It was traced on a grid of 500 m, so it only says which rivers are main and how large. Their courses are the
    elevation model's. It lacks canals and most of a delta's branches.

ghs_pop:
  title: GHS-POP R2023A, for 2025
  settings: [exposure.population, layers]
  defaults: {units: people, kind: continuous, nodata: -200}
  layout: {types: [float64, float32], low: 0, high: 100000, crs: 'ESRI:54009', pixel: 100, nodata: -200}
  stored: float32
  patience: 120 # its server may take a minute to begin
  licence: Free to reuse with credit
  credit: >-
    Schiavina, M., Freire, S., Carioli, A. and MacManus, K. (2023). GHS-POP R2023A.
    doi:10.2905/2FF68A52-5B5B-4A22-8F40-C41DA8332CFE
  notice: 'Population: GHS-POP, Schiavina et al. (2023), EC JRC'
  caveat: >-
    The people are census counts, projected to 2025 and spread over built land in cells of 100 m. Totals for a district
    are far surer than those for a narrow strip beside a river.

chelsa:
  title: CHELSA 2.1, mean yearly precipitation from 1981 to 2010
  settings: [layers]
  defaults: {kind: continuous, direction: rising}
  layout: {types: [uint16], low: 0, high: 20000, crs: 'EPSG:4326', pixel: 0.00833333, nodata: 65535, scaled: true}
  stored: float32
  unit: mm
  licence: CC0
  credit: >-
    Karger, D. N. et al. (2017). Climatologies at high resolution for the earth's land surface areas.
    doi:10.1038/sdata.2017.122
  notice: 'Precipitation: CHELSA, Karger et al. (2017)'

soilgrids:
  title: Hydrologic soil groups from SoilGrids 2.0
  settings: [soil_group, soil, layers]
  defaults: {kind: class}
  layout: {types: [int16], low: 0, high: 1000, crs: +proj=igh +datum=WGS84, nodata: -32768} # a few tiles are coarse
  licence: CC BY 4.0
  credit: Poggio, L. et al. (2021). SoilGrids 2.0. doi:10.5194/soil-7-217-2021
  notice: 'Soil: SoilGrids, ISRIC, Poggio et al. (2021)'
  caveat: >-
    The groups follow from modelled clay and sand alone, down to 1 m. They miss a shallow water table, which also
    sheds rain. Towns and water may have no group.

gfm:
  title: Copernicus Global Flood Monitoring
  settings: [inventory, evaluation.inventory, return_periods]
  defaults: {flooded: [1], dry: [0]}
  layout: {types: [uint8], low: 0, high: 1, pixel: 20, nodata: 255}
  dated: true
  licence: CC BY 4.0
  credit: Copernicus Emergency Management Service, Global Flood Monitoring, from Sentinel-1
  notice: 'Floods: © European Union, Copernicus Emergency Management Service'
  caveat: >-
    Radar cannot judge towns, woods or steep slopes, so those count as unknown, and no score tests the map there. It
    sees only the moments when it passes. If it missed the peak, land that flooded counts as dry, and the map shows too
    small a flood.
