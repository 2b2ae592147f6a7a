"""Maps over hillshade."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from floodbook.catalogue import Factor, listed
from floodbook.grid import Grid, Key, each_block
from floodbook.io.geotiff import class_key
from floodbook.mapping import CLASS_KEY, FULL_KEY, UNLIKE, class_meanings, doubts_of
from floodbook.messages import FloodbookError, suggest
from floodbook.plot.basemap import PAGE_SIDE, SCORES, Basemap, inset_inches
from floodbook.plot.courses import LANDMARKS
from floodbook.plot.courses import landmarks as draw_landmarks
from floodbook.plot.courses import rivers as draw_rivers
from floodbook.plot.factors import class_colours, factor_norm, factor_title
from floodbook.plot.options import current
from floodbook.plot.style import COLOURS, DRY, FLOODED, Known, legend, legend_below, shorten, styled

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from floodbook.sampling.splits import Split

Maps = Mapping[str, xr.DataArray] | xr.Dataset

FREEBOARD = LinearSegmentedColormap.from_list(
    "freeboard", [(0, "#08306b"), (0.499, "#9ecae1"), (0.5, "#d7301f"), (0.7, "#fdae61"), (1, "#ffffcc")]
)
RISE = "How much higher the water would have to stand"
BAR_INCHES = 0.65
MOST_NAMED = 12
MOST_GROUPS = 50
MOST_DOTS = 12_000
DOT: dict[str, Any] = {"linestyle": "none", "markeredgewidth": 0, "scalex": False, "scaley": False, "rasterized": True}
BAR: dict[str, Any] = {"fraction": 0.025, "pad": 0.015, "aspect": 30}
BAR_BELOW: dict[str, Any] = {"location": "bottom", "shrink": 0.7, "aspect": 35, "pad": 0.02}


@styled
def susceptibility(
    scores: xr.DataArray,
    dem: xr.DataArray | None = None,
    *,
    outside: xr.DataArray | None = None,
    trust: xr.DataArray | None = None,
    rivers: "GeoDataFrame | None" = None,
    landmarks: "GeoDataFrame | None" = None,
    title: str = "Flood susceptibility",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a map of scores, or of their five classes, over hillshade. On a new figure, it has a location inset.

    Parameters
    ----------
    scores : xarray.DataArray
        Scores from 0 to 1, from `predict_map`; or classes, from `classify_map` or `classify_freeboard`.
    dem : xarray.DataArray, optional
        The elevation, for hillshade.
    outside : xarray.DataArray of bool, optional
        Cells to hatch, as lying outside the model's area of applicability.
    trust : xarray.DataArray, optional
        In place of `outside`, from `trust_map`. Land outside the record is then hatched too, in another way.
    rivers : GeoDataFrame, optional
        Lines to draw, from `main_rivers`.
    landmarks : GeoDataFrame, optional
        Roads, sites and the like to draw and name, from `read_landmarks`.
    title, label : str, optional
        The map's title, and that of its colour bar or legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> fb.plot.susceptibility(1 - dem / dem.max(), dem, title="Low land").get_title()
    'Low land'
    """
    basemap, classes = Basemap(dem, PAGE_SIDE, like=scores), "class_colours" in scores.attrs
    values = basemap.thin(scores)
    if not classes and ((values < -0.001) | (values > 1.001)).any():
        raise FloodbookError("Scores lie from 0 to 1, and come before the DEM. Draw other rasters with fb.plot.layer.")
    in_metres = bool(class_meanings(scores))
    region = current().inset
    inset = ax is None and region is not False
    corner = basemap.free_corner() if inset else None
    beside = inset_inches() + 0.06 if inset and not corner else 0
    axes = ax or basemap.sheet(1, bar=beside, below=0 if classes else 0.5)[1][0]
    entries: list[Any] = []
    if classes:
        entries = basemap.draw_classes(axes, values, _key_of(scores))
    else:
        scale = basemap.draw(axes, values)
        axes.figure.colorbar(scale, ax=axes, label="Susceptibility score" if label is None else label, **BAR_BELOW)
    doubts = {UNLIKE: outside} if trust is None else {why: trust.isin(codes) for why, codes in doubts_of(trust).items()}
    entries += [basemap.hatch(axes, mask, reason) for reason, mask in doubts.items() if mask is not None]
    entries += [] if landmarks is None else draw_landmarks(landmarks.to_crs(basemap.grid.crs), axes)
    for line in [] if rivers is None else draw_rivers(rivers.to_crs(basemap.grid.crs), axes):
        line.set(
            color=LANDMARKS["main river"][0], linewidth=0.6, path_effects=[]
        )  # a wider one would hide a narrow valley's class
        entries.append(line)
    if entries:
        heading = RISE if in_metres else "Susceptibility"
        _legend(axes, entries, (heading if label is None else label) * classes, ax is None)
    if inset:
        basemap.locate(axes, region)
    axes.set_title(title)
    basemap.frame(axes, arrow_left=bool(corner and corner[0] and corner[1]))
    return axes


@styled
def layer(
    raster: xr.DataArray,
    dem: xr.DataArray | None = None,
    *,
    title: str | None = None,
    label: str | None = None,
    cmap: Any = None,
    norm: Normalize | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw any raster over hillshade, as its name and attributes describe it.

    Parameters
    ----------
    raster : xarray.DataArray
        A factor, a mask or a map.
    dem : xarray.DataArray, optional
        The elevation, for hillshade.
    title, label : str, optional
        The map's title, and that of its colour bar or legend. By default, the raster's name and unit.
    cmap, norm : optional
        Matplotlib's colour map and scale. By default, colours span the 1st to the 99th percentile.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> fb.plot.layer(dem, dem).get_title()
    'Elevation'
    """
    if isinstance(raster, xr.Dataset):
        raise FloodbookError('Choose one raster, as in factors["slope"], or draw them all with fb.plot.factor_sheet.')
    basemap, name = Basemap(dem, 700, like=raster), str(raster.name or "")
    factor = Known({name: Factor.named(name, raster.attrs)})[name]
    keyed = listed(raster.attrs, "class_colours") or raster.dtype == bool
    axes, values = basemap.panel(ax, 0 if keyed else _bar_inches([factor]) + 0.2), basemap.thin(raster)
    if keyed:
        key = {1: ("yes", FLOODED)} if raster.dtype == bool else _key_of(raster)
        _legend(axes, basemap.draw_classes(axes, values, key), label or "", ax is None)
    else:
        _factor_map(basemap, axes, factor, values, cmap, norm).set_ylabel(factor.unit if label is None else label)
    return _framed(basemap, axes, factor.label if title is None else title)


@styled
def factor_sheet(factors: xr.Dataset, dem: xr.DataArray | None = None) -> Figure:
    """A map of each factor. Colours span the 1st to the 99th percentile."""
    basemap = Basemap(dem, like=factors)
    known = Known(factors)
    figure, axes = basemap.sheet(len(factors), beside=_bar_inches(known.values()))
    for panel, (name, factor) in zip(axes, known.items(), strict=True):
        panel.set_title(factor_title(factor))
        _factor_map(basemap, panel, factor, basemap.thin(factors[name])).tick_params(labelsize=6.5, length=2, pad=1)
    return figure


@styled
def score_sheet(
    maps: Maps,
    dem: xr.DataArray | None = None,
    label: str = "Susceptibility score",
    cmap: Any = SCORES,
    norm: Normalize | None = None,
) -> Figure:
    """Continuous maps, by title, that share one colour bar, by default from 0 to 1."""
    basemap = Basemap(dem, like=next(iter(maps.values())))
    figure, axes = basemap.sheet(len(maps), 3 if len(maps) < 10 else 4, bar=BAR_INCHES)
    for panel, (name, raster) in zip(axes, maps.items(), strict=True):
        scale = basemap.draw(panel, basemap.thin(raster), cmap, norm)
        panel.set_title(str(name))
    if len(maps) == 1:
        basemap.frame(axes[0])
    figure.colorbar(scale, ax=axes, label=label, **BAR)
    return figure


@styled
def class_sheet(maps: Maps, dem: xr.DataArray | None = None, key: Key | None = None, label: str = "") -> Figure:
    """Class maps, by title, that share one legend. `key` gives each code's name and colour, in place of the maps'.

    Where only some maps' classes are in metres, the legend keeps the plain names, which hold for all.
    """
    first = next(iter(maps.values()))
    if key is None and len({tuple(class_meanings(raster).items()) for raster in maps.values()}) > 1:
        key = {code: FULL_KEY[code] for code in _key_of(first)}
    basemap = Basemap(dem, like=first)
    figure, axes = basemap.sheet(len(maps), 3 if len(maps) < 10 else 4)
    for panel, (name, raster) in zip(axes, maps.items(), strict=True):
        entries = basemap.draw_classes(panel, basemap.thin(raster), key or _key_of(first))
        panel.set_title(str(name))
    if len(maps) == 1:
        basemap.frame(axes[0])
    _legend(axes[0], entries, label, True)
    return figure


@styled
def trust_sheet(
    uncertainty: xr.DataArray, agreement: xr.DataArray, applicability: xr.DataArray, dem: xr.DataArray | None = None
) -> Figure:
    """One model's uncertainty, hatched where `applicability` is 0, beside the agreement between models."""
    basemap = Basemap(dem, like=uncertainty)
    figure, (left, right) = basemap.sheet(2, below=0.45)
    spread = basemap.thin(uncertainty)
    scale = basemap.draw(left, spread, "Purples", Normalize(0, max(float(np.nanmax(spread)), 0.01)))
    figure.colorbar(scale, ax=left, label="Standard deviation of the score", **BAR_BELOW)
    scale = basemap.draw(right, basemap.thin(agreement))
    figure.colorbar(scale, ax=right, label="Share of models that call it flooded", **BAR_BELOW)
    figure.legend(handles=[basemap.hatch(left, applicability == 0)], loc="outside lower center")
    left.set_title("Uncertainty")
    right.set_title("Agreement")
    return figure


@styled
def surface_sheet(surface: xr.Dataset, dem: xr.DataArray | None = None, flood: str = "recorded") -> Figure:
    """The depth of a `water_surface`, beside its freeboard. `flood` says in the titles which flood it is."""
    basemap = Basemap(dem, like=surface)
    figure, (left, right) = basemap.sheet(2, below=0.45)
    depth = basemap.thin(surface["recorded_depth"])
    deep = max(float(np.quantile(depth[depth > 0], 0.98)) if (depth > 0).any() else 0, 1)
    scale = basemap.draw(left, np.where(depth > 0, depth, np.nan), "viridis_r", Normalize(0, deep))
    figure.colorbar(scale, ax=left, label="Depth (m)", extend="max", **BAR_BELOW)
    reach = float(np.clip(2 * deep, 3, 10))
    freeboard = basemap.thin(surface["freeboard"])
    scale = basemap.draw(right, np.where(freeboard < reach, freeboard, np.nan), FREEBOARD, Normalize(-reach, reach))
    figure.colorbar(scale, ax=right, label="Freeboard (m); higher land is grey", extend="min", **BAR_BELOW)
    left.set_title(f"Depth of the {flood} flood")
    right.set_title(f"Height above the {flood} flood")
    return figure


@styled
def inventory(
    flood: xr.DataArray, dem: xr.DataArray | None = None, title: str = "The flood record", ax: Axes | None = None
) -> Axes:
    """Flooded, dry and unknown land, from `read_inventory`. Sites are dots, which no thinning of the grid can lose.

    Parameters
    ----------
    flood : xarray.DataArray
        1 for flooded, 0 for dry and NaN for unknown.
    dem : xarray.DataArray, optional
        The elevation, for hillshade.
    title : str, optional
        The map's title.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    basemap, grid, record = Basemap(dem, like=flood), Grid.of(flood), flood.attrs.get("record", "extent")
    dry = ("background" if record == "presence" else "dry", DRY if record == "points" else "#f6dfae")
    key = {1: ("flooded", FLOODED), 0: dry, 2: ("unknown, or permanent water", "#ebebeb")}
    axes, dotted = basemap.panel(ax), {"presence": [1], "points": [0, 1]}.get(record, [])
    _legend(axes, basemap.draw_classes(axes, basemap.thin(flood), key), "", ax is None)
    for window, (labels,) in each_block([flood], local=True) if dotted else ():
        for code in dotted:
            x, y = grid.part(window).centres(*np.nonzero(labels == code))
            axes.plot(x, y, "o", color=key[code][1], markersize=3, **DOT)
    return _framed(basemap, axes, title)


@styled
def samples(table: pd.DataFrame, dem: xr.DataArray | None = None, by: str = "flooded", ax: Axes | None = None) -> Axes:
    """Where the rows of a table of samples lie, coloured by one of its columns, such as `flooded`.

    Parameters
    ----------
    table : pandas.DataFrame
        Samples, with `x` and `y` in the DEM's CRS. Of over 12,000 rows, every n-th is drawn.
    dem : xarray.DataArray, optional
        The elevation, for hillshade. Without it, the samples are drawn alone, to scale.
    by : str, optional
        The column whose values, 50 at most, each get a colour.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if by not in table:
        raise FloodbookError(f"The table has no column '{by}'. {suggest(by, list(map(str, table)))}")
    if table[by].nunique() > MOST_GROUPS:
        raise FloodbookError(f"'{by}' has too many values for a legend. Group them first, as with pandas.qcut.")
    basemap = Basemap.under(table, dem)
    axes = basemap.panel(ax)
    _dots(basemap, axes, _groups(table, by), 4 if len(table) < 3000 else 2.4)
    legend(axes, ax is None, "lower", ncols=7, markerscale=2)
    return _framed(basemap, axes, f"Samples by {by}" if by != "flooded" else "Samples")


@styled
def split_maps(
    points: pd.DataFrame, cells: pd.DataFrame, splits: Sequence["Split"], dem: xr.DataArray | None = None
) -> Figure:
    """The points by label and by side of the random split, the spatial folds, and one fold with its buffer."""
    basemap = Basemap.under(cells, dem)
    fold, test = next((split, test) for split in splits for test in split.tests if test in ("spatial", "shuffled"))
    figure, axes = basemap.sheet(4, 2, below=0.35)
    trains = np.isin(np.arange(len(cells)), fold.training["cells"])
    groups = {
        "Balanced points": _groups(points, "flooded"),
        "Random split of the points": {
            side: (points[points.split == side], colour)
            for side, colour in (("train", COLOURS[2]), ("test", COLOURS[3]))
        },
        f"{'Spatial' if test == 'spatial' else 'Random'} folds of the cells": _groups(cells[cells.fold > 0], "fold"),
        f"Testing {fold.name}": {
            "train": (cells[trains], COLOURS[2]),
            "buffer": (cells[~trains & (cells.fold > 1)], "0.6"),
            "test": (cells.iloc[fold.tests[test]], COLOURS[3]),
        },
    }
    for panel, (heading, parts) in zip(axes, groups.items(), strict=True):
        _dots(basemap, panel, parts)
        close: dict[str, Any] = {"columnspacing": 0.6, "handletextpad": 0, "handlelength": 1.4}
        drop = 9 * bool(len(panel.get_xticks()))
        legend_below(panel, figure.get_figwidth() / 2 - 0.2, drop, ncols=7, markerscale=2.2, **close)
        panel.set_title(heading)
    return figure


def _groups(table: pd.DataFrame, by: str) -> dict[str, tuple[pd.DataFrame, str]]:
    """The rows and the colour of each value of a column."""
    if by == "flooded":
        return {"dry": (table[table.flooded == 0], DRY), "flooded": (table[table.flooded == 1], FLOODED)}
    return {str(value): (rows, COLOURS[place % len(COLOURS)]) for place, (value, rows) in enumerate(table.groupby(by))}


def _dots(basemap: Basemap, axes: Axes, groups: Mapping[str, tuple[pd.DataFrame, str]], size: float = 2.4) -> None:
    basemap.draw(axes, np.full(basemap.elevation.shape, np.nan))
    size *= min(0.45 + 0.16 * (basemap.inches or 4), 1)
    step = -(-sum(len(rows) for rows, _ in groups.values()) // MOST_DOTS) or 1
    for name, (rows, colour) in groups.items():
        axes.plot(rows.x[::step], rows.y[::step], "o", color=colour, label=name, markersize=size, zorder=1, **DOT)


def _bar_inches(factors: Iterable[Factor]) -> float:
    """The room that these factors' colour bars take on average in a row, with numbers or the names of classes."""
    letters = [max([6, *(len(shorten(name, 16)) for name in factor.labels.values())]) for factor in factors]
    return 0.15 + 0.05 * float(np.mean(sorted(letters)[-3:]))


def _factor_map(
    basemap: Basemap, axes: Axes, factor: Factor, values: np.ndarray, cmap: Any = None, norm: Normalize | None = None
) -> Axes:
    """Draw a factor, and return the axes of its colour bar."""
    if factor.kind == "class":
        codes, counts = np.unique(values[np.isfinite(values)], return_counts=True)
        named = np.sort(codes[np.argsort(-counts)[:MOST_NAMED]])
        bar = basemap.bar(axes, 0.1 * len(named))
        palette = class_colours(factor, named.tolist()) or ["white"]
        basemap.draw_classes(axes, values, {code: ("", colour) for code, colour in zip(named, palette, strict=False)})
        axes.figure.colorbar(ScalarMappable(Normalize(0, len(palette)), ListedColormap(palette)), bar)
        bar.set_yticks(np.arange(len(named)) + 0.5, [shorten(factor.class_name(code), 16) for code in named])
        return bar
    values = np.where(values < 0, np.nan, values) if factor.kind == "circular" else values
    norm, bar = norm or factor_norm(factor, values), basemap.bar(axes, 0.55)
    axes.figure.colorbar(basemap.draw(axes, values, cmap or factor.colours, norm), bar)
    low, high = bar.get_ylim()
    if factor.logarithmic:
        ticks = [float(f"{tick:.1g}") for tick in norm.inverse(np.linspace(0, 1, 5))]
    else:
        ticks = list(MaxNLocator(4).tick_values(low, high))
    ticks = [tick for tick in ticks if low <= tick <= high]
    bar.set_yticks(ticks, [f"{tick:.6g}" for tick in ticks])
    bar.yaxis.set_minor_locator(NullLocator())
    return bar


def _key_of(classes: xr.DataArray) -> Key:
    """A class map's names and colours. In a GeoTIFF that has no names, the five classes are known by colour."""
    key = class_key(classes)
    unnamed = {code: (str(code), colour) for code, (_, colour) in CLASS_KEY.items()}
    return CLASS_KEY if key in ({}, unnamed) else key


def _legend(axes: Axes, entries: list[Any], label: str, alone: bool) -> None:
    legend(axes, alone, "lower", handles=entries, title=label, ncols=7)


def _framed(basemap: Basemap, axes: Axes, title: str) -> Axes:
    axes.set_title(title)
    basemap.frame(axes)
    return axes
