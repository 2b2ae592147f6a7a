"""An AHP study with the user's own ratings and no record, against a hand calculation."""

import numpy as np
import pytest

from floodbook.runs import Run, run_study
from floodbook.workflow.runs.folder import Folder
from floodbook.workflow.runs.job import Fingerprints, Job

MATRIX = "Our judgements\n;HAND;Slope;Rain\nHAND;1;2;4\nSlope;;1;2\nRain;;;1\n"
RATINGS = {
    "hand": {"breaks": [1, 3, 6, 12], "ranks": [5, 4, 3, 2, 1]},
    "slope": {"breaks": [0.9, 1.2], "ranks": [3, 2, 1]},
    "rainfall": {"breaks": [100], "ranks": [2, 5]},
}


def test_from_a_matrix_in_a_file_to_the_map_and_the_report(make_valley, tmp_path, raster):
    settings = {"inventory": None, "ratings": RATINGS, "models": {"ahp": {"matrix": "ahp.csv"}}}
    study = make_valley(tmp_path / "valley", **settings)
    (study / "ahp.csv").write_text(MATRIX)
    run = run_study(study, tmp_path / "runs")
    assert run.facts["predictors"] == list(RATINGS)

    values = [raster(run, f"factors/{name}.tif").filled(np.nan) for name in RATINGS]
    ranks = [
        np.array(rating["ranks"])[sum(own >= np.float32(bound) for bound in rating["breaks"])]
        for own, rating in zip(values, RATINGS.values(), strict=True)
    ]
    total, lowest, highest = 4 * ranks[0] + 2 * ranks[1] + ranks[2], 4 + 2 + 2, 20 + 6 + 5
    np.testing.assert_allclose(raster(run, "maps/ahp.tif"), (total - lowest) / (highest - lowest), atol=1e-6)
    first = run.table("ratings").iloc[0]
    assert [first.area_km2, first.weight] == pytest.approx([(ranks[0] == 5).sum() * 0.03**2, 4 / 7], rel=2e-3)
    assert "ranked by the study's own ratings" in (run.folder / "report.html").read_text(encoding="utf-8")

    (study / "ahp.csv").write_text(MATRIX.replace("2;4", "3;4"))
    prints = Fingerprints(Job.load(study, tmp_path / "runs"), Folder(run.folder))
    assert [prints.why_stale(number) for number in ("01", "03", "04")] == ["", "", "models.ahp changed"]
    (study / "ahp.csv").unlink()
    assert Run(run.folder).study.models["ahp"]["matrix"].pairs["HAND"]["Slope"] == 2
