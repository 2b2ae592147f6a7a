import numpy as np
import pytest
from scipy import ndimage

from floodbook.io.inventory import Record
from floodbook.messages import FloodbookError, FloodbookWarning
from floodbook.sampling.samples import ENOUGH_FLOODS, FEWEST, draw, draw_cells


def test_draws_are_even_and_come_from_the_mask():
    random = np.random.default_rng(0)
    mask = np.tri(12, 9, -2, bool)
    np.testing.assert_array_equal(draw(mask, 999, random), np.flatnonzero(mask))
    assert draw(mask & False, 5, random).size == 0
    counts = np.bincount(np.concatenate([draw(mask, 27, random) for _ in range(400)]), minlength=mask.size)
    assert not counts[~mask.ravel()].any()
    np.testing.assert_allclose(counts[mask.ravel()], 400 * 27 / mask.sum(), rtol=0.2)


@pytest.mark.parametrize("floods", [300_000, 10_000, 500, 999_000])
def test_cells_have_the_natural_prevalence_and_enough_of_the_rarer_class(floods):
    labels = (np.arange(10**6) < floods).astype(np.int8).reshape(1000, 1000)
    drawn = labels.ravel()[draw_cells(Record(labels, "extent"), 2000, np.random.default_rng(0), "")]
    assert drawn.mean() == pytest.approx(floods / 10**6, 0.01)
    assert np.bincount(drawn).min() >= ENOUGH_FLOODS


def test_too_few_floods_are_over_sampled_with_a_note_or_refused():
    labels = (np.arange(10**6) < FEWEST).astype(np.int8).reshape(1000, 1000)
    with pytest.warns(FloodbookWarning, match="over-sampled"):
        assert labels.ravel()[draw_cells(Record(labels, "extent"), 2000, np.random.default_rng(0), "")].sum() == FEWEST
    labels[0, 0] = 0
    with pytest.raises(FloodbookError, match="The record has 9 flooded"):
        draw_cells(Record(labels, "extent"), 2000, np.random.default_rng(0), "The record")


def test_buffered_dry_points_keep_their_distance_in_metres(make_area, valley):
    area = make_area(*valley, crs="EPSG:2272", sampling={"dry": "buffered", "buffer_m": 60})
    dry = area.samples.points.query("flooded == 0")
    gaps = ndimage.distance_transform_edt(valley[0] == 0)[area.grid.cells(dry.x, dry.y)] * 3.048
    assert len(dry) == 100
    assert 60 <= gaps.min() < 65
    with pytest.raises(FloodbookError, match=r"Lower sampling\.buffer_m"):
        make_area(*valley, sampling={"dry": "buffered", "buffer_m": 5000})


def test_matched_dry_points_lie_as_near_the_river_as_the_floods(make_area, valley):
    labels = valley[0] * (np.indices(valley[0].shape)[0] < 30)
    means = {}
    for design in ("random", "matched"):
        points = make_area(labels, valley[1], sampling={"dry": design}).trial.tables["points"]
        assert points.flooded.value_counts().tolist() == [100, 100]
        assert not points.duplicated(["x", "y"]).any()
        means[design] = points.groupby("flooded").distance_to_river.mean()
    assert means["matched"][0] == pytest.approx(means["matched"][1], abs=5)
    assert means["random"][0] > 5 * means["random"][1]
