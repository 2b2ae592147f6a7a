"""The factors of land cover and soil, from users' files."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from rasterio.windows import Window

from floodbook.catalogue import FACTORS, Factor
from floodbook.factors import cover
from floodbook.factors.area import Area, held, known_names
from floodbook.grid import Reader, cells_of, same_grid
from floodbook.io.files import file_name
from floodbook.io.layers import read_layer
from floodbook.io.legends import LEGENDS
from floodbook.io.sources import LandCover, Source, as_source
from floodbook.io.tables import read_curve_numbers
from floodbook.io.units import STORM
from floodbook.messages import FloodbookError, note
from floodbook.tiles.cells import local
from floodbook.tiles.picking import count, highest, lowest

SHARES = {"forest_cover": "forest", "impervious_cover": "impervious"}
RATED = ("curve_number", "effective_precipitation")
COVER = ("land_cover", "soil_group", *SHARES, *RATED)
"""What `cover_factors` can make."""

Made = tuple[Reader, Factor]


def cover_factors(
    land_cover: Any,
    like: xr.DataArray,
    names: Iterable[str] = ("land_cover", "curve_number"),
    *,
    legend: str | None = None,
    soil_group: Any = None,
    curve_numbers: Any = None,
    storm_mm: float | xr.DataArray | None = None,
) -> xr.Dataset:
    """Derive the factors of land cover and soil: shares of cover, curve numbers and a storm's runoff.

    Parameters
    ----------
    land_cover : path
        A raster of class codes, or polygons.
    like : xarray.DataArray
        A raster on the grid. The factors are NaN where it is NaN or False.
    names : list of str
        Any of `land_cover`, `soil_group`, `forest_cover`, `impervious_cover`, `curve_number` and
        `effective_precipitation`.
    legend : {"nlcd", "worldcover", "corine"}, optional
        The legend that the codes follow. The shares need one; curve numbers need one or `curve_numbers`.
    soil_group : path, optional
        Hydrologic soil groups, A to D or 1 to 4. Without them, group C is assumed.
    curve_numbers : path, optional
        A table with the columns code, A, B, C and D. It overrules the legend.
    storm_mm : float or xarray.DataArray, optional
        The depth of rain, in mm, whose runoff is `effective_precipitation`.

    Returns
    -------
    xarray.Dataset
        A float32 raster for each name; lazy on a large grid.

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> cover = fb.cover_factors(fb.demo_file("land_cover.tif"), dem, ["forest_cover"], legend="nlcd")
    >>> float(cover.forest_cover.max())
    100.0
    """
    names, cells = known_names(names, COVER), Area(like)
    legend = legend or (land_cover.legend if isinstance(land_cover, LandCover) else None)
    _check_needs(
        names,
        land_cover=land_cover,
        legend=legend,
        soil_group=soil_group,
        curve_numbers=curve_numbers,
        storm_mm=storm_mm,
    )
    made: dict[str, Made] = {}
    if soil_group is not None and {"soil_group", *RATED} & set(names):
        made["soil_group"] = _held("soil_group", read_layer(soil_group, like, name="soil_group"))
    if set(names) - {"soil_group"}:
        reach = cover.share_reach(cells.grid.cell_size)
        classes = read_layer(land_cover, like, name="land_cover", legend=legend, margin=reach)
        kinds = {code: kind for code, (_, kind) in LEGENDS.get(legend or "", {}).items()}
        wide, factor = _held("land_cover", classes)
        made["land_cover"] = partial(_codes, wide, reach), factor
        for name, share in SHARES.items():
            percents = {code: getattr(kind, share) for code, kind in kinds.items()}
            made[name] = partial(_share, wide, reach, percents), _derived(name, factor)
    if set(RATED) & set(names):
        rows = _curve_number_rows(classes, {code: kind.curve_numbers for code, kind in kinds.items()}, curve_numbers)
        made["curve_number"] = _curve_number(rows, made["land_cover"], made.get("soil_group"))
    if "effective_precipitation" in names:
        made["effective_precipitation"] = _runoff(_storm(storm_mm, like), made["curve_number"])
    return xr.Dataset({name: cells.raster(*made[name]) for name in names})


def _check_needs(names: list[str], **given: Any) -> None:
    for name in names:
        for need in (need.replace("land_cover.", "").split(" or ") for need in FACTORS[name].needs):
            if all(given[key] is None for key in need):
                raise FloodbookError(f"The factor '{name}' needs `{'` or `'.join(need)}`. Give that, or leave it out.")


def _held(name: str, raster: xr.DataArray) -> Made:
    return held(cells_of(raster)), Factor.named(name, raster.attrs)


def _derived(name: str, *inputs: Factor) -> Factor:
    return replace(FACTORS[name], simulated=any(factor.simulated for factor in inputs))


def _codes(wide: Reader, reach: int, at: Window) -> np.ndarray:
    """`wide` reads land cover on a grid with `reach` more cells on each side."""
    return wide(Window(at.col_off + reach, at.row_off + reach, at.width, at.height))


def _share(wide: Reader, reach: int, percents: Mapping[int, float], at: Window) -> np.ndarray:
    around = wide(Window(at.col_off, at.row_off, at.width + 2 * reach, at.height + 2 * reach))
    return cover.cover_share(around, percents, reach)


def _curve_number(rows: Mapping[int, tuple], land_cover: Made, soil_group: Made | None) -> Made:
    codes, of_cover = land_cover
    if soil_group is None:
        note("There is no `soil_group`, so curve numbers assume group C, slow infiltration, everywhere.")
        return lambda at: cover.curve_number(codes(at), rows, None), _derived("curve_number", of_cover)
    groups, of_soil = soil_group
    return lambda at: cover.curve_number(codes(at), rows, groups(at)), _derived("curve_number", of_cover, of_soil)


def _runoff(storm: Made, curve_number: Made) -> Made:
    (depths, of_storm), (numbers, of_land) = storm, curve_number
    factor = _derived("effective_precipitation", of_storm, of_land)
    return lambda at: cover.effective_precipitation(depths(at), numbers(at)), factor


def _curve_number_rows(land_cover: xr.DataArray, rows: Mapping[int, tuple], table: Any) -> Mapping[int, tuple]:
    """Each class's curve numbers: from the user's table, by name or code, and else the legend's `rows`."""
    if table is None:
        return rows
    table = as_source(table, Source, {})
    given, factor = read_curve_numbers(table), Factor.named("land_cover", land_cover.attrs)
    names = {int(code): factor.class_name(code) for code in land_cover.attrs.get("codes", ())}
    keys = {code: re.sub(r"^0+(?=\d+$)", "", name).casefold() for code, name in names.items()}
    rows = {code: given.get(str(code), row) for code, row in rows.items()}
    rows |= {code: given[key] for code, key in keys.items() if key in given}
    if lacking := ", ".join(name for code, name in names.items() if code not in rows):
        raise FloodbookError(f"{file_name(table)} has no curve numbers for the land-cover codes {lacking}. Add them.")
    return rows


def _storm(storm_mm: Any, like: xr.DataArray) -> tuple[Any, Factor]:
    if isinstance(storm_mm, xr.DataArray):
        same_grid(storm_mm, like)
        storm, unit = cells_of(storm_mm), storm_mm.attrs.get("units", "mm")
        if STORM.conversion(unit) not in (None, (1, 0, False)) or count(local(STORM.impossible, storm)):
            raise FloodbookError(
                f"`storm_mm` runs from {lowest(storm):g} to {highest(storm):g} {unit}, but {STORM.span}. "
                "Read it with fb.read_layer(path, like, storm=True, unit=...)."
            )
        return held(storm), Factor.named("storm", storm_mm.attrs)
    if not (isinstance(storm_mm, Real) and STORM.usual[0] <= float(storm_mm) <= STORM.high):
        raise FloodbookError(f"`storm_mm` is {storm_mm}. Give {STORM.usual[0]} to {STORM.high:,} mm, or a raster.")
    return lambda at: float(storm_mm), Factor.named("storm")
