import numpy as np
import pytest
from scipy import ndimage

import floodbook as fb
from floodbook.messages import FloodbookError, FloodbookWarning, collected
from floodbook.sampling.samples import find_leak

RANDOM = np.random.default_rng(0)
ROWS, COLUMNS = np.indices((150, 160))
HEIGHT = np.abs(COLUMNS - 80 - 20 * np.sin(ROWS / 15)) / 4 + RANDOM.normal(0, 0.02, ROWS.shape)
FLOOD, NOISE = HEIGHT < 3, RANDOM.normal(size=ROWS.shape)
LEAKS = {
    "mask": FLOOD * 1.0,
    "shifted mask": np.roll(FLOOD, 1, axis=1) * 1.0,
    "blurred mask": ndimage.uniform_filter(FLOOD * 1.0, 3),
    "depth": np.maximum(3 - HEIGHT, 0),
    "depth with nodata": np.where(FLOOD, 3 - HEIGHT, np.nan),
    "distance to the flood": ndimage.distance_transform_edt(~FLOOD),
    "radar during the flood": NOISE - 12 * FLOOD,
    "noise with gaps": np.where(FLOOD, np.nan, NOISE),
}
SOUND = {
    "height, which separates perfectly": HEIGHT,
    "height in whole metres": np.floor(HEIGHT),
    "its logarithm": np.log(HEIGHT + 0.1),
    "a wider floodplain": (HEIGHT < 4.5) * 1.0,
    "noise with gaps on the river": np.where(HEIGHT < 1, np.nan, NOISE),
    "a constant": np.ones(ROWS.shape),
}


@pytest.mark.parametrize("name", [*LEAKS, *SOUND])
def test_copies_of_the_flood_are_told_from_good_factors(name):
    assert bool(find_leak((LEAKS | SOUND)[name].ravel(), FLOOD.ravel())) == (name in LEAKS)


def test_classes():
    cover = RANDOM.integers(1, 6, ROWS.shape) * 1.0
    assert find_leak(np.where(FLOOD, 7 + cover % 2, cover).ravel(), FLOOD.ravel(), factor_kind="class")
    assert not find_leak(np.where(HEIGHT < 5, 7, cover).ravel(), FLOOD.ravel(), factor_kind="class")


@pytest.mark.parametrize("kind", ["points", "presence"])
def test_points_drawn_from_the_layer(kind):
    others = np.flatnonzero(~FLOOD | (kind == "presence"))
    cells = np.r_[RANDOM.choice(np.flatnonzero(FLOOD), 200), RANDOM.choice(others, 200)]
    assert find_leak(LEAKS["depth"].flat[cells], np.arange(400) < 200, kind)
    assert not find_leak(HEIGHT.flat[cells], np.arange(400) < 200, kind)


@pytest.mark.parametrize("name", [*LEAKS, *SOUND])
def test_sample_refuses_a_leak_unless_the_user_insists(make_area, name):
    area = make_area(FLOOD * 1, {"extra": (LEAKS | SOUND)[name]})
    if name in LEAKS:
        with pytest.raises(FloodbookError, match=r"factor extra .* leak.*allow_leak=\['extra'\]"):
            fb.sample(area.factors, area.flood)
    with collected() as notes:
        fb.sample(area.factors, area.flood, allow_leak=["extra"])
    assert any("kept by `allow_leak`" in note for note in notes) == (name in LEAKS)


def test_what_the_dem_gives_is_no_leak_even_on_a_dead_flat_floodplain(make_area):
    area = make_area(FLOOD * 1, {"slope": np.maximum(HEIGHT - 3, 0)})
    assert len(fb.sample(area.factors, area.flood)) == 1700


@pytest.mark.parametrize("name", ["depth", "noise with gaps"])
def test_a_study_is_refused_unless_the_user_insists(make_area, name):
    from floodbook.workflow.steps.samples import refuse_leaks
    from floodbook.workflow.study import Study

    cells = make_area(FLOOD * 1, {"extra": LEAKS[name]}).cells
    with pytest.raises(FloodbookError, match=r"layers.extra: .*extra.tif.* leak.*allow_leak"):
        refuse_leaks(cells, Study(dem="dem.tif", layers={"extra": "extra.tif"}))
    with pytest.warns(FloodbookWarning, match="kept by `allow_leak`"):
        refuse_leaks(cells, Study(dem="dem.tif", layers={"extra": {"path": "extra.tif", "allow_leak": True}}))
