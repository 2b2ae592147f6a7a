"""The setting `ratings`."""

from floodbook.io.sources import Settings


class Rating(Settings):
    """A factor's classes and their ranks."""

    breaks: list[float] | None = None
    """The rising bounds between classes. A value on a break belongs to the class above it."""
    ranks: list[float] | dict[str, float] | None = None
    """Each class's rank, from the lowest values up or by class code. Higher is more flood-prone."""
