import numpy as np
import pytest

from floodbook._kernels.drainage import OUTLET
from floodbook.factors.streams import split_watersheds
from floodbook.messages import FloodbookError

pytestmark = pytest.mark.filterwarnings("ignore:The catchment of `outlet` reaches")


def test_an_outlet_snaps_to_the_stream_and_bounds_the_area(ground):
    x, y = ground.place(32, 39)
    valid = ground.landscape(outlet={"x": x, "y": y, "snap_m": 60}).valid
    assert valid[:40].all()
    assert not valid[40:].any()


@pytest.mark.parametrize(("column", "message"), [(-20, "off the DEM"), (2, "Move it onto the stream")])
def test_a_misplaced_outlet_is_refused(ground, column, message):
    x, y = ground.place(column, 39)
    with pytest.raises(FloodbookError, match=message):
        ground.landscape(outlet={"x": x, "y": y}).prepare([])


def test_two_valleys_part_at_their_divide(ground):
    labels = split_watersheds(ground.landscape(np.hstack([ground.valley(), ground.valley(columns=51)[:, 1:] + 15])), 2)
    assert (labels[:, :59] == 1).all()
    assert (labels[:, 62:] == 2).all()


@pytest.mark.parametrize("count", [1, 3, 6])
def test_water_crosses_between_watersheds_only_at_their_mouths(ground, hills, count):
    hills[:8, :8] = np.nan
    landscape = ground.landscape(hills)
    labels, flow = split_watersheds(landscape, count), landscape.flow
    sizes = np.bincount(labels.ravel())
    assert (len(sizes), sizes[0]) == (count + 1, 64)
    assert (np.diff(sizes[1:]) <= 0).all()
    assert sizes[-1] > sizes[1] / 5
    cells = np.flatnonzero(flow.directions < OUTLET)
    assert np.sum(labels.flat[cells] != labels.flat[cells + flow.steps[flow.directions.flat[cells]]]) <= count
