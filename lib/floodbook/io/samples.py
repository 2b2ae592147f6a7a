"""A ready table of samples: a label and factor values at each point."""

from pydantic import Field

from floodbook.io.sources import Source


class SampleTable(Source):
    """A table of samples, or points with attributes."""

    label: str | None = None
    """The column that says flooded or dry."""
    classes: list[str] = Field(default_factory=list)
    """The columns that hold class codes, and not amounts."""
    ignore: list[str] = Field(default_factory=list)
    """The columns that are not factors."""
