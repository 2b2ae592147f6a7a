"""A two-dimensional model of rainfall, runoff and inundation: see `simulation.simulate_flood`."""
