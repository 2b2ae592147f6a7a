figures/flood_depth: The simulated peak and final depth, in metres.
figures/flood_arrival: The hour at which the simulated water first stood deeper than {{ "%g" | format(depth_bounds[0]) }} m.
figures/flood_animation.gif: The simulated flood's rise and fall.
figures/hydrographs: The mean rain (mm/h), and the simulated discharge (m³/s).
figures/water_balance: Where the simulated water is, over the whole DEM, by volume.
tables/water_balance: The water balance at the simulation's end, in m³.
tables/simulation_trials: Each run of the simulation's calibration.
figures/simulation_trials: The calibration's runs.
tables/depth_agreement: >-
  Each map against {{ depth_reference.name }}. {{ depth_reference.caveat }}
  {{ "A model with no cut-off of its own calls a flood from a score of 0.6." if facts.get("unchecked") and models != ["recommended"] }}
tables/depth_classes: &classes >-
  Class areas of each map and of {{ depth_reference.name }}, which is cut at
  {% for bound in depth_bounds %}{{ "%g" | format(bound) }}{{ "" if loop.last else ", " }}{% endfor %} m.
  {{ depth_reference.caveat }}
figures/depth_classes: *classes
figures/depth_outcomes: >-
  Each map's hits, misses and false alarms against {{ depth_reference.name }}. {{ depth_reference.caveat }}
