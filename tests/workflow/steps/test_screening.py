import numpy as np
import pytest

from floodbook.messages import FloodbookError, collected
from floodbook.screening.selection import FactorScreen
from floodbook.workflow.steps.samples import note_screening, screen_settings, screen_splits, screening_facts
from floodbook.workflow.study import Study


@pytest.fixture(scope="module")
def area(make_area, valley):
    return make_area(*valley)


def test_a_split_is_screened_on_its_own_training_points_alone(area):
    for split in area.splits[1:3]:
        unseen = ~np.isin(np.arange(len(area.points)), split.training["points"])
        flipped = area.points.assign(flooded=area.points["flooded"] ^ unseen, hand=area.points["hand"].mask(unseen, 0))
        first, second = (
            screen_splits(FactorScreen(), points, [split])[split.name] for points in (area.points, flipped)
        )
        assert unseen.any() and first.table_.equals(second.table_)


def test_only_the_mapped_split_gets_all_of_vsurfs_trees(area):
    screens = screen_splits(FactorScreen(vsurf="thresholding"), area.points, area.splits[:2])
    assert [screen.vsurf_.light for screen in screens.values()] == [False, True]


def test_a_misspelt_factor_to_keep_is_refused(area):
    study = Study(dem="dem.tif", screening={"keep": ["slop"]})
    with pytest.raises(FloodbookError, match="Did you mean 'slope'"):
        screen_settings(study, area.points)


def test_the_facts_and_notes_say_what_ran(area):
    y, X = area.points["flooded"], area.points[["hand", "slope"]]
    X = X.assign(copy=X["hand"], twin=X["slope"])
    tables = {"random": X, "fold 1": X.assign(copy=np.sin(X["hand"]))}
    limits = {"gain_ratio": 0.0, "order": ["vif"], "keep": ["slope", "twin"]}
    screens = {split: FactorScreen(**limits).fit(table, y) for split, table in tables.items()}
    assert screening_facts(screens, 200) == {
        "kept": {"random": ["hand", "slope", "twin"], "fold 1": list(X)},
        "screening": {
            "limits": [("vif", 10), ("gain_ratio", 0)],
            "dropped": {"copy": "VIF ∞ before screening is over 10"},
            "over_limit": dict.fromkeys(["slope", "twin"], "VIF ∞ after screening is over 10"),
            "protected": ["slope", "twin"],
            "unsteady": ["copy"],
            "points": 200,
        },
    }
    with collected() as notes:
        note_screening(screens["random"])
    assert "dropped copy (VIF" in notes[0] and "care: slope (VIF" in notes[1]
