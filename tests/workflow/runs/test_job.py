from pathlib import PureWindowsPath

from hypothesis import example, given
from hypothesis import strategies as st

from floodbook.workflow.runs.job import Job, folder_name


@given(st.text(min_size=1, max_size=120))
@example("..")
@example("../../x")
@example("NUL.txt")
@example("河" * 120)
def test_any_name_makes_one_plain_folder(name):
    safe = folder_name(name)
    assert PureWindowsPath(safe).parts == (safe,) and not PureWindowsPath(safe).is_reserved()
    assert safe.strip(". ") == safe and 0 < len(safe.encode()) < 255


def test_different_names_keep_different_folders():
    names = ["a/b", "a\\b", "a_b", "a:b", "a_b.", ".", "..", "é" * 100, "é" * 101]
    assert len(set(map(folder_name, names))) == len(names)
    assert folder_name("Río {1}") == "Río {1}"


def test_a_recipe_has_its_own_folder(valley):
    assert Job.load(valley.file, valley.runs, "ontario").folder == valley.runs / "valley-ontario"
