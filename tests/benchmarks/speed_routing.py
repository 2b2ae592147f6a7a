"""Conditioning, D8, upslope area and HAND against pysheds, pyflwdir and TopoToolbox; distances against SciPy."""

import warnings

import numpy as np
from affine import Affine
from harness import Comparison, real_dem, timed
from scipy import ndimage

from floodbook.factors.distance import distance_to
from floodbook.factors.routing import hand, route

CELLS = {"small": 250_000, "large": 4_000_000}
CELL_SIZE = 30
STREAM_CELLS = 1111
TRANSFORM = Affine.scale(CELL_SIZE, -CELL_SIZE)


def with_floodbook(dem):
    flow = route(dem, CELL_SIZE)
    hand(flow, dem, flow.upslope >= STREAM_CELLS)
    return flow.upslope


def with_pysheds(dem):
    from pysheds.grid import Grid
    from pysheds.sview import Raster, ViewFinder

    view = ViewFinder(TRANSFORM, dem.shape, nodata=np.float64(np.nan))
    grid, heights = Grid(viewfinder=view), Raster(dem.astype(np.float64), view)
    conditioned = grid.resolve_flats(grid.fill_depressions(grid.fill_pits(heights)))
    directions = grid.flowdir(conditioned, nodata_out=np.int64(0))
    upslope = grid.accumulation(directions, nodata_out=np.float64(0))
    grid.compute_hand(directions, heights, upslope >= STREAM_CELLS)
    return np.asarray(upslope)


def with_pyflwdir(dem):
    import pyflwdir

    return pyflwdir.from_dem(dem, transform=TRANSFORM).upstream_area("cell")


def with_topotoolbox(dem):
    import topotoolbox

    grid = topotoolbox.GridObject()
    grid.z, grid.cellsize, grid.transform = dem, CELL_SIZE, TRANSFORM
    return topotoolbox.FlowObject(grid).flow_accumulation().z


def shared_streams(ours, theirs):
    """The share of each one's stream cells that lie within two cells of the other's; the lesser of the two.

    Every tool has its own way across pits and flats, so on a real DEM their streams cannot be equal.
    """
    first, second = ours >= STREAM_CELLS, theirs >= STREAM_CELLS
    return min(ndimage.maximum_filter(one, 5)[other].mean() for one, other in [(first, second), (second, first)])


def compare(size):
    dem = real_dem(CELLS[size])
    work, corner = f"{dem.size:,} cells", dem[:200, :200].copy()
    seconds, upslope = timed(lambda: with_floodbook(dem), repeats=3)
    results = []
    for peer, function, target in [
        ("pysheds", with_pysheds, 10),
        ("pyflwdir, without HAND", with_pyflwdir, 2),
        ("TopoToolbox, without HAND", with_topotoolbox, 2),
    ]:
        with warnings.catch_warnings(action="ignore"):
            function(corner)
            peer_seconds, theirs = timed(lambda function=function: function(dem))
        share = shared_streams(upslope, theirs)
        step, agreement = "Conditioning, D8, upslope area, HAND", f"{share:.0%} of streams within two cells"
        results.append(Comparison(step, work, peer, peer_seconds, seconds, target, agreement, share > 0.75))
    return [*results, compare_distances(upslope >= STREAM_CELLS, work)]


def compare_distances(streams, work):
    seconds, ours = timed(lambda: distance_to(streams, CELL_SIZE), repeats=3)
    peer_seconds, theirs = timed(lambda: ndimage.distance_transform_edt(~streams, CELL_SIZE))
    gap = float(np.abs(ours - theirs).max())
    return Comparison("Distance to streams", work, "SciPy", peer_seconds, seconds, 1, f"within {gap:.0e} m", gap < 0.01)
