"""Labelled samples, and the splits that test them.

`__init__.pyi` lists what the notebooks use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
