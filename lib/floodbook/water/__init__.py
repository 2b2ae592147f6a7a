"""A flood's water surface, and what follows from it: depth, freeboard, classes, higher floods and return periods."""
