"""The hillshade, scale bar and frame of every map."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from affine import Affine
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LightSource, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.transforms import ScaledTranslation
from rasterio.crs import CRS
from rasterio.windows import Window

from floodbook.grid import Grid, Key, masked, overview, overview_step, pooled
from floodbook.mapping import UNLIKE, UNRECORDED
from floodbook.messages import FloodbookError
from floodbook.plot import style
from floodbook.plot.graticule import Graticule, graticule, north_at
from floodbook.plot.inset import draw_location
from floodbook.plot.options import current
from floodbook.plot.page import NARROW, PAGE_HEIGHT, add_credit

SHEET_SIDE = 500  # cells across one panel of a sheet of maps
PAGE_SIDE = 1400  # and across a map that fills the page
SMALLEST = 1.0  # inches along a map's longer side, below which a sheet runs past the page instead
SCORES = "YlGnBu"
HATCHES = {
    UNRECORDED: (f"{UNRECORDED}: nothing tested it", "#303030", "\\\\", 15, 1),
    UNLIKE: (f"{UNLIKE}: do not trust", "#d55e00", "////", 12, 2),
}
"""For each reason not to trust a map: its legend, colour and pattern, and its stripes' pitch and width in pixels."""


class Basemap:
    """The land under a map, at most `side` cells across, less any wide margin. Without a DEM, it is blank."""

    located = True
    """Whether the grid's CRS is a true one, which says where on Earth it lies."""

    def __init__(
        self, dem: xr.DataArray | None, side: int = SHEET_SIDE, like: xr.DataArray | xr.Dataset | None = None
    ) -> None:
        self._whole, self.side = Grid.of(like if dem is None else dem), side  # type: ignore[arg-type]
        self._look_at(self._whole.whole, dem)
        if land := _land(self.elevation, self.grid, overview_step(self.grid, side)):
            self._look_at(land, dem)
        self._bare = np.uint8(255 if dem is None else 235)
        self._ticked: list[Axes] = []
        self.inches = 0.0  # across each map of the sheet, once there is one

    def _look_at(self, window: Window, dem: xr.DataArray | None) -> None:
        self._window, self.grid = window, self._whole.part(window)
        step = overview_step(self.grid, self.side)
        self._x, self._y = self.grid.centres(np.arange(0, self.grid.height, step), np.arange(0, self.grid.width, step))
        self.elevation = np.zeros((len(self._y), len(self._x))) if dem is None else self.thin(dem)

    def _cropped(self, raster: xr.DataArray) -> xr.DataArray | None:
        """The part of a raster that the map shows, if it lies on the DEM's grid."""
        return raster.transpose("y", "x")[self._window.toslices()] if Grid.of(raster) == self._whole else None

    @classmethod
    def under(cls, table: pd.DataFrame, dem: xr.DataArray | None) -> Self:
        """The land under samples. Without a DEM, it is blank, and just holds their `x` and `y`."""
        if dem is not None:
            return cls(dem)
        places = table.reindex(columns=["x", "y"]).dropna().to_numpy(float)
        if not len(places):
            raise FloodbookError("The table has no coordinates, in columns x and y, so its samples cannot be mapped.")
        spans = np.ptp(places, axis=0)
        size = (spans.max() or 1000) / 100
        columns, rows = np.ceil(np.maximum(spans / size, 40)).astype(int) + 12
        west, north = places.min(axis=0) + spans / 2 + np.array([-columns, rows]) * size / 2
        crs = table.attrs.get("crs") or f"+proj=eqc +to_meter={table.attrs.get('metres_per_unit', 1)}"
        grid = Grid(CRS.from_user_input(crs), Affine(size, 0, west, 0, -size, north), int(rows), int(columns))
        basemap = cls(None, like=grid.raster(np.zeros(grid.shape)))
        basemap.located = bool(table.attrs.get("crs"))
        return basemap

    def thin(self, raster: xr.DataArray) -> np.ndarray:
        """A raster's values at the basemap's cells, as float32: what `draw` and `draw_classes` take."""
        if Grid.of(raster) == self._whole:
            return masked(overview(raster, self.side, window=self._window)).to_numpy().astype(np.float32)
        own, thinned = Grid.of(raster), masked(overview(raster, 2 * self.side))
        grid = Grid.of(thinned)
        rows, columns = grid.cells(*np.meshgrid(self._x, self._y))
        covered = grid.contains(rows, columns)
        if own.crs != self.grid.crs or not covered.any():
            raise FloodbookError(f"A map ({own}) does not lie over the DEM ({self.grid}). Give the DEM of its area.")
        values = np.full(covered.shape, np.nan, np.float32)
        values[covered] = thinned.to_numpy()[rows[covered], columns[covered]]
        return values

    @cached_property
    def view(self) -> Grid:
        """What the frame holds: the grid, widened if it is a strip too thin for a scale bar and a title."""
        rows, columns = self.grid.shape
        above, beside = max(math.ceil((columns / 5 - rows) / 2), 0), max(math.ceil((rows / 3 - columns) / 2), 0)
        return self.grid.part(Window(-beside, -above, columns + 2 * beside, rows + 2 * above))

    @cached_property
    def shade(self) -> np.ndarray:
        return hillshade(self.elevation)

    def sheet(
        self, count: int, columns: int = 3, *, beside: float = 0, below: float = 0, bar: float = 0
    ) -> tuple[Figure, list[Axes]]:
        """Panels shaped for this area, with degrees on the outer edges.

        Inches are left `beside` and `below` each map, and for a colour `bar` at the right of them all.
        """
        shape, width = self.view.height / self.view.width, style.page_width()
        columns = min(2 if count == 4 and shape < 1.1 else columns, count)
        columns = 1 if width < NARROW and count == 2 and shape < 1.3 else min(columns, math.ceil(width / 1.8))
        tallest, margin = (
            PAGE_HEIGHT - 0.9 if count > 1 else current().map_height_mm / 25.4,
            below + (0.3 if width / columns > 2.2 else 0.45) + 0.15 * (count == 1),
        )

        def across(columns: int) -> tuple[float, float]:
            """The widest that a map can be, for the page's width and for its height."""
            rows = math.ceil(count / columns)
            return (width - 0.25 - bar) / columns - beside - 0.08, (tallest / rows - margin) / shape

        for more in range(columns + 1, count + 1):  # which help only where the page's height is the limit
            if min(across(more)) > max(1.1 * min(across(columns)), SMALLEST / max(shape, 1)):
                columns = more
        self.inches = min(across(columns)[0], max(across(columns)[1], SMALLEST / max(shape, 1)))
        height = (max(self.inches * shape, 1 if beside or count == 1 else 0.4) + margin) * math.ceil(
            count / columns
        ) + 0.2
        figure, axes = style.sheet(count, columns, width, height)
        figure.foot = add_credit(figure)
        if self.located and count > 1:
            degrees, lowest = graticule(self.view, self.inches), style.lowest(axes)
            for panel in axes:
                self._degrees(panel, degrees, panel in lowest, style.starts_row(panel))
        return figure, axes

    def panel(self, ax: Axes | None, beside: float = 0) -> Axes:
        """The axes given, or else those of a new figure for one map, with some inches left `beside` it."""
        return ax or self.sheet(1, bar=beside)[1][0]

    def draw(
        self, axes: Axes, values: np.ndarray, colours: Any = SCORES, norm: Normalize | None = None
    ) -> ScalarMappable:
        """Paint continuous values, by default from 0 to 1, and return what a colour bar needs."""
        scale = ScalarMappable(norm or Normalize(0, 1), colours)
        self._paint(axes, scale.to_rgba(np.ma.masked_invalid(values), bytes=True)[..., :3], ~np.isnan(values))
        return scale

    def draw_classes(self, axes: Axes, codes: np.ndarray, key: Key) -> list[Patch]:
        """Paint class codes, and return the legend's entries. Codes that are not in the key show bare land."""
        image, known = np.zeros((*codes.shape, 3), np.uint8), np.zeros(codes.shape, bool)
        for code, (_, colour) in key.items():
            members = codes == code
            image[members] = np.array(to_rgb(colour)) * 255
            known |= members
        self._paint(axes, image, known)
        return [Patch(facecolor=colour, edgecolor="0.4", linewidth=0.4, label=name) for name, colour in key.values()]

    def hatch(self, axes: Axes, mask: xr.DataArray, reason: str = UNLIKE) -> Patch:
        """Hatch and outline the masked cells, so that even one shows, and return the legend's entry."""
        label, colour, pattern, pitch, width = HATCHES[reason]
        part, step = self._cropped(mask), overview_step(self.grid, min(self.side, 700))
        coarse = self.thin(mask) if part is None else pooled(part, step, np.fmax)
        zoom = math.ceil(min(2 * self.side, 1000) / max(coarse.shape))
        fine = (coarse == 1).repeat(zoom, 0).repeat(zoom, 1)
        rows, columns = np.ogrid[: fine.shape[0], : fine.shape[1]]
        around = np.pad(fine, 1)
        inner = around[2:, 1:-1] & around[:-2, 1:-1] & around[1:-1, 2:] & around[1:-1, :-2]
        phase = (rows + (columns if "/" in pattern else -columns)) % pitch
        image = np.zeros((*fine.shape, 4), np.uint8)
        image[fine & (phase == width)] = (255, 255, 255, 190)  # which shows on the darkest class
        image[fine & ((phase < width) | ~inner)] = (*bytes.fromhex(colour[1:]), 255)
        axes.imshow(image, extent=self._extent, interpolation="none")
        return Patch(facecolor="white", edgecolor=colour, hatch=pattern, label=label)

    def frame(self, axes: Axes, arrow_left: bool = False) -> None:
        """Add a graticule and an arrow to true north, for a map that stands alone."""
        if not self.located:
            return
        degrees = graticule(self.view, self.inches or axes.get_window_extent().width / axes.figure.dpi)
        lines = LineCollection(degrees.lines, colors="0.15", linewidths=0.3, alpha=0.5, label="_graticule")
        axes.add_collection(lines, autolim=False).set_in_layout(False)
        self._degrees(axes, degrees)
        west, _, east, north = self.view.bounds
        step = north_at(self.grid, west if arrow_left else east, north)
        middle = axes.transAxes + ScaledTranslation(0.25 if arrow_left else -0.25, -0.27, axes.figure.dpi_scale_trans)
        tip = middle + ScaledTranslation(0.19 * step[0], 0.19 * step[1], axes.figure.dpi_scale_trans)
        arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 0, "shrinkB": 0, "path_effects": _HALO}
        look: dict[str, Any] = {"ha": "center", "va": "center", "bbox": _LABEL_BOX, "arrowprops": arrow}
        axes.annotate("N", (1 - arrow_left, 1), tuple(-24 * step), tip, "offset points", **look)

    def bar(self, axes: Axes, least: float) -> Axes:
        """The axes of a colour bar beside a map, which reach below it if it is not `least` inches tall."""
        across = self.inches or 3
        if across * self.view.height / self.view.width < least:
            return _beside(axes, 0.06, least)
        return axes.inset_axes((1 + 0.05 / across, 0.03, (0.04 + 0.015 * across) / across, 0.94))

    def free_corner(self) -> tuple[float, float, float, float] | None:
        """A corner in which an inset hides no land, nor the scale bar, in shares of the map's width and height."""
        if self.view != self.grid:
            return None
        rows, columns = self.elevation.shape
        side = inset_inches() * max(columns / (style.page_width() - 0.33), rows * 25.4 / current().map_height_mm)
        wide, tall = side / columns, side / rows
        for left, bottom in ((0, 1 - tall), (1 - wide, 1 - tall), (1 - wide, 0)) if max(wide, tall) < 0.55 else ():
            top, start = int((1 - bottom - tall) * rows), int(left * columns)
            if np.isnan(self.elevation[top : top + math.ceil(side) + 1, start : start + math.ceil(side) + 1]).all():
                return left, bottom, wide, tall
        return None

    def locate(self, axes: Axes, region: Any) -> None:
        """Add the location inset, in a free corner or else beside the map's upper right one."""
        corner, side = self.free_corner(), inset_inches()
        draw_location(axes.inset_axes(corner) if corner else _beside(axes, side, side), self.grid, region)

    def _degrees(self, axes: Axes, degrees: Graticule, bottom: bool = True, left: bool = True) -> None:
        axes.tick_params(labelsize=6.5, length=2, width=0.5, pad=1.5)
        axes.set_xticks(list(degrees.bottom) * bottom, list(degrees.bottom.values()) * bottom)
        axes.set_yticks(list(degrees.left) * left, list(degrees.left.values()) * left, rotation=90, va="center")
        self._ticked.append(axes)

    @property
    def _extent(self) -> tuple[float, float, float, float]:
        west, south, east, north = self.grid.bounds
        return west, east, south, north

    def _paint(self, axes: Axes, image: np.ndarray, known: np.ndarray) -> None:
        image = (np.where(known[..., None], image, self._bare) * self.shade[..., None]).astype(np.uint8)
        image[np.isnan(self.elevation)] = 255
        axes.imshow(image, extent=self._extent, interpolation="none")
        axes.set(xlim=self.view.bounds[::2], ylim=self.view.bounds[1::2])
        if axes not in self._ticked:
            axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, linewidth=0.5)
        self._scale_bar(axes)

    def _scale_bar(self, axes: Axes) -> None:
        across = self.view.width * self.grid.cell_size
        power = 10 ** math.floor(math.log10(across / 3.5))
        length = max(step * power for step in (1, 2, 5) if step * power <= across / 3.5)
        ends: dict[str, Any] = {
            "transform": axes.transAxes,
            "solid_capstyle": "butt",
            "linestyle": "-",
            "scalex": False,
            "scaley": False,
        }
        axes.plot([0.04, 0.04 + length / across], [0.035] * 2, color="white", linewidth=4, **ends)
        axes.plot([0.04, 0.04 + length / across], [0.035] * 2, color="black", linewidth=2, **ends)
        text = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
        axes.annotate(
            text,
            (0.04, 0.035),
            (1, 5),
            xycoords="axes fraction",
            textcoords="offset points",
            fontsize=6.5,
            bbox=_LABEL_BOX,
        )


_LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
_HALO = [withStroke(linewidth=2.5, foreground="white")]


def hillshade(elevation: np.ndarray) -> np.ndarray:
    """Light from the north-west, 0.55 to 1, on land stretched so that plains show their relief too."""
    known = elevation[~np.isnan(elevation)]
    if min(elevation.shape) < 2 or (known == known[:1]).all():
        return np.ones(elevation.shape, np.float32)
    heights = np.where(np.isnan(elevation), np.median(known), elevation)
    steep = np.quantile(np.hypot(*np.gradient(heights))[~np.isnan(elevation)], 0.9)
    light = LightSource(315, 45).hillshade(heights * 0.5 / (steep or 1))
    return np.minimum(0.55 + 0.45 * light / max(np.nanmedian(light), 0.1) * 0.9, 1).astype(np.float32)


def _land(elevation: np.ndarray, grid: Grid, step: int) -> Window | None:
    """The cells around the mapped land, from every n-th of their heights; or None if they are most of the grid."""
    spans = []
    for axis, size in enumerate(grid.shape):
        lines = np.flatnonzero(~np.isnan(elevation).all(axis=1 - axis)).tolist() or [0, size]
        margin = 2 + (lines[-1] - lines[0]) // 40
        spans.append((max(lines[0] - margin, 0) * step, min((lines[-1] + 1 + margin) * step, size)))
    land = Window.from_slices(*spans)
    return land if land.width * land.height < 0.75 * math.prod(grid.shape) else None


def inset_inches() -> float:
    """The side of the location inset."""
    return 0.4 + 0.11 * style.page_width()


def _beside(axes: Axes, width: float, height: float) -> Axes:
    """New axes of these inches, right of a map and level with its top."""
    inches = axes.figure.dpi_scale_trans + ScaledTranslation(1, 1, axes.transAxes)  # type: ignore[arg-type]
    return axes.inset_axes((0.06, -height, width, height), transform=inches)
