"""Fonts for the letters that Matplotlib's own lacks."""

from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

from matplotlib import font_manager

PACKAGES = (
    "justmytype-intl-south-asia",
    "justmytype-intl-sea",
    "justmytype-intl-africa",
    "noto-cjk-sans-jp-regular",
)
"""Noto Sans, for the scripts that DejaVu Sans lacks. Their files are read, and none of them is imported."""


@cache
def spare_fonts() -> list[Path]:
    """The files of the fonts that are installed with Floodbook, so that a server with none draws names too."""
    files = (file for name in PACKAGES for found in metadata.distributions(name=name) for file in found.files or ())
    return [Path(str(file.locate())) for file in files if file.suffix in (".ttf", ".otf")]


@cache
def family_with(letter: str) -> str | None:
    """The first font that has a letter: Matplotlib's own, a spare one, or else any on this machine."""
    for family, letters in _fonts():
        if ord(letter) in letters:
            return family
    return None


def fallbacks(text: str) -> list[str]:
    """The families that a text needs, where plain Latin letters are not all of it."""
    return list(dict.fromkeys(filter(None, (family_with(letter) for letter in text if letter > "ſ"))))


def _fonts() -> Iterator[tuple[str, frozenset[int]]]:
    yield _coverage(font_manager.findfont("DejaVu Sans"))
    yield from map(_spare, spare_fonts())
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name:
            yield _coverage(font.fname)


@cache
def _spare(path: Path) -> tuple[str, frozenset[int]]:
    font_manager.fontManager.addfont(path)
    return _coverage(str(path))


@cache
def _coverage(path: str) -> tuple[str, frozenset[int]]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # it has been removed since Matplotlib listed it
        return "", frozenset()
    return font.family_name, frozenset(font.get_charmap())
