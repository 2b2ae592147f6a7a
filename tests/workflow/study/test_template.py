import re

import pytest

from floodbook.messages import FloodbookError
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.models import check_models
from floodbook.workflow.study.overlays import parameters_of
from floodbook.workflow.study.template import study_text, write_template


@pytest.mark.parametrize("name", ["valley", "2020", "no", "río {a} #1"])
def test_the_template_loads_under_its_folders_name(tmp_path, name):
    assert load_study(write_template(tmp_path / name)).name == name


@pytest.mark.parametrize("line", re.findall(r"(?m)^# ([a-z_.]+: .*)", study_text("")))
def test_every_commented_setting_is_valid(tmp_path, line):
    path, key = write_template(tmp_path), line.split(":")[0]
    (tmp_path / "judgements.csv").write_text(",slope,hand\nslope,1,1/3\nhand,3,1\n")
    text = path.read_text(encoding="utf-8")
    text = re.sub(r"(?m)^inventory: .*", "", text) if key in ("inventory", "table") else text
    path.write_text(f"{text}\n{line}", encoding="utf-8")
    study = load_study(path)
    check_models(parameters_of(study))
    assert key.split(".")[0] in study.model_fields_set


def test_a_study_file_is_never_overwritten(tmp_path):
    write_template(tmp_path).write_text("mine")
    with pytest.raises(FloodbookError, match="there already"):
        write_template(tmp_path)
    assert (tmp_path / "study.yml").read_text() == "mine"
