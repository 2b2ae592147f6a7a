import os
import sqlite3
from contextlib import closing

import pytest

from floodbook.messages import collected
from floodbook.workflow.runs import steps
from floodbook.workflow.runs.folder import Folder
from floodbook.workflow.runs.job import Fingerprints, Job, code_checksum
from floodbook.workflow.study import Study

BASE = ["experiments={}", "transfer.watersheds=2", "inundation.hours=1", "rises_m=1"]
ALL = ("01", "02", "03", "05", "07", "08", "09", "10", "11", "12")


def stale(valley, *overrides):
    job = Job.load(valley.file, valley.runs, overrides=[*BASE, *overrides])
    prints = Fingerprints(job, Folder(job.folder))
    prints.adopt()
    return " ".join(number for number in ALL if not prints.folder.manifest.stamp(number))


def test_a_setting_makes_stale_just_the_steps_that_it_touches(valley):
    valley.do(*ALL, overrides=BASE)
    expected = {
        "seed=0": "",
        "routing=mfd": " ".join(ALL),
        "evaluation.baselines=false": " ".join(ALL),  # through the list of factors
        "seed=1": " ".join(ALL[1:-1]),
        "evaluation.holdout=floods.csv": " ".join(ALL[1:]),
        "screening.vif=3": " ".join(ALL[2:-1]),
        "models.random_forest.n_estimators=7": "07 08 09 10 11",
        "models=[random_forest, logistic]": "05 07 08 09 10 11",  # another model leads
        "classes.method=quantile": "08 09 10 11 12",
        "description=Other": "08 09 10 11 12",
        "exposure.polygons=true": "08 11 12",
        "experiments.repeats=9": "09",
        "inundation.hours=2": "11",
        "rises_m=2": "12",
    }
    assert {change: stale(valley, change) for change in expected} == expected


def test_inputs_count_by_content(valley):
    valley.do(*ALL, overrides=BASE)
    dem = valley.home / "dem.tif"
    dem.touch()
    assert stale(valley) == ""
    (valley.home / "floods.csv").write_text("x,y\n500045,4000015\n")
    assert stale(valley) == " ".join(ALL[1:])
    valley.do("01", overrides=BASE)
    before = dem.stat()
    valley.write_dem(2)
    os.utime(dem, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    assert stale(valley) == " ".join(ALL)


def test_edits_in_a_geopackages_wal_file_count_and_merging_them_does_not(valley):
    import geopandas as gpd

    path, change = valley.home / "floods.gpkg", "inventory=floods.gpkg"
    gpd.GeoDataFrame(geometry=gpd.points_from_xy([1, 2, 3], [1, 2, 3]), crs=32617).to_file(path)
    with closing(sqlite3.connect(path, isolation_level=None)) as editor:  # as QGIS has it open
        editor.execute("pragma journal_mode=wal")
        valley.do(*ALL, overrides=[*BASE, change])
        before = path.read_bytes()
        editor.execute("delete from floods where fid = 1")
        assert path.read_bytes() == before and stale(valley, change) == " ".join(ALL[1:])
        valley.do(*ALL[1:], overrides=[*BASE, change])
    assert path.read_bytes() != before and stale(valley, change) == ""


def test_transfer_follows_the_other_studies(valley):
    other = valley.home / "other.yml"
    other.write_text("dem: dem.tif\ninventory: more.csv")
    (valley.home / "more.csv").write_text("x,y\n1,1\n")
    valley.do(*ALL, overrides=[*BASE, "transfer.studies=[other.yml]"])
    assert stale(valley, "transfer.studies=[other.yml]") == ""
    (valley.home / "more.csv").write_text("x,y\n1,2\n")
    assert stale(valley, "transfer.studies=[other.yml]") == "10"


def test_a_simulated_inventory_follows_the_simulation(valley):
    valley.do(*ALL, overrides=[*BASE, "inventory=simulation"])
    assert stale(valley, "inventory=simulation", "inundation.hours=2") == " ".join(ALL[1:])


def test_the_rarest_flood_stands_in_for_a_missing_inventory(valley):
    (valley.home / "rare.csv").write_text("x,y\n1,1\n")
    floods = ["inventory=null", "return_periods={10: floods.csv, 100: rare.csv}"]
    with collected():
        valley.do(*ALL, overrides=[*BASE, *floods])
        (valley.home / "floods.csv").write_text("x,y\n2,2\n")
        assert stale(valley, *floods) == "12"
        (valley.home / "rare.csv").write_text("x,y\n1,2\n")
        assert stale(valley, *floods) == " ".join(ALL[1:])


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("50")])
def test_a_missing_or_altered_result_is_stale(valley, damage):
    valley.do(*ALL, overrides=BASE)
    damage(valley.folder / "maps/05.txt")
    assert stale(valley) == "05 08 11"


def test_a_setting_that_the_table_lacks_counts_for_every_step():
    class Later(Study):
        novelty: int = 0

    assert all("novelty" in steps.settings_used(number, Later(dem="dem.tif")) for number in steps.NAMES)
    assert {setting.split(".")[0] for setting in steps.USERS} <= set(Study.model_fields)


def test_a_notebook_counts_by_its_code(valley):
    before = code_checksum(valley.write_notebook("01"))
    notebook = valley.write_notebook("01")
    notebook.write_text(notebook.read_text().replace('"execution_count": null', '"execution_count": 3'))
    assert code_checksum(notebook) == before != code_checksum(valley.write_notebook("01", "x = 1"))


def test_a_new_version_is_the_one_reason_given(valley, monkeypatch):
    valley.do("01")
    monkeypatch.setattr("floodbook.__version__", "99")
    job = Job.load(valley.file, valley.runs, overrides="routing=mfd")
    assert Fingerprints(job, Folder(job.folder)).why_stale("01") == "Floodbook's version changed"
