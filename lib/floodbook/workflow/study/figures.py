"""How a study's figures are sized and worded."""

from pydantic import Field

from floodbook.io.sources import Settings


class Figures(Settings):
    """The figures, as a journal wants them."""

    labels: dict[str, str] = Field(default_factory=dict)
    """Your own words for the names in figures."""
