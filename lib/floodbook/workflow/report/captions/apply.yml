figures/susceptibility: Flood susceptibility in five classes, by the model {{ labels[lead] }}, over hillshade.
figures/classes: Every model's map.
figures/class_areas: The share of the area in each class.
figures/differences: The change in each model's score under the scenario.
tables/transfer: Scores on this area's own floods, which trained nothing.
figures/factor_densities: Each factor where the models were trained, and where applied.
