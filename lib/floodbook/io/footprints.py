"""The analysis grid and the area that ready layers give, where there is no DEM."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine

from floodbook.grid import Grid, load, overview_step
from floodbook.io.dem import analysis_grid, pixel_metres
from floodbook.io.files import form_of, listing
from floodbook.io.layers import read_layer
from floodbook.io.measurements import zero_fills_edge
from floodbook.io.rasters import OVERVIEW_SIDE, Raster
from floodbook.io.sources import Layer
from floodbook.io.vectors import read_area
from floodbook.io.warping import Warped
from floodbook.messages import FloodbookError, note

LEAST_LEFT = 0.25
FEWEST_ZEROS = 3
"""Land where this many rasters, and all the others, are exactly 0 out to their edge is a fill."""


@contextmanager
def naming(name: str, file: Layer) -> Iterator[None]:
    """Have a refusal name the factor, where it is one of several in its file."""
    try:
        yield
    except FloodbookError as error:
        error.args = (f"{name}: {error}",) if file.layer else error.args
        raise


def common_grid(files: Iterable[Layer], cell_size: float | None = None, crs: Any = None) -> Grid:
    """The analysis grid of the pixels that most of the rasters share, or among equals the finest."""
    rasters = [Raster(file) for file in files if form_of(file) == "raster"]
    if not rasters:
        raise FloodbookError("With no `dem`, the grid comes from the rasters under `layers`. Add one of the two.")
    frames = [(raster.crs.to_2d(), *_lattice(raster.transform)) for raster in rasters]
    shared = Counter(frames)
    ranks = [(-shared[frame], min(pixel_metres(raster))) for frame, raster in zip(frames, rasters, strict=True)]
    return analysis_grid(rasters[ranks.index(min(ranks))].source, cell_size, crs)


def _lattice(transform: Affine) -> tuple[float, ...]:
    """What rasters share if their pixels coincide, whatever their extents."""
    origin = ~transform @ (0, 0)
    return *(float(f"{term:.6g}") for term in (transform.a, transform.e)), *(round(at * 100) % 100 for at in origin)


def common_area(
    files: Mapping[str, Layer], grid: Grid, area: Any = None, options: Mapping[str, dict] | None = None
) -> xr.DataArray:
    """The cells of `area` where every layer has a value. `options` gives keywords of `read_layer`, by layer."""
    likely, zero = _marks([Raster(file) for file in files.values() if form_of(file) == "raster"], grid)
    inside = ~zero if area is None else read_area(area, grid).to_numpy()
    if area is None and zero.any():
        note(f"Every layer is exactly 0 over {zero.mean():.0%} of the grid, which is taken to lie outside the area.")
    likely &= inside  # so a fill of 0 is no land where another file has nodata
    like, counts, gaps = grid.raster(likely if likely.any() else inside), np.zeros(grid.shape, np.uint16), {}
    for name, file in files.items():
        keywords: dict[str, Any] = {"direction": file.direction or "unknown"} | (options or {}).get(name, {})
        with naming(name, file):
            valid = load(read_layer(file, like, name=name, margin=0, **keywords).notnull()).to_numpy() & inside
        counts += valid
        gaps[name] = np.packbits(~valid)
    kept = counts == len(files)
    if area is None:
        _tell_loss(kept, 2 * counts >= len(files), "the land that half of them cover", gaps)
    else:
        _tell_loss(kept, inside, "`area`", gaps)
    return grid.raster(kept, "area")


def _marks(rasters: list[Raster], grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The cells where all the rasters store a value, and those that they all fill with 0."""
    stored, zero = np.ones(grid.shape, bool), np.full(grid.shape, len(rasters) >= FEWEST_ZEROS)
    for raster in rasters:
        kinds = Warped(raster, grid, "nearest").read_all(np.uint8, lambda own: np.where(own == 0, 2, ~np.isnan(own)))
        stored &= kinds > 0
        zero &= kinds == 2
    thin = (slice(None, None, overview_step(grid, OVERVIEW_SIDE)),) * 2
    return stored, zero & zero_fills_edge(np.where(stored[thin], 2.0 * ~zero[thin], np.nan))


def _tell_loss(kept: np.ndarray, whole: np.ndarray, what: str, gaps: Mapping[str, np.ndarray]) -> None:
    total, packed = int(np.count_nonzero(whole)) or 1, np.packbits(whole)
    lost = {name: int(np.count_nonzero(np.unpackbits(gap & packed))) / total for name, gap in gaps.items()}
    worst = [f"{name} lacks {lost[name]:.1%}" for name in sorted(lost, key=lambda name: -lost[name]) if lost[name]]
    left = np.count_nonzero(kept) / total
    if left < LEAST_LEFT:
        raise FloodbookError(
            f"The layers all have a value in only {left:.1%} of {what}: {listing(worst, 4) or 'none overlaps'}. "
            "Check their `crs` and `nodata`, leave that layer out, or give the part to map as `area`."
        )
    if left < 0.999:
        note(f"The area is where every layer has a value, which is {left:.1%} of {what}: {listing(worst, 4)}.")
