"""A map's layers, what they answer, and the map as HTML."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from rasterio.windows import Window

from floodbook.catalogue import Factor
from floodbook.grid import Grid, same_grid
from floodbook.mapping import doubts_of
from floodbook.messages import FloodbookError
from floodbook.parallel import thread_map
from floodbook.plot.basemap import HATCHES
from floodbook.plot.courses import LANDMARKS
from floodbook.webmap import packing
from floodbook.webmap.assets import script, styles
from floodbook.webmap.legends import Legend, legend_of

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

MOST_ASKED = 4


@dataclass
class Layer:
    """A named raster, which is opened when it is first needed. One that is `asked` answers every click."""

    title: str
    open: Callable[[], xr.DataArray]
    group: str = ""
    asked: bool = False

    @cached_property
    def raster(self) -> xr.DataArray:
        return self.open()

    @cached_property
    def legend(self) -> Legend:
        return legend_of(self.raster)


@dataclass(repr=False)
class WebMap:
    """What `web_map` returns. The first layer is shown first, and `trust` becomes the last."""

    layers: list[Layer]
    dem: xr.DataArray | None = None
    trust: Layer | None = None
    landmarks: "GeoDataFrame | None" = None
    credit: str = ""
    grid: Grid = field(init=False)

    def __post_init__(self) -> None:
        self.grid = same_grid(self.layers[0].raster, self.dem)
        self.layers = [*self.layers, *filter(None, [self.trust])]

    def answer(self, question: int | str, window: list[int] | None = None) -> dict[str, Any]:
        """What the browser asks for: the `outline` of the map, its `relief`, or a layer by its number."""
        if question == "outline":
            return self._outline()
        if question == "relief":
            return packing.relief(self.layers[0].raster * 0 if self.dem is None else self.dem)
        layer = self.layers[int(question)]
        legend = asdict(layer.legend)
        legend["entries"] = [[None if value == math.inf else value, *rest] for value, *rest in layer.legend.entries]
        part = window and Window(*window).intersection(self.grid.whole)
        return packing.patch(layer.raster, layer.legend, part or None) | {"legend": legend}

    def html(self) -> Markup:
        """The map and all of its data, for a page. It hides anything of the class `still` beside it, once it works."""
        questions: list[int | str] = ["outline", "relief", *range(len(self.layers))]
        answers = dict(zip(questions, thread_map(self.answer, questions), strict=True))
        data = htmlsafe_json_dumps(answers, separators=(",", ":"), allow_nan=False)
        return Markup(
            f'<style>{styles()}</style><div></div><script type="application/json">{data}</script>'
            f"<script>(() => {{{script('page.js')}}})()</script>"
        )

    def save(self, path: str | Path) -> None:
        """Write the map as one HTML file, which works offline."""
        head = Markup(
            '<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{}</title>'
            '<meta name="viewport" content="width=device-width, initial-scale=1"><body style="--map-height: 75vh">'
        )
        Path(path).expanduser().write_text(head.format(self.layers[0].title) + self.html(), encoding="utf-8")

    def _outline(self) -> dict[str, Any]:
        doubts = doubts_of(self.trust.raster) if self.trust else {}
        return {
            "grid": packing.placement(self.grid),
            "layers": [{"title": each.title, "group": each.group, "asked": each.asked} for each in self.layers],
            "doubts": [{"codes": codes, "hatch": HATCHES[reason]} for reason, codes in doubts.items()],
            "shaded": self.dem is not None,
            "landmarks": None if self.landmarks is None else packing.shapes(self.landmarks, self.grid),
            "looks": LANDMARKS,
            "credit": self.credit,
        }

    def __repr__(self) -> str:
        return f"A map of {len(self.layers)} layers, on {self.grid}"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from floodbook.webmap.widget import MapWidget

        return MapWidget(lambda: self)._repr_mimebundle_(**options)


def with_rivers(landmarks: "GeoDataFrame | None", rivers: "GeoDataFrame | None") -> "GeoDataFrame | None":
    """The landmarks, and the lines of `main_rivers` as further ones."""
    import pandas as pd

    if rivers is None:
        return landmarks
    rivers = rivers[["kind", "geometry"]].assign(name="").replace({"kind": {"river": "main river"}})
    return rivers if landmarks is None else pd.concat([landmarks, rivers.to_crs(landmarks.crs)], ignore_index=True)


def web_map(
    layers: xr.DataArray | Iterable[xr.DataArray] | Mapping[str, xr.DataArray] | xr.Dataset,
    dem: xr.DataArray | None = None,
    *,
    trust: xr.DataArray | None = None,
    rivers: "GeoDataFrame | None" = None,
    landmarks: "GeoDataFrame | None" = None,
    credit: str = "",
) -> WebMap:
    """A map to drag, zoom, search and click. It shows itself in a notebook, and its `save(path)` writes it as HTML.

    A click gives the values of the first four layers, of the one that is shown, and of `trust`. Nothing is fetched
    unless its reader turns on the online base map.

    Parameters
    ----------
    layers : xarray.DataArray, or a list, dict or Dataset of them
        Rasters on one grid; in a dict, by their titles. Each one's name and attributes choose its legend.
    dem : xarray.DataArray, optional
        The elevation, for hillshade.
    trust : xarray.DataArray, optional
        From `trust_map`, to be hatched over every layer.
    rivers, landmarks : GeoDataFrame, optional
        From `main_rivers` and from `read_landmarks`.
    credit : str, optional
        Small print under the map.

    Returns
    -------
    WebMap

    Examples
    --------
    >>> import floodbook as fb
    >>> dem = fb.read_dem(fb.demo_file("dem.tif"), cell_size=300)
    >>> surface = fb.water_surface(dem, fb.read_inventory(fb.demo_file("flood.tif"), like=dem))
    >>> layers = {"Class": fb.classify_freeboard(surface), "Freeboard": surface.freeboard}
    >>> fb.web_map(layers, dem, rivers=fb.main_rivers(dem))  # doctest: +ELLIPSIS
    A map of 2 layers, on ... cells of 300 m in EPSG:32616
    """
    given: Any = [layers] if isinstance(layers, xr.DataArray) else layers
    named = list(given.items()) if isinstance(given, dict) else None
    rasters = list(given.values() if isinstance(given, Mapping) else given)
    if not rasters or not all(isinstance(raster, xr.DataArray) for raster in rasters):
        raise FloodbookError("Give one or more rasters, as fb.read_layer or fb.predict_map returns them.")
    same_grid(*rasters, dem, trust)
    named = named or [(Factor.named(str(raster.name or "Layer"), raster.attrs).label, raster) for raster in rasters]
    shown = [
        Layer(str(title), partial(raster.copy, False), asked=place < MOST_ASKED)
        for place, (title, raster) in enumerate(named)
    ]
    trusted = None if trust is None else Layer("Trust", partial(trust.copy, False), asked=True)
    return WebMap(shown, dem, trusted, with_rivers(landmarks, rivers), credit)
