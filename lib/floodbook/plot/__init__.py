"""Functions that return a Matplotlib figure, one module per topic."""
