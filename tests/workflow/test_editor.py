import numpy as np
import pytest

from floodbook.messages import FloodbookError
from floodbook.models.ahp import AHP, describe_judgements
from floodbook.workflow.editor import Editor, keep_judgements
from floodbook.workflow.runs.job import Job
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.models import build_model

PAIRS = {"hand": {"slope": "1/3"}}


def test_it_opens_on_the_models_own_weights_even_between_steps_of_the_scale(make_area, valley):
    area = make_area(*valley)
    given = {"slope": 20, "hand": 50, "distance_to_river": 10}
    editor = Editor(AHP(weights=given).fit(area.background), area.factors, keep=str)
    assert editor.comparisons == {"slope": {"hand": 0.4, "distance_to_river": 2}, "hand": {"distance_to_river": 5}}
    np.testing.assert_allclose(AHP(editor.comparisons).fit(area.background).weights_, [0.25, 0.625, 0.125])


def test_untouched_pairs_are_not_passed_off_as_the_users(make_area, valley):
    area = make_area(*valley)
    editor = Editor(AHP({"hand": {"slope": 3, "distance_to_river": 2}}).fit(area.background), area.factors, keep=str)
    editor.menus["hand", "slope"].value = 4
    assert editor.comparisons == {"hand": {"slope": 4, "distance_to_river": 2}}
    editor.menus["slope", "distance_to_river"].value = "1/2"
    assert editor.comparisons["slope"] == {"distance_to_river": "1/2"}

    editor = Editor(AHP().fit(area.background[["hand", "slope", "distance_to_river"]]), area.factors, keep=str)
    editor.menus["hand", "slope"].value = 2
    assert "defaults in 2 of 3 pairs" in describe_judgements(AHP(editor.comparisons).fit(area.background))[0]


def test_kept_judgements_replace_a_matrix_and_leave_the_rest(tmp_path):
    (tmp_path / "study.yml").write_text(
        "dem: dem.tif\nmodels:\n  ann: {members: 3}\n  ahp: {order: [hand, twi], matrix: [[1, 2], [0.5, 1]]}"
    )
    with pytest.raises(FloodbookError, match="override of models would replace"):
        keep_judgements(Job.load(tmp_path, overrides="models=[ahp]"), PAIRS)
    keep_judgements(Job.load(tmp_path), PAIRS)
    models = load_study(tmp_path).models
    assert models["ann"] == {"members": 3} and build_model("ahp", models["ahp"]).own_factors == ("hand", "slope")
