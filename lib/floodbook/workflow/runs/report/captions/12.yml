figures/rises: >-
  The depth (m) of the {{ "simulated" if next_flood.simulated else "recorded" }} flood{% if next_flood.rises_m %}, and of
  floods that stand higher, on the land that their water can reach{% endif %}.
tables/rises: >-
  All that each flood reaches, outside any permanent water that the study gives. A rise of 0 is the
  {{ "simulated" if next_flood.simulated else "recorded" }} flood, as its water surface was
  fitted{{ " without the hold-out area's record" if next_flood.holdout }}; it leaves out low land that stayed dry.
figures/annual_probability: >-
  The return period (years) of flooding, interpolated between the {{ "simulated " if next_flood.simulated_periods }}floods of
  {% for years in next_flood.years %}{{ "%g" | format(years) }}{{ "" if loop.last else " and " if loop.revindex == 2 else ", " }}{% endfor %}
  years. Bare land lies above the rarest of them, and is not thereby safe.
tables/return_periods: >-
  All that the flood of each return period reaches, outside any permanent water that the study gives.
  Floods that were not given are interpolated. Each row also counts the land of the more frequent
  floods{{ ", and is fitted to the hold-out area's record too" if next_flood.holdout }}, so it may differ from the same
  flood at a rise of 0.
figures/long_profile: >-
  The heights (m) of the ground and the {{ "simulated" if next_flood.simulated else "recorded" }} flood along the main river or coast that
  has most flooding.
figures/cross_section: >-
  The heights (m) of the ground and the water across it, at the place marked on the long profile. The vertical scale is much exaggerated.
