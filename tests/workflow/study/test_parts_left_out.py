"""What a study goes without, where a recipe asks for more than its inputs allow."""

import pytest

from floodbook.messages import collected
from floodbook.workflow import planned_checks
from floodbook.workflow.study.loading import load_study


@pytest.mark.parametrize("recipe", ["ontario", "canada", "brisbane", "nigeria", "vietnam"])
def test_a_papers_recipe_takes_a_table(recipe, tmp_path):
    (tmp_path / "samples.csv").write_text("flood,slope\n1,0.5\n0,4.5\n1,1.5\n0,9.5\n")
    (tmp_path / "study.yml").write_text("table: samples.csv")
    with collected():
        study = load_study(tmp_path, recipe)
    assert study.experiments is None and study.transfer is None


@pytest.mark.parametrize(("model", "compared"), [("ahp", False), ("logistic", True)])
def test_dry_designs_are_compared_only_if_a_model_learns(model, compared):
    study = load_study("demo", "standard", {"models": [model], "evaluation.checks": ["dry_designs"]})
    assert ("dry_designs" in planned_checks(study)) == compared
