import pytest

from floodbook.places import SHIPPED
from floodbook.workflow.study.loading import RECIPES, load_study
from floodbook.workflow.study.models import MODELS
from floodbook.workflow.study.papers import changed_settings, paper_of

PUBLISHED = sorted({file.stem for file in RECIPES.glob("*.yml")} - {"standard", "quick"})


@pytest.fixture
def load(tmp_path):
    (tmp_path / "study.yml").write_text("dem: dem.tif\ninventory: f.tif\nlayers: {ndvi: ndvi.tif}\nseed: 3\n")
    return lambda recipe, overrides=None: load_study(tmp_path, recipe, overrides)


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_a_published_recipe_has_its_paper_in_the_manual(recipe, load):
    paper, page = paper_of(recipe.upper()), (SHIPPED / "docs/recipes.md").read_text("utf-8")
    assert paper.reference.startswith(paper.cite.split()[0]) and paper.cite[-6:] in paper.reference
    assert paper.reference in page and all(departure.here in page for departure in paper.departures)
    assert changed_settings(load(recipe)) == []


@pytest.mark.parametrize("recipe", ["standard", "quick", "my/ontario.yml"])
def test_other_recipes_claim_no_paper(recipe):
    assert paper_of(recipe) is None


def test_a_studys_own_changes_are_named(load):
    study = load("ontario", {"models.ann.members": 5, "sampling.folds": 3, "transfer": None, "factors": ["hand"]})
    assert changed_settings(study) == ["factors", "sampling.folds", "models.ann.members", "transfer"]


@pytest.mark.parametrize(
    ("recipe", "training", "testing"), [("brisbane", 212, 106), ("nigeria", 1071, 459), ("vietnam", 1250, 450)]
)
def test_the_points_are_the_papers(recipe, training, testing, load):
    sampling = load(recipe).sampling
    assert (sampling.points, round(sampling.points * sampling.test_share)) == (training + testing, testing)


def test_factors_and_sizes_are_the_papers(load):
    assert "river_density" not in load("canada").default_factors
    assert load("vietnam").experiments.sizes == [30, 60, 90, 200, 400, 600, 800, 1000, 1250]


def test_a_paper_that_a_model_cites_too_is_listed_once():
    assert MODELS["ebf"].reference == paper_of("brisbane").reference
