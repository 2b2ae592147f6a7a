from types import SimpleNamespace

import nbformat
import pytest

from floodbook.messages import FloodbookError
from floodbook.places import NOTEBOOKS
from floodbook.workflow.runs import cells


@pytest.fixture
def run(monkeypatch):
    """Tell a lineage of cells by their positions, without running them. One that saves has it checked."""
    monkeypatch.setattr(cells, "shell", lambda: SimpleNamespace(transform_cell=str))
    lineage = cells.Lineage()

    def tell(sources, positions, success=True):
        for position in positions:
            lineage._begin(info := SimpleNamespace(raw_cell=sources[position], cell_id=f"cell-{position}"))
            if "step.save(" in info.raw_cell:
                lineage.require_fresh()
            lineage._end(SimpleNamespace(info=info, success=success))

    return tell


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.name)
def test_running_all_cells_is_never_refused(run, path):
    sources = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    run(sources, list(range(len(sources))) * 3)


@pytest.mark.parametrize(("again", "success"), [([0], True), ([1, 3], True), ([1, 2], True), ([3], False)])
def test_a_cell_that_is_left_behind_is_refused(run, again, success):
    sources = ["models = {}", "models['a'] = 1", "fits = [f(models) for f in g]", "maps = h(fits)", "step.save(maps)"]
    run(sources, [4], success=False)
    run(sources, range(5))
    run(sources, again, success)
    with pytest.raises(FloodbookError, match="maps may be out of date"):
        run(sources, [4])
    run(sources, range(again[0], 5))
