"""Numba loops, each tested against the library that it replaces. They import nothing else of Floodbook."""
