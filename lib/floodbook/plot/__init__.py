"""Figures, in one colour-blind-safe look. Each function is imported when it is first used.

A function of one panel takes `ax`, draws on it (or on a new figure) and returns it. A sheet of panels returns its
figure. No Matplotlib setting is changed. `settings` gives the width and your own words: see [figures](figures.md).
Several take the same arguments:

- `dem`: the elevation, for hillshade. Rasters may be lazy, coarser than it, or cover only part of it.
- `labels`: each model's name in the figure, by its name in the table, with the best model first.
- `factors`: what gives the factors their names and units: a Dataset, or a table from `fb.sample`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
