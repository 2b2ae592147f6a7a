figures/main_rivers: >-
  The main rivers, {{ "as the study gives them" if main_rivers_given else "as found from the terrain and any mapped water" }},
  over the elevation (m). Heights above the main river are measured from them.
maps/main_rivers.gpkg: The main rivers and any coast, as lines.
figures/factors_*: Conditioning factors, sheet {{ match }}, each in the unit in its title. Colours span the 1st to the 99th percentile.
tables/factors: The factors, and the spread of their values, each in its own unit.
tables/station_errors: Leave-one-out errors of the station layers, each in its factor's unit.
