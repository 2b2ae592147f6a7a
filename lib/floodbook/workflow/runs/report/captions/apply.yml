figures/susceptibility: >-
  Flood susceptibility in five classes, by {{ "height above the flood predicted by " if facts.get("freeboard_m") }}the
  model {{ labels[lead] }}, over hillshade.
figures/water_surface: The predicted flood's depth, and the height of the land above its fitted water level (freeboard), in metres.
figures/classes: >-
  Every model's map.
  {{ "The main map's classes are of freeboard, and any others' of scores." if facts.get("freeboard_m") }}
figures/class_areas: >-
  The share of the area in each class.
  {{ "The main map's classes are of freeboard, and any others' of scores." if facts.get("freeboard_m") }}
figures/differences: The change in each model's score (0 to 1) under the scenario.
tables/transfer: Scores on this area's own floods, which trained nothing.
figures/factor_densities: Each factor where the models were trained, and where applied.
tables/exposure: The land (km²), and all else that was counted, in each class of the main map.
tables/sites: Your own sites, with what the main map says of each, and each model's score.
