import re

import pytest

from floodbook.messages import FloodbookError
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.models import check_models
from floodbook.workflow.study.plan import choose_factors
from floodbook.workflow.study.template import write_template


@pytest.mark.parametrize("name", ["valley", "2020", "no", "río {a} #1"])
def test_the_template_loads_under_its_folders_name(tmp_path, name):
    assert load_study(write_template(tmp_path / name)).name == name


def test_every_commented_setting_is_valid(tmp_path):
    path = write_template(tmp_path)
    text = path.read_text(encoding="utf-8")
    for inventory in re.findall(r"(?m)^# (inventory: .*)", text):
        others = re.sub(r"(?m)^# (?=[a-z_]+: )", "", re.sub(r"(?m)^(# )?inventory: .*", "", text))
        path.write_text(f"{others}\n{inventory}", encoding="utf-8")
        study = load_study(path)
        check_models(study.models)
        assert study.inundation and study.layers and choose_factors(study) == ["slope", "twi", "hand"]


def test_a_study_file_is_never_overwritten(tmp_path):
    write_template(tmp_path).write_text("mine")
    with pytest.raises(FloodbookError, match="there already"):
        write_template(tmp_path)
    assert (tmp_path / "study.yml").read_text() == "mine"
