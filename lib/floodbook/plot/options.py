"""The user's choices for figures: their width, words, letters, font and location inset."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from floodbook.messages import FloodbookError

PAGE_MM, COLUMN_MM = 190, 90
WIDTHS_MM = 80, 300
_PART = r"(?:^|(?<=[\n(])|(?<=[,:;] )|(?<=without ))(?:{})(?=$|[\n)]|[,:;]\s|\s\()"


@dataclass(frozen=True, eq=False)
class Options:
    """What `settings` has put in force. It is withdrawn at the end of a `with` block."""

    width_mm: float = PAGE_MM
    labels: Mapping[str, str] = field(default_factory=dict)
    letters: bool = True
    inset: Any = True
    font: str | None = None
    credit: str = ""
    map_height_mm: float = 165
    used: set[str] = field(default_factory=set, init=False, repr=False)
    """The keys of `labels` that have renamed something."""

    def __post_init__(self) -> None:
        if not WIDTHS_MM[0] <= self.width_mm <= WIDTHS_MM[1]:
            raise FloodbookError("`width_mm` is from {} to {}, such as 90 or 190.".format(*WIDTHS_MM))
        if numbers := [key for key in self.labels if not any(map(str.isalpha, key))]:
            raise FloodbookError(
                f"`labels` cannot rename '{numbers[0]}', which could be a number on an axis. "
                "Name a layer's classes in that layer's own `labels`."
            )

    def renamed(self, text: str) -> str:
        """The text with the user's words for all of it, or for any part that punctuation sets apart."""

        def word(found: re.Match) -> str:
            key = found[0] if found[0] in self.labels else self._keys[int(found.lastindex or 1) - 1]
            self.used.add(key)
            return self.labels[key]

        return self._pattern.sub(word, text) if self.labels else text

    @cached_property
    def _keys(self) -> list[str]:
        return sorted(self.labels, key=len, reverse=True)

    @cached_property
    def _pattern(self) -> re.Pattern:
        keys = ("({})".format(r"[\s_]+".join(map(re.escape, key.split()))) for key in self._keys)
        return re.compile(_PART.format("|".join(keys)), re.IGNORECASE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        _in_force.remove(self)


_in_force = [Options()]


def current() -> Options:
    """The latest options that are still in force."""
    return _in_force[-1]


def settings(
    *,
    width_mm: float | None = None,
    labels: Mapping[str, str] | None = None,
    letters: bool | None = None,
    inset: Any = None,
    font: str | None = None,
    credit: str | None = None,
    map_height_mm: float | None = None,
) -> Options:
    """Set the width and the words of the figures that are drawn from now on, or within a `with` block.

    What is not given stays as it is.

    Parameters
    ----------
    width_mm : float, optional
        The width for which figures are laid out: at first 190, a journal's page. One column is 90.
    labels : dict, optional
        Your own words, by a factor's name or by the text that is shown: a whole title, axis label or legend entry,
        or a part of one that punctuation sets apart. Case does not matter.
    letters : bool, optional
        Whether the panels of a sheet are lettered (a), (b) and so on, as they are at first.
    inset : bool, str, Path or GeoDataFrame, optional
        The location inset of `susceptibility`: at first True, for the world's coasts; the polygons of a region; or
        False, for none.
    font : str, optional
        An installed font, such as Arial. Letters that it lacks are taken from others.
    credit : str, optional
        Small print under every map, such as the `notice` of each source of open data.
    map_height_mm : float, optional
        The greatest height of a map that stands alone, without its legend: at first 165.

    Returns
    -------
    A context manager. Its `used` holds the keys of `labels` that have renamed something.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> with fb.plot.settings(width_mm=90, labels={"elevation": "Altitude"}):
    ...     axes = fb.plot.layer(dem, dem)
    >>> axes.get_title(), round(axes.figure.get_figwidth() * 25.4)
    ('Altitude', 90)
    """
    words = None if labels is None else {str(key): str(word) for key, word in labels.items()}
    given: dict[str, Any] = {"width_mm": width_mm, "labels": words, "letters": letters, "inset": inset, "font": font}
    given |= {"credit": credit, "map_height_mm": map_height_mm}
    _in_force.append(replace(current(), **{name: value for name, value in given.items() if value is not None}))
    return current()
