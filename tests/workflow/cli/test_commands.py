import subprocess
import sys

import pytest

import floodbook
from floodbook.places import SHIPPED
from floodbook.workflow.cli import main


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process, and return what it printed and how it ended."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["floodbook", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return capsys.readouterr().out, ended.value.code

    return call


def test_help_lists_the_commands_and_imports_none_of_their_work():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "floodbook", "--help"], capture_output=True)
    assert {b"run", b"new", b"check", b"apply", b"lab", b"fetch"} <= set(done.stdout.split())
    assert not {b"numpy", b"pydantic", b"rich"} & set(done.stderr.split())


def test_the_version_is_the_one_to_cite(command):
    assert command("--version") == (f"floodbook {floodbook.__version__}\n", 0)
    assert f"version: {floodbook.__version__}\n" in (SHIPPED / "CITATION.cff").read_text()


def test_check_lists_every_problem_at_once(command, tmp_path):
    assert command("new", tmp_path / "valley")[1] == 0
    _, problems = command("check", tmp_path / "valley", "--set", "factors=[slop]", "--set", "models=[annn]")
    assert all(word in problems for word in ("dem.tif", "floods.gpkg", "'slope'", "'ann'"))


def test_a_cache_that_cannot_be_written_ends_without_a_traceback(command, tmp_path, monkeypatch):
    (tmp_path / "taken").touch()
    monkeypatch.setenv("FLOODBOOK_CACHE", str(tmp_path / "taken"))
    assert "taken" in command("check", "demo")[1]


def test_check_passes_the_demo(command):
    printed, code = command("check", "demo")
    assert code == 0 and "land_cover" in printed and "No problems" in printed


def test_a_misspelt_override_offers_the_nearest(command, tmp_path):
    assert "Did you mean 'points'" in command("run", "demo", "--runs", tmp_path, "--set", "sampling.point=5")[1]
    assert not list(tmp_path.iterdir())


def test_a_misspelt_key_hides_no_other_problem(command, tmp_path):
    (tmp_path / "study.yml").write_text("dem: dem.tif\nriver: r.shp\nrouting: d9\nmodels: [annn]")
    assert "Did you mean 'rivers'" in (problems := command("check", tmp_path)[1])
    assert "dem.tif" in problems and "'ann'" in problems


def test_nor_one_of_a_dotted_key_or_an_override(command, tmp_path):
    (tmp_path / "study.yml").write_text("dem.path: dem.tif\nriver: r.shp\nlayers.ndvi: ndvi.tif\nmodels.annn: {}")
    problems = command("check", tmp_path, "--set", "roads=roads.shp")[1]
    assert all(word in problems for word in ("'rivers'", "dem.tif", "ndvi.tif", "'ann'", "roads.shp"))
