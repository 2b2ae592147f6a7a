"""Extracts that are kept: which are there already, and fetching the rest. Finding all there imports nothing heavy."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from floodbook.io.boxes import Box
from floodbook.io.files import matches
from floodbook.io.open_data import FOLDER, MARGIN_KM, Receipt, box_folder, products
from floodbook.io.sources import Dem, Inventory, LandCover, Mask, Measurements, Source, as_source, checked
from floodbook.messages import FloodbookError, say_now, suggest

KINDS: dict[str, type[Source]] = {
    "dem": Dem,
    "inventory": Inventory,
    "water": Mask,
    "rivers": Mask,
    "exposure.population": Measurements,
}
"""The kind of input that each setting takes, where that is not a layer."""


def fetch_open_data(
    name: str,
    area: Any,
    folder: str | Path = FOLDER,
    *,
    margin_km: float = MARGIN_KM,
    resolution: int | None = None,
    dates: Any = None,
    without: list[str] | None = None,
    say: Callable[[str], None] = say_now,
) -> Source:
    """Fetch a source of open data for an area, and keep it as one file beside a receipt of where it came from.

    Only the blocks that the area needs are read. An extract that is there already is used with no request at all.

    Parameters
    ----------
    name : str
        `copernicus`, `3dep`, `worldcover`, `jrc_water`, `hydrorivers`, `ghs_pop`, `chelsa`, `soilgrids` or `gfm`.
    area : list, str, Path, GeoDataFrame or xarray.DataArray
        West, south, east and north in degrees; or shapes or a raster to take them from.
    folder : str or Path
        Where extracts are kept, in a folder for each area.
    margin_km : float
        How far beyond the area to read, so that rivers enter it properly.
    resolution : int, optional
        For `copernicus`, 30 or 90 metres; for `3dep`, 10 or 30. By default, the finer.
    dates : pair of str, optional
        For `gfm`, the first and the last day, as in ``["2024-05-01", "2024-05-20"]``.
    without : list of str, optional
        For `gfm`, the file names of scenes to leave out.
    say : callable
        Is given each line of progress. By default they are printed.

    Returns
    -------
    Source
        What every reader takes in place of a path, with the settings that this source needs. Its `path` is the
        extract, its `credit` the reference, and its `notice` the line that maps of it must carry.

    Raises
    ------
    FloodbookError
        If a server keeps failing, or a file is not what its source should give.

    Examples
    --------
    >>> import floodbook as fb
    >>> bounds = [76.8, 8.4, 77.1, 8.7]
    >>> dem = fb.read_dem(fb.fetch_open_data("copernicus", bounds))  # doctest: +SKIP
    >>> factors = fb.terrain_factors(dem, rivers=fb.fetch_open_data("hydrorivers", bounds))  # doctest: +SKIP
    """
    if name not in products():
        raise FloodbookError(f"'{name}' is not a source of open data. {suggest(str(name), products())}")
    if not margin_km >= 1:
        raise FloodbookError(f"`margin_km` must be 1 or more, not {margin_km}.")
    bounds = not (isinstance(area, str | Path | Source) or hasattr(area, "to_crs") or hasattr(area, "dims"))
    box = box_of(checked(Mask, {"bounds": list(area)}) if bounds else as_source(area, Mask, {})).widened(margin_km)
    place = box_folder(Path(folder).expanduser(), box)
    source = open_source(name, place, resolution=resolution, dates=dates, without=without)
    fetch_lacking([source], say)
    return source.model_copy(update={"notice": receipt_of(source).notice})


def open_source(name: str, folder: Path, **choices: Any) -> Source:
    """A source as the first setting that may name it takes it, with its extract in a box's folder."""
    kind = KINDS.get(products()[name].settings[0], LandCover)
    return checked(kind, {"source": name} | choices, {"extracts": folder})


def box_of(source: Source) -> Box:
    """The box of `bounds`, or that around a file."""
    if isinstance(source, Mask) and source.bounds:
        return Box.of(source.bounds)
    from floodbook.io.fetching.areas import box_around

    return box_around(source)


def fetch_lacking(sources: Iterable[Source], say: Callable[[str], None]) -> None:
    """Fetch those of these open sources whose extracts are not there."""
    if lacking := {source.path: source for source in sources if source.source and not _is_kept(source)}:
        from floodbook.io.fetching.extracts import fetch_extracts

        fetch_extracts(lacking.values(), say)


def _is_kept(source: Source) -> bool:
    path = Path(source.path)
    if path.exists() and not matches(path, receipt_of(source).sha256):
        raise FloodbookError(
            f"{path} has changed since it was fetched. To use it as it is, move it and name it as a `path`. "
            "To fetch it again, delete it."
        )
    return path.exists()


def receipt_of(source: Source) -> Receipt:
    """The receipt of an extract that is there."""
    path = Receipt.beside(source.path)
    try:
        return Receipt.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise FloodbookError(
            f"{path}, which says where {Path(source.path).name} came from, is missing or damaged. Restore it, or "
            "delete both to fetch them again."
        ) from None
