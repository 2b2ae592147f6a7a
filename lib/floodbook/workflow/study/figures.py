"""How a study's figures are sized and worded."""

from pydantic import Field, field_validator

from floodbook.io.sources import Settings, Source
from floodbook.messages import FloodbookError
from floodbook.plot.options import PAGE_MM, WIDTHS_MM, Options


class Figures(Settings):
    """The figures, as a journal wants them."""

    width_mm: float = Field(PAGE_MM, ge=WIDTHS_MM[0], le=WIDTHS_MM[1])
    """The width for which figures are laid out: 190 for a journal's page, or 90 for one column."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Your own words, by a factor's or model's name or by the text that is shown, such as `{random_forest: RF}`."""
    letters: bool = True
    """Whether the panels of a sheet are lettered (a), (b) and so on."""
    inset: Source | bool = True
    """The main map's location inset: `true` for the world's coasts, a file of your region's polygons, or `false`."""
    font: str | None = None
    """An installed font, such as `Arial`."""

    @field_validator("inset", mode="before")
    @classmethod
    def _from_word(cls, given: object) -> object:
        """Words for yes and no, which would pass for the names of files."""
        words = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False, "none": False}
        return words.get(given.casefold(), given) if isinstance(given, str) else given

    @field_validator("labels")
    @classmethod
    def _usable(cls, labels: dict[str, str]) -> dict[str, str]:
        try:
            Options(labels=labels)
        except FloodbookError as error:
            raise ValueError(str(error)) from None
        return labels
