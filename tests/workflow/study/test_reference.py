from floodbook.workflow.study import Study
from floodbook.workflow.study.reference import PAGE, reference


def test_the_manual_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run: python -m floodbook.workflow.study.reference"


def test_every_setting_is_listed_and_explained():
    page = reference()
    assert all(f"| `{name}` |" in page for name in [*Study.model_fields, "sha256", "snap_m", "above"])
    assert not [line for line in page.splitlines() if line.endswith("|  |")]
