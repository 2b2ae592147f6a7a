import numpy as np
import pytest
import rasterio.transform
import rasterio.windows
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from floodbook.grid import Grid, load, map_blocks, overview, same_grid, values_at
from floodbook.messages import FloodbookError

GRID = Grid(CRS.from_epsg(32632), Affine(30, 0, 1000, 0, -30, 9000), 7, 11)
LARGE = Grid(GRID.crs, GRID.transform, 1100, 530)
NUMBERS = np.arange(1100 * 530, dtype=np.float32).reshape(LARGE.shape)


@pytest.fixture(params=["lazy", "in memory"])
def numbers(request):
    make = LARGE.lazy if request.param == "lazy" else LARGE.from_blocks
    return make(lambda window: NUMBERS[window.toslices()], "number", {"units": "m"})


def test_places_agree_with_rasterio():
    rows, columns = np.indices(GRID.shape).reshape(2, -1)
    x, y = GRID.centres(rows, columns)
    np.testing.assert_allclose([x, y], rasterio.transform.xy(GRID.transform, rows, columns))
    np.testing.assert_array_equal(GRID.cells(x + 14, y - 14), [rows, columns])
    assert GRID.bounds == rasterio.transform.array_bounds(*GRID.shape, GRID.transform)
    window = rasterio.windows.Window(-2, 3, 5, 9)
    assert GRID.part(window).bounds == rasterio.windows.bounds(window, GRID.transform)


@pytest.mark.filterwarnings("error")
def test_points_off_the_grid_or_without_a_place():
    x = [1000, 999, 1330, np.nan, np.inf, -1e300]
    assert GRID.contains(*GRID.cells(x, [8999] * 6)).tolist() == [True] + [False] * 5
    assert GRID.cells(1045, 8999) == (0, 1)


def test_blocks_cover_each_cell_once():
    covered = np.zeros(GRID.shape)
    for window in GRID.blocks(4):
        covered[window.toslices()] += 1
    assert (covered == 1).all()
    assert sum(window.width * window.height for window in GRID.blocks(4)) == covered.size


def test_lengths_are_metres_in_a_crs_of_feet():
    grid = Grid(CRS.from_epsg(2272), Affine(100, 0, 0, 0, -100, 0), 1200, 3)
    assert (grid.cell_size, grid.cell_km2) == pytest.approx((30.48, 30.48**2 / 1e6), 1e-5)
    assert str(grid) == "1,200 × 3 cells of 30.48 m in EPSG:2272"


def test_a_cut_raster_knows_its_grid(numbers):
    assert Grid.of(numbers[3:4, 5:6]) == LARGE.part(rasterio.windows.Window(5, 3, 1, 1))
    assert Grid.of(numbers[::2, ::2]).cell_size == 60
    for wrong in (numbers[::-1], numbers[::2], numbers.rio.write_crs(4326), numbers.drop_vars("x"), NUMBERS):
        with pytest.raises(FloodbookError, match="square cells"):
            Grid.of(wrong)


def test_rasters_on_other_grids_are_refused(numbers):
    assert same_grid(numbers, None, numbers.to_dataset()) == LARGE
    for other in (numbers[1:], numbers.assign_coords(x=numbers.x + 15), numbers.rio.write_crs(32633)):
        with pytest.raises(FloodbookError, match="different grids"):
            same_grid(numbers, other)


@pytest.mark.parametrize(("side", "step"), [(2000, 1), (400, 3), (200, 6), (2, 552)])
def test_an_overview_is_every_nth_cell(numbers, side, step):
    xr.testing.assert_identical(overview(numbers, side), numbers[::step, ::step].compute())
    both = overview(xr.Dataset({"a": numbers, "b": numbers.T > 9000}), side)
    np.testing.assert_array_equal(both.b.data, NUMBERS[::step, ::step] > 9000)
    np.testing.assert_array_equal(overview(numbers[9:609, 7:57], 200), NUMBERS[9:609:3, 7:57:3])
    assert load(numbers).chunks is None
    unalike = load(xr.Dataset({"a": numbers, "b": numbers.chunk(300)}))
    np.testing.assert_array_equal(unalike.to_dataarray().data, [NUMBERS, NUMBERS])


def test_cells_come_in_the_order_asked_across_blocks(numbers):
    rows, columns = np.array([[519, 0, 512, 511, 0], [529, 520, 3, 511, 520]])
    table = values_at(numbers.to_dataset(), rows, columns)
    np.testing.assert_array_equal(table.T, [NUMBERS[rows, columns], *LARGE.centres(rows, columns)])
    assert values_at(numbers, rows[:0], columns[:0]).columns.tolist() == ["number", "x", "y"]
    with pytest.raises(IndexError):
        values_at(numbers, rows, columns + 1)


def test_only_the_blocks_that_hold_a_cell_are_read():
    read = []
    values_at(LARGE.lazy(lambda window: read.append(window) or NUMBERS[window.toslices()]), [600, 601], [0, 1])
    assert read == [LARGE.blocks()[2]]


def test_a_function_of_blocks_runs_once_for_each_and_is_never_pickled(numbers):
    class Model:
        calls, pickled = [], []

        def __reduce__(self):
            self.pickled.append(True)
            return int, ()

        def __call__(self, window, first, second):
            self.calls.append(window)
            return [first + second, np.full(first.shape, window.col_off)]

    maps = xr.Dataset(map_blocks(Model(), [numbers, LARGE.raster(NUMBERS)], ["sum", "left"]))
    assert bool(maps.chunks) == bool(numbers.chunks)
    small = overview(maps, 400)
    assert (len(Model.calls), Model.pickled) == (len(LARGE.blocks()), [])
    np.testing.assert_array_equal(small["sum"], 2 * NUMBERS[::3, ::3])
    np.testing.assert_array_equal(load(maps)["left"][-1], np.arange(530) // 512 * 512)


def test_rasters_on_one_grid_change_apart():
    moved = GRID.raster(np.zeros(GRID.shape))
    moved.rio.write_crs(32633, inplace=True).x.attrs["units"] = "feet"
    moved.spatial_ref.attrs["GeoTransform"] = "0 1 0 0 0 -1"
    fresh = GRID.raster(np.zeros(GRID.shape))
    assert (Grid.of(fresh), fresh.rio.transform(), fresh.x.attrs) == (GRID, GRID.transform, {})
