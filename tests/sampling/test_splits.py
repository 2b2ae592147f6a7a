from types import SimpleNamespace

import geopandas
import numpy as np
import pandas as pd
import pytest
from shapely import box

from floodbook.grid import Grid
from floodbook.io.inventory import read_inventory
from floodbook.io.vectors import read_mask
from floodbook.messages import FloodbookError, collected
from floodbook.sampling.splits import Split, draw_samples, is_extent, make_splits, near_holdout, split_sizes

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


def check_apart(points, cells, splits):
    for split in splits:
        training = points.iloc[split.training["points"]], cells.iloc[split.training["cells"]]
        for rows in split.tests.values():
            assert len(rows)
            assert not places(pd.concat(training)) & places(cells.iloc[rows])
        assert all(set(table.flooded) == {0, 1} for table in training)


@pytest.fixture(scope="module")
def plain(make_area, valley):
    return make_area(*valley)


def drawn(flood, **settings):
    with collected() as notes:
        points, cells = draw_samples(flood, **{"points": 200, "cells": 2000} | settings)
    return SimpleNamespace(
        grid=Grid.of(flood), points=points, cells=cells, splits=make_splits(points, cells), notes=notes
    )


def test_a_cell_is_on_one_side_in_both_tables(make_area, valley):
    area = make_area(*valley, sampling={"points": 1700, "test_share": 0.2647})
    points, cells = area.points, area.cells
    both = points.merge(cells, on=["x", "y"])
    assert len(both) > 100
    assert all(both[f"{column}_x"].equals(both[f"{column}_y"]) for column in ("flooded", "split", "fold"))
    assert points.groupby(["split", "flooded"]).size().tolist() == [225, 225, 625, 625]
    np.testing.assert_allclose(cells.groupby("split").flooded.mean(), valley[0].mean(), atol=0.005)
    for table in (points, cells):
        np.testing.assert_array_equal(table.flooded, valley[0][area.grid.cells(table.x, table.y)])
    check_apart(area.points, area.cells, area.splits)


def test_the_seed_settles_the_samples(make_area, valley):
    first, again, other = (make_area(*valley, seed=seed) for seed in (1, 1, 2))
    assert first.points.equals(again.points)
    assert first.cells.equals(again.cells)
    assert places(first.points) != places(other.points)


def test_water_nodata_and_unknown_cells_are_never_sampled(plain, valley, boxes, tmp_path):
    labels, dem = valley[0].astype(np.uint8), plain.factors.elevation.copy()
    labels[:10], dem[10:20] = 9, np.nan
    plain.grid.raster(labels).rio.to_raster(tmp_path / "flood.tif")
    with collected():
        flood = read_inventory(tmp_path / "flood.tif", dem, flooded=[1], dry=[0], water=boxes("lake", (20, 30, 0, 90)))
    area = drawn(flood, cells=9000)
    assert len(area.cells) == 50 * 90
    assert all(area.grid.cells(table.x, table.y)[0].min() == 30 for table in (area.points, area.cells))


def test_fewer_floods_than_asked_for(make_area, valley):
    labels = valley[0] * (np.indices(valley[0].shape)[0] % 10 == 0)
    area = make_area(labels, sampling={"points": 1700})
    assert area.points.flooded.value_counts().tolist() == [labels.sum()] * 2
    assert any(f"allows {labels.sum()} flooded" in note for note in area.notes)


def test_a_one_sided_random_split_is_refused(make_area, valley):
    with pytest.raises(FloodbookError, match="test_share"):
        make_area(*valley, sampling={"test_share": 0.99})


@pytest.mark.parametrize(("kind", "dry"), [("presence", 0), ("points", 70)])
def test_point_inventories(plain, valley, tmp_path, kind, dry):
    random = np.random.default_rng(0)
    cells = [random.choice(np.argwhere(valley[0] == label), count, False) for label, count in ((1, 40), (0, dry))]
    rows, columns = np.concatenate(cells).T
    table = pd.DataFrame({"x": WEST + 10.0 * columns + 5, "y": NORTH - 10.0 * rows - 5, "wet": [1] * 40 + [0] * dry})
    pd.concat([table, table[:5]]).to_csv(tmp_path / "points.csv", index=False)
    with collected():
        area = drawn(read_inventory(tmp_path / "points.csv", plain.grid, crs=UTM, field="wet"))
    assert (area.cells.attrs["record"], is_extent(area.cells)) == (kind, False)
    further = area.cells.split == "area"
    assert area.cells[~further].flooded.value_counts().to_dict() == {1: 40, 0: dry or 40}
    assert further.sum() > 1900 if kind == "presence" else not further.any()
    tested = np.concatenate([split.tests["spatial"] for split in area.splits[2:]])
    assert sorted(tested) == list(range(len(further))) and not area.cells.duplicated(["x", "y"]).any()
    assert not any(further.iloc[split.training["cells"]].any() for split in area.splits)
    for own in (area.points, area.cells):
        assert places(own[own.flooded == 1]) == places(table[:40])
        assert places(own[own.flooded == 0]) <= places(table[40:]) or kind == "presence"
    check_apart(area.points, area.cells, area.splits)


@pytest.fixture
def years(plain):
    def read(path):
        with collected():
            return read_inventory(path, plain.grid, event="year")

    return read


def test_overlapping_events_are_left_out_in_turn(years, boxes):
    floods = boxes("floods", (0, 40, 10, 30), (30, 55, 20, 40), (5, 15, 15, 25), year=[2000, 2012, 2015])
    area = drawn(years(floods))
    events = {split.name: area.cells.iloc[split.tests["event"]] for split in area.splits[7:]}
    assert list(events) == ["event 2000", "event 2012", "event 2015"]
    assert sum(map(len, events.values())) == len(area.cells)
    floods = events["event 2015"].query("flooded == 1")
    assert set(area.grid.cells(floods.x, floods.y)[0]) <= set(range(5, 15))
    assert all(table.flooded.mean() == pytest.approx(area.cells.flooded.mean(), abs=0.08) for table in events.values())
    check_apart(area.points, area.cells, area.splits)


def test_many_events_are_grouped_and_an_overwhelming_one_is_not_left_out(years, boxes):
    many = boxes("many", *[(row, row + 3, 10, 30) for row in range(0, 75, 5)], year=range(15))
    area = drawn(years(many))
    assert len(area.splits) == 17
    check_apart(area.points, area.cells, area.splits)
    lopsided = boxes("lopsided", (0, 80, 0, 50), (0, 3, 70, 75), year=[1, 2])
    area = drawn(years(lopsided), cells=9000)
    assert len(area.splits) == 7
    assert any("no leave-one-event-out" in note for note in area.notes)


def test_the_hold_out_area_trains_nothing_whatever_it_holds(plain, boxes):
    south, flipped = read_mask(boxes("south", (60, 80, 0, 90)), plain.grid), plain.flood.copy()
    flipped[60:] = 1 - flipped[60:]
    area, other = (drawn(flood, holdout=south) for flood in (plain.flood, flipped))
    cells = area.cells
    assert ((area.grid.cells(cells.x, cells.y)[0] >= 60) == (cells.split == "holdout")).all()
    assert area.grid.cells(area.points.x, area.points.y)[0].max() < 60
    assert len(area.splits[0].tests["holdout"]) == 20 * 90
    assert area.points.equals(other.points)
    for design, table in {"points": area.points, "cells": cells}.items():
        clear = table.y - cells.query("split == 'holdout'").y.max() >= cells.attrs["buffer_m"]
        np.testing.assert_array_equal(area.splits[0].training[design], np.flatnonzero(clear))
        assert clear[table.split == "train"].all()
    assert area.cells.attrs["buffer_m"] > 10
    assert cells.query("fold > 0").equals(other.cells.query("fold > 0"))
    assert all((cells.fold.iloc[split.training["cells"]] > 0).all() for split in area.splits)
    check_apart(area.points, area.cells, area.splits)


def test_an_independent_inventory_trains_nothing_under_any_dry_design(plain, boxes, tmp_path):
    from floodbook.workflow.steps.samples import dry_designs
    from floodbook.workflow.study import Study

    with collected():
        area = drawn(plain.flood, independent=read_inventory(boxes("later", (0, 80, 30, 50)), plain.grid))
    independent = area.cells.iloc[area.splits[0].tests["independent"]]
    np.testing.assert_array_equal(independent.flooded, independent.x.between(WEST + 300, WEST + 500))
    assert area.points.equals(drawn(plain.flood).points)
    assert places(area.points.iloc[area.splits[0].training["points"]]) == places(area.points) - places(independent)
    plain.flood.drop_attrs(deep=False).rio.to_raster(tmp_path / "flood.tif")
    study = Study(dem="dem.tif", inventory=tmp_path / "flood.tif", sampling={"points": 200, "buffer_m": 50})
    designs = dry_designs(study, plain.factors, area.cells, area.splits)
    assert list(designs) == ["random", "buffered", "matched"]
    for points, splits in ((area.points, area.splits), *designs.values()):
        check_apart(points, area.cells, splits)
        for split, original in zip(splits, area.splits, strict=True):
            np.testing.assert_equal(split.tests, original.tests)


def test_sizes_count_each_splits_rows():
    cells = pd.DataFrame({"flooded": [1, 0, 1, 1, 0], "hand": 0.0, "slope": 0.0})
    split = Split("one", {"points": np.arange(3), "cells": np.arange(2)}, {"random": np.arange(2, 5)})
    assert split_sizes([split], cells).to_numpy().tolist() == [["one", "random", 3, 2, 3, 2]]
    assert split_sizes([Split("all", split.training, {})], cells).test_cells.tolist() == [0]
    assert split.without(["hand"]).factors_in(cells) == ["slope"]


@pytest.mark.parametrize(("buffer", "left_out", "noted"), [(0, 0, False), (20.5, 20, False), (500, 59, True)])
def test_the_hold_outs_buffer_leaves_two_fifths_to_train(buffer, left_out, noted):
    line = np.column_stack([np.arange(1.0, 101), np.zeros(100)])
    with collected() as notes:
        near = near_holdout(line, [np.ones(100, bool)], np.zeros((1, 2)), buffer)
    assert near.tolist() == [True] * left_out + [False] * (100 - left_out)
    assert bool(notes) == noted
