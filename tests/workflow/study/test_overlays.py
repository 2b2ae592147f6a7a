import pytest

from floodbook.messages import FloodbookError
from floodbook.workflow.editor import keep_judgements
from floodbook.workflow.runs.job import Job
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.models import build_models
from floodbook.workflow.study.overlays import parameters_of
from floodbook.workflow.study.plan import choose_factors, needed_factors

RATED = "ratings: {Drainage density: {breaks: [1, 2], ranks: [1, 3, 5]}}\n"


@pytest.fixture
def load(tmp_path):
    (tmp_path / "ahp.csv").write_text(",Height above main river,LULC\nHeight above main river,1,3\nLULC,,1\n")

    def write(text):
        (tmp_path / "study.yml").write_text(f"dem: dem.tif\nlayers: {{land_use: cover.tif, zone: zone.tif}}\n{text}")
        return load_study(tmp_path)

    return write


@pytest.mark.filterwarnings("ignore:The recipe")
def test_judged_and_rated_factors_are_made_and_spared_and_a_lone_ahp_needs_no_others(load):
    named = ["river_height", "land_use", "river_density"]
    assert choose_factors(load(RATED + "models: {ahp: {matrix: ahp.csv}}")) == named
    study = load(RATED + "models.ahp: {weights: {Height above main river: 3, LULC: 1}}")
    assert {*named, "slope"} <= set(choose_factors(study)) and set(named) <= set(study.screening.vif_keep)


def test_the_file_is_a_source_whose_judgements_stay_with_the_settings(load, tmp_path):
    study = load("models: {ahp: {matrix: {path: ahp.csv, encoding: cp1252}}}")
    assert study.sources()["models.ahp.matrix"].path == str(tmp_path / "ahp.csv")
    (tmp_path / "ahp.csv").unlink()
    stored = Study.model_validate(study.model_dump(mode="json"))
    assert build_models(stored)["ahp"].matrix == [[1, 3], [1 / 3, 1]]
    with pytest.raises(FloodbookError, match=r"ahp\.matrix: .*ahp\.csv"):
        load_study(tmp_path)


def test_the_editor_replaces_a_file(load, tmp_path):
    load("models: {ahp: {matrix: ahp.csv}}")
    keep_judgements(Job.load(tmp_path), {"hand": {"slope": 2}})
    assert build_models(load_study(tmp_path))["ahp"].own_factors == ("hand", "slope")


def test_ratings_reach_the_models_that_take_them_and_settle_a_layers_kind(load):
    study = load("ratings: {zone: as_is, LULC: {ranks: {11: 5}}}\nmodels: [entropy, ebf_svm_rbf, logistic]")
    ratings = {"ratings": {"zone": {"ranks": "as_is"}, "land_use": {"ranks": {"11": 5}}}}
    assert parameters_of(study) == {"entropy": ratings, "ebf_svm_rbf": ratings, "logistic": {}}
    assert build_models(study, ["ebf_svm_rbf"])["ebf_svm_rbf"].ratings == ratings["ratings"]
    assert study.layers["zone"].kind == "class"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ratings: {slpoe: {breaks: [1]}}", "'slpoe' .* Did you mean 'slope'"),
        ("ratings: {slope: {breaks: [1, 2], ranks: [1, 2]}}", "ratings.slope: 2 breaks make 3 classes"),
        ("ratings: {slope: {breaks: [1], ranks: [high, low]}}", "ratings.slope.ranks: should be a valid number"),
        ("ratings: {soil: {ranks: {1: 1}}}", "Give its file under `soil`"),
        (RATED + "factors: [slope]", "not listed under `factors`"),
        ("models.ahp: {weights: {slope: 1, Slope: 2}}", "both stand for slope"),
        ("models.ahp: {matrix: {path: ahp.csv, sheet: 1}}", "'sheet' is not a setting"),
        ("models.ahp: {matrix: ahp.csv, weights: {slope: 1}}", "only one of them"),
    ],
)
def test_refusals(load, text, words):
    with pytest.raises(FloodbookError, match=words):
        needed_factors(load(text))
