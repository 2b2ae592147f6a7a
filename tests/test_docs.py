"""The manual's commands, settings and links are those of the product."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import floodbook as fb
from floodbook.places import STUDIES
from floodbook.workflow.cli.commands import app
from floodbook.workflow.study import Study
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
    (tmp_path / "factors").mkdir()
    shutil.copy(fb.demo_file("land_cover.tif"), tmp_path / "factors/zones.tif")
    (tmp_path / "judgements.csv").write_text(next(block for _, block in BLOCKS if block.startswith(",HAND,")), "utf-8")
    (tmp_path / "study.yml").write_text(text if re.search("^dem:", text, re.M) else f"dem: dem.tif\n{text}", "utf-8")
    assert "elevation" in helper_factors(load_study(tmp_path))


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_a_pages_scripts_run_in_turn_and_write_a_map(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)), {})
    assert (tmp_path / "map.tif").stat().st_size > 10_000


def test_the_generated_pages_are_current():
    for page, write in runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"].items():
        assert (ROOT / "docs" / page).read_text("utf-8") == write(), "Run: python docs/generate.py"


def test_every_setting_and_public_name_is_listed_and_explained():
    settings, names = ((ROOT / "docs" / page).read_text("utf-8") for page in ("study-file.md", "reference.md"))
    assert all(f"| `{name}` |" in settings for name in [*Study.model_fields, "sha256", "snap_m", "above"])
    assert all(f"# {name}\n" in names for name in fb.__all__)
    assert not [line for line in (settings + names).splitlines() if line.endswith("|  |")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_named_files_exist(page):
    text = page.read_text("utf-8")
    linked = [page.parent / path for path in re.findall(r'(?:\]\(|src=")(?!http|#)([^)#"]+)', text)]
    named = [ROOT / path for path in re.findall(r"\b((?:tests|notebooks|lib)/[\w/]+\.(?:py|ipynb))", text)]
    assert [path for path in linked + named if not path.exists()] == []
