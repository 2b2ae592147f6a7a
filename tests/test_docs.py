"""The manual's commands, settings and links are those of the product."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from floodbook.places import STUDIES
from floodbook.workflow.cli.commands import app
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.plan import helper_factors

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("data/**/README.md"))]
BLOCKS = [found for page in PAGES for found in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.S)]
COMMANDS = [
    shlex.split(found[1], comments=True)
    for _, block in BLOCKS
    for found in re.finditer(r"^(?:floodbook|python start\.py) (?!test)(.*)", block, re.M)
]
SETTINGS = [
    part
    for kind, block in BLOCKS
    if kind == "yaml"
    for part in re.split(r"^(?=inventory: \S)", block, flags=re.M)
    if part
]


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_command_is_understood(words):
    given = typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:]).params
    studies = [name for name in (*(given.get("studies") or ()), given.get("study")) if name and name != "my-valley"]
    for name in studies:
        assert (STUDIES / name).is_dir()
        assert load_study(name, given.get("recipe"), list(given.get("overrides") or ())).name == name
    assert any(given.values())


@pytest.mark.parametrize("text", SETTINGS, ids=lambda text: text.split("\n")[0][:40])
def test_an_example_of_settings_loads(text, tmp_path):
    (tmp_path / "study.yml").write_text(text if re.search("^dem:", text, re.M) else f"dem: dem.tif\n{text}", "utf-8")
    assert "elevation" in helper_factors(load_study(tmp_path))


def test_the_example_of_a_users_own_model_runs(make_area, valley):
    (code,) = [block for kind, block in BLOCKS if kind == "python"]
    names = {"models": {}, "trial": make_area(*valley).trial}
    exec(code, names)
    assert names["trial"].summary(names["fits"]).spatial_auc["neighbours"] > 0.8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_named_files_exist(page):
    text = page.read_text("utf-8")
    linked = [page.parent / path for path in re.findall(r'(?:\]\(|src=")(?!http|#)([^)#"]+)', text)]
    named = [ROOT / path for path in re.findall(r"\b((?:tests|notebooks|lib)/[\w/]+\.(?:py|ipynb))", text)]
    assert [path for path in linked + named if not path.exists()] == []
