"""The hillshade, scale bar and frame of every map."""

import math
import textwrap
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from affine import Affine
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LightSource, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from rasterio.crs import CRS

from floodbook.grid import Grid, Key, masked, overview, overview_step
from floodbook.messages import FloodbookError
from floodbook.plot.style import PAGE_WIDTH, panels

SHEET_SIDE = 500  # cells across one panel of a sheet of maps
PAGE_SIDE = 1400  # and across a map that fills the page
SCORES = "YlGnBu"
OUTSIDE = "unlike the training data: do not trust"


class Basemap:
    """The land under a map, at most `side` cells across. Without a DEM, it is blank, on the grid of `like`."""

    located = True
    """Whether the grid's CRS is a true one, which says where on Earth it lies."""

    def __init__(
        self, dem: xr.DataArray | None, side: int = SHEET_SIDE, like: xr.DataArray | xr.Dataset | None = None
    ) -> None:
        self.grid, self.side = Grid.of(like if dem is None else dem), side  # type: ignore[arg-type]
        step = overview_step(self.grid, side)
        self._x, self._y = self.grid.centres(np.arange(0, self.grid.height, step), np.arange(0, self.grid.width, step))
        self.elevation = np.zeros((len(self._y), len(self._x))) if dem is None else self.thin(dem)
        self._bare = np.uint8(255 if dem is None else 235)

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
        own = Grid.of(raster)
        thinned = masked(overview(raster, self.side if own == self.grid else 2 * self.side))
        if own == self.grid:
            return thinned.to_numpy().astype(np.float32)
        grid = Grid.of(thinned)
        rows, columns = grid.cells(*np.meshgrid(self._x, self._y))
        covered = grid.contains(rows, columns)
        if own.crs != self.grid.crs or not covered.any():
            raise FloodbookError(f"A map ({own}) does not lie over the DEM ({self.grid}). Give the DEM of its area.")
        values = np.full(covered.shape, np.nan, np.float32)
        values[covered] = thinned.to_numpy()[rows[covered], columns[covered]]
        return values

    @cached_property
    def shade(self) -> np.ndarray:
        """Light from the north-west, 0.55 to 1, on land stretched so that plains show their relief too."""
        known = self.elevation[~np.isnan(self.elevation)]
        if min(self.elevation.shape) < 2 or (known == known[:1]).all():
            return np.ones(self.elevation.shape, np.float32)
        heights = np.where(np.isnan(self.elevation), np.median(known), self.elevation)
        steep = np.quantile(np.hypot(*np.gradient(heights))[~np.isnan(self.elevation)], 0.9)
        light = LightSource(315, 45).hillshade(heights * 0.5 / (steep or 1))
        return np.minimum(0.55 + 0.45 * light / max(np.nanmedian(light), 0.1) * 0.9, 1).astype(np.float32)

    def sheet(self, count: int, columns: int = 3, margin: float = 0.75) -> tuple[Figure, list[Axes]]:
        """Panels shaped for this area, with `margin` inches in each row for a title and a colour bar."""
        shape = min(max(self.grid.height / self.grid.width, 0.3), 1.6)
        columns = min(2 if count == 4 and shape < 1.1 else columns, count)
        figure, axes = panels(count, columns, min(PAGE_WIDTH / columns * shape * 0.94, 7) + margin)
        if count <= 2:  # maps keep their shape, and the usual layout would then push their labels off the page
            figure.set_layout_engine("compressed")
        return figure, axes

    def panel(self, ax: Axes | None, margin: float = 0.75) -> Axes:
        """The axes given, or else those of a new figure for one map."""
        return ax or self.sheet(1, margin=margin)[1][0]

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

    def hatch(self, axes: Axes, mask: np.ndarray, pitch: int = 7) -> Patch:
        """Hatch the masked cells, and return the legend's entry."""
        zoom = math.ceil(700 / max(mask.shape))
        fine = mask.repeat(zoom, 0).repeat(zoom, 1)
        stripes = np.add.outer(np.arange(fine.shape[0]), np.arange(fine.shape[1])) % pitch < pitch // 3
        image = np.zeros((*fine.shape, 4), np.uint8)
        image[fine & stripes] = (213, 94, 0, 255)
        axes.imshow(image, extent=self._extent, interpolation="none")
        return Patch(facecolor="white", edgecolor="#D55E00", hatch="////", label=OUTSIDE)

    def frame(self, axes: Axes) -> None:
        """Add coordinates and a north arrow, for a map that stands alone."""
        if not self.located:
            return
        unit = "m" if self.grid.metres_per_unit == 1 else "ft"
        axes.set(xlabel=f"Easting ({unit}); {self.grid}", ylabel=f"Northing ({unit})")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(style="plain", useOffset=False)
        arrow: dict[str, Any] = {
            "arrowprops": {"arrowstyle": "-|>", "color": "black"},
            "bbox": _LABEL_BOX,
            "ha": "center",
        }
        axes.annotate("N", (0.96, 0.98), (0, -28), xycoords="axes fraction", textcoords="offset points", **arrow)

    @property
    def _extent(self) -> tuple[float, float, float, float]:
        west, south, east, north = self.grid.bounds
        return west, east, south, north

    def _paint(self, axes: Axes, image: np.ndarray, known: np.ndarray) -> None:
        image = (np.where(known[..., None], image, self._bare) * self.shade[..., None]).astype(np.uint8)
        image[np.isnan(self.elevation)] = 255
        axes.imshow(image, extent=self._extent, interpolation="none")
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, linewidth=0.5)
        self._scale_bar(axes)

    def _scale_bar(self, axes: Axes) -> None:
        across = self.grid.width * self.grid.cell_size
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
            fontsize=7,
            bbox=_LABEL_BOX,
        )


_LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}


def title(axes: Axes, text: str, width: int = 38) -> None:
    """A panel's title, wrapped to fit."""
    axes.set_title(textwrap.fill(text, width, max_lines=2), fontsize=9)
