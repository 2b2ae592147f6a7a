import geopandas
import numpy as np
import pandas as pd
import pytest
from shapely import box

from floodbook.messages import FloodbookError
from floodbook.workflow.steps.samples import dry_design_trials

WEST, NORTH, UTM = 500_000, 5_000_000, "EPSG:32632"


@pytest.fixture
def boxes(tmp_path):
    """Write rectangles, each given as its first and past-the-last row and column."""

    def write(name, *spans, **columns):
        shapes = [
            box(WEST + 10 * left, NORTH - 10 * top, WEST + 10 * right, NORTH - 10 * end)
            for top, end, left, right in spans
        ]
        geopandas.GeoDataFrame(columns, geometry=shapes, crs=UTM).to_file(tmp_path / f"{name}.gpkg")
        return tmp_path / f"{name}.gpkg"

    return write


def places(table):
    return set(zip(table.x, table.y, strict=True))


def check_apart(trial):
    for split in trial.splits:
        trained = set().union(*(places(trial.tables[design].iloc[rows]) for design, rows in split.training.items()))
        for rows in split.tests.values():
            assert len(rows)
            assert not trained & places(trial.tables["cells"].iloc[rows])
        assert all(set(trial.rows(design, rows)[1]) == {0, 1} for design, rows in split.training.items())


def test_a_cell_is_on_one_side_in_both_tables(make_area, valley):
    area = make_area(*valley, sampling={"points": 1700, "test_share": 0.2647})
    points, cells = area.samples.points, area.samples.cells
    both = points.merge(cells, on=["x", "y"])
    assert len(both) > 100
    assert all(both[f"{column}_x"].equals(both[f"{column}_y"]) for column in ("flooded", "split", "fold"))
    assert points.groupby(["split", "flooded"]).size().tolist() == [225, 225, 625, 625]
    np.testing.assert_allclose(cells.groupby("split").flooded.mean(), valley[0].mean(), atol=0.005)
    for table in (points, cells):
        np.testing.assert_array_equal(table.flooded, valley[0][area.grid.cells(table.x, table.y)])
    check_apart(area.trial)


def test_the_seed_settles_the_samples(make_area, valley):
    first, again, other = (make_area(*valley, seed=seed).samples for seed in (1, 1, 2))
    assert first.points.equals(again.points)
    assert first.cells.equals(again.cells)
    assert places(first.points) != places(other.points)


def test_water_nodata_and_unknown_cells_are_never_sampled(make_area, valley, boxes):
    labels, elevation = valley[0].copy(), valley[1]["elevation"].copy()
    labels[:10], elevation[10:20] = -1, np.nan
    area = make_area(labels, {"elevation": elevation}, water=boxes("lake", (20, 30, 0, 90)), sampling={"cells": 9000})
    assert len(area.samples.cells) == 50 * 90
    assert all(area.grid.cells(table.x, table.y)[0].min() == 30 for table in area.trial.tables.values())


def test_fewer_floods_than_asked_for(make_area, valley):
    labels = valley[0] * (np.indices(valley[0].shape)[0] % 10 == 0)
    area = make_area(labels, sampling={"points": 1700})
    assert area.samples.points.flooded.value_counts().tolist() == [labels.sum()] * 2
    assert any(f"allows {labels.sum()} flooded" in note for note in area.notes)


def test_a_one_sided_random_split_is_refused(make_area, valley):
    with pytest.raises(FloodbookError, match="test_share"):
        make_area(*valley, sampling={"test_share": 0.99})


@pytest.mark.parametrize(("kind", "dry"), [("presence", 0), ("points", 70)])
def test_point_inventories(make_area, valley, tmp_path, kind, dry):
    random = np.random.default_rng(0)
    cells = [random.choice(np.argwhere(valley[0] == label), count, False) for label, count in ((1, 40), (0, dry))]
    rows, columns = np.concatenate(cells).T
    table = pd.DataFrame({"x": WEST + 10.0 * columns + 5, "y": NORTH - 10.0 * rows - 5, "wet": [1] * 40 + [0] * dry})
    pd.concat([table, table[:5]]).to_csv(tmp_path / "points.csv", index=False)
    area = make_area(*valley, inventory={"path": tmp_path / "points.csv", "crs": UTM, "field": "wet"})
    assert (area.samples.kind, area.trial.context.extent) == (kind, False)
    assert area.samples.cells.flooded.value_counts().to_dict() == {1: 40, 0: dry or 40}
    for own in area.trial.tables.values():
        assert places(own[own.flooded == 1]) == places(table[:40])
        assert places(own[own.flooded == 0]) <= places(table[40:]) or kind == "presence"
    check_apart(area.trial)


def test_overlapping_events_are_left_out_in_turn(make_area, valley, boxes):
    floods = boxes("floods", (0, 40, 10, 30), (30, 55, 20, 40), (5, 15, 15, 25), year=[2000, 2012, 2015])
    area = make_area(*valley, inventory={"path": floods, "event": "year"})
    events = {split.name: area.samples.cells.iloc[split.tests["event"]] for split in area.trial.splits[6:]}
    assert list(events) == ["event 2000", "event 2012", "event 2015"]
    assert sum(map(len, events.values())) == len(area.samples.cells)
    floods = events["event 2015"].query("flooded == 1")
    assert set(area.grid.cells(floods.x, floods.y)[0]) <= set(range(5, 15))
    assert all(
        table.flooded.mean() == pytest.approx(area.samples.cells.flooded.mean(), abs=0.08) for table in events.values()
    )
    check_apart(area.trial)


def test_many_events_are_grouped_and_an_overwhelming_one_is_not_left_out(make_area, valley, boxes):
    many = boxes("many", *[(row, row + 3, 10, 30) for row in range(0, 75, 5)], year=range(15))
    area = make_area(*valley, inventory={"path": many, "event": "year"})
    assert len(area.trial.splits) == 16
    check_apart(area.trial)
    lopsided = boxes("lopsided", (0, 80, 0, 50), (0, 3, 70, 75), year=[1, 2])
    area = make_area(*valley, inventory={"path": lopsided, "event": "year"}, sampling={"cells": 9000})
    assert len(area.trial.splits) == 6
    assert any("no leave-one-event-out" in note for note in area.notes)


def test_the_hold_out_area_trains_nothing_whatever_it_holds(make_area, valley, boxes):
    evaluation, flipped = {"holdout": boxes("south", (60, 80, 0, 90))}, valley[0].copy()
    flipped[60:] = 1 - flipped[60:]
    area, other = (make_area(labels, valley[1], evaluation=evaluation) for labels in (valley[0], flipped))
    cells = area.samples.cells
    assert ((area.grid.cells(cells.x, cells.y)[0] >= 60) == (cells.split == "holdout")).all()
    assert area.grid.cells(area.samples.points.x, area.samples.points.y)[0].max() < 60
    assert len(area.trial.final.tests["holdout"]) == 20 * 90
    assert area.samples.points.equals(other.samples.points)
    for table in (area.samples.points, cells):
        assert (
            table.query("split == 'train'").y.min() - cells.query("split == 'holdout'").y.max() >= area.samples.buffer_m
        )
    assert area.samples.buffer_m > 10
    assert cells.query("fold > 0").equals(other.samples.cells.query("fold > 0"))
    assert all((cells.fold.iloc[split.training["cells"]] > 0).all() for split in area.trial.splits)
    check_apart(area.trial)


def test_an_independent_inventory_trains_nothing_under_any_dry_design(make_area, valley, boxes):
    area = make_area(*valley, evaluation={"inventory": boxes("later", (0, 80, 30, 50))}, sampling={"buffer_m": 50})
    independent = area.samples.cells.iloc[area.trial.final.tests["independent"]]
    np.testing.assert_array_equal(independent.flooded, independent.x.between(WEST + 300, WEST + 500))
    assert area.samples.points.equals(make_area(*valley).samples.points)
    designs = dry_design_trials(area.study, area.stack, area.trial)
    assert list(designs) == ["random", "buffered", "matched"]
    for trial in (area.trial, *designs.values()):
        check_apart(trial)
        for split, original in zip(trial.splits, area.trial.splits, strict=True):
            np.testing.assert_equal(split.tests, original.tests)
