figures/factors_*: Conditioning factors over hillshade, sheet {{ match }}. Colours span the 1st to the 99th percentile.
tables/factors: The factors, and the spread of their values.
tables/station_errors: Leave-one-out errors of the station layers.
