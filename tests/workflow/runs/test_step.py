import json
import shutil
import threading
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from matplotlib import pyplot as plt
from PIL import Image
from rasterio.crs import CRS

import floodbook as fb
from floodbook.grid import Grid
from floodbook.io.geotiff import file_of, open_raster
from floodbook.messages import FloodbookError, note
from floodbook.runs import Run, Step, start
from floodbook.workflow.runs.job import Job


def test_a_finished_step_is_read_back(valley):
    step = valley.start("01")
    assert not valley.results()
    step.save(
        tables={"t": pd.DataFrame({"a": [1, 2]}), "unasked": None},
        facts={"count": np.int64(3), "shares": np.array([0.5, np.nan])},
        captions={"tables/t": "A table"},
    )
    run = Run(valley.folder)
    assert run.table("t")["a"].tolist() == [1, 2]
    assert run.facts == {"count": 3, "shares": [0.5, None]}
    assert [(output.path, output.caption) for output in run.steps["01"].outputs] == [("tables/t.csv", "A table")]
    assert run.study == step.study
    assert list(run.inputs["dem"]) == [str(valley.home / "dem.tif")]
    assert run.packages["numpy"] == np.__version__
    with pytest.raises(FloodbookError, match="Did you mean 't'"):
        run.table("tt")
    (valley.folder / "tables/t.csv").write_bytes(b"a\r\n1\r\n3\r\n")
    with pytest.raises(FloodbookError, match=r"t\.csv is missing or altered"):
        run.table("t")


def test_notes_from_any_thread_are_recorded_once(valley, capsys):
    step = valley.start("01")
    thread = threading.Thread(target=note, args=["From a thread."])
    thread.start()
    thread.join()
    note("Twice.")
    note("Twice.")
    step.save()
    assert Run(valley.folder).steps["01"].notes == ["From a thread.", "Twice."]
    assert capsys.readouterr().err.count("Twice.") == 1


def test_a_figure_is_saved_for_print_and_as_vectors_in_the_same_bytes(valley):
    saved = []
    for _ in range(2):
        step = valley.start("01")
        _, axes = plt.subplots(figsize=(2, 1), layout="constrained")
        axes.imshow(np.eye(3))
        valley.save(step, {"later.txt": "x"}, figures={"eye": axes})
        saved.append([(valley.folder / output.path).read_bytes() for output in step.run.steps["01"].outputs])
    assert list(step.run.outputs) == ["figures/eye.svg", "figures/eye.png", "later.txt"]
    assert Image.open(valley.folder / "figures/eye.png").size == (600, 300)
    assert saved[0] == saved[1] and not plt.get_fignums()


def test_a_figure_is_drawn_again_only_if_it_has_changed(valley):
    step, (figure, axes), drawn = valley.start("01"), plt.subplots(figsize=(2, 1)), []
    figure.canvas.mpl_connect("draw_event", lambda _: drawn.append(figure.dpi))
    pictures = []
    for title in (None, None, "Changed"):
        if title:
            axes.set_title(title, y=0.5)
        step.save(figures={"f": figure})
        pictures.append((valley.folder / "figures/f.png").read_bytes())
    assert pictures[0] == pictures[1] != pictures[2] and drawn.count(300) == 2


def test_a_cached_raster_is_computed_once_and_can_be_saved_twice(valley):
    grid, reads = Grid(CRS.from_epsg(32617), Affine(30, 0, 0, 0, -30, 0), 2, 3), []
    lazy = grid.lazy(lambda window: reads.append(window) or np.ones((2, 3), "float32"), "ones", {"unit": "m"})
    step = valley.start("01")
    cached = step.cache(xr.Dataset({"ones": lazy, "held": grid.raster(np.zeros((2, 3), "float32"))}))
    assert cached.ones.attrs["unit"] == "m" and cached.ones.chunks and not cached.held.chunks
    for _ in range(2):
        run = step.save(factors=cached, maps={"a/b": cached.ones * 2, "unasked": None})
    assert len(reads) == 1 and cached.ones.sum() == 6 and step.cache(lazy).name == "ones"
    assert open_raster(run.path("a/b")).sum() == 12 and open_raster(run.path("ones", "factors")).sum() == 6
    assert len(run.outputs) == 3


def test_a_cached_raster_is_saved_without_a_copy_and_outlives_its_result(valley):
    grid, step = Grid(CRS.from_epsg(32617), Affine(30, 0, 0, 0, -30, 0), 2, 3), valley.start("01")
    cached = step.cache(grid.lazy(lambda _: np.ones((2, 3), "float32"), "ones"))
    run = step.save(maps={"first": cached, "twin": cached})
    assert run.path("first").samefile(file_of(cached)) and not run.path("twin").samefile(run.path("first"))
    step.save(maps={"first": cached * 2})
    assert cached.sum() == 6 and open_raster(run.path("first")).sum() == 12
    step.save(maps={"first": cached})
    step.close()
    assert open_raster(run.path("first")).sum() == 6 and valley.start("02")


def test_captions_come_from_the_steps_file_and_set_the_order(valley, tmp_path, monkeypatch):
    monkeypatch.setattr("floodbook.workflow.runs.step.CAPTIONS", tmp_path)
    (tmp_path / "01.yml").write_text(
        "a.txt: Of {{ study.name }}.\ntables/by_*: By {{ match }}, for {{ main }}.\ntables/by_fold: Exactly {{ name }}."
    )
    tables = dict.fromkeys(["other", "by_fold", "by_size", "by_age"], pd.DataFrame({"a": [1]}))
    run = valley.save(valley.start("01"), {"a.txt": ""}, tables=tables, facts={"main": "{{ 1 + 1 }}"})
    assert [(path, output.caption) for path, output in run.outputs.items()] == [
        ("a.txt", "Of valley."),
        ("tables/by_size.csv", "By size, for {{ 1 + 1 }}."),
        ("tables/by_age.csv", "By age, for {{ 1 + 1 }}."),
        ("tables/by_fold.csv", "Exactly by_fold."),
        ("tables/other.csv", ""),
    ]


def test_fits_are_kept_with_their_step_and_made_again_if_lost(valley):
    step = valley.start("01")
    for fits in ("first", "second"):
        assert step.save(fits=fits).fits("01", lambda: "again") == fits
    shutil.rmtree(valley.folder / "cache")
    assert Run(valley.folder).fits("01", lambda: "again") == "again"


def test_a_failed_write_saves_nothing(valley):
    valley.do("01")
    step, before = valley.start("01"), valley.results()
    with pytest.raises(ZeroDivisionError):
        step.save(tables={"t": pd.DataFrame({"a": [1]})}, files={"half.tif": lambda path: path.write_text("half") / 0})
    assert valley.results() == before and not list(valley.folder.rglob("half.tif"))
    assert list(valley.save(step, {"maps/01.txt": "01"}).outputs) == ["maps/01.txt"]
    assert valley.results().keys() == before.keys()


def test_a_full_disk_is_explained_even_if_the_writer_says_nothing(valley, monkeypatch):
    step = valley.start("01")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0))
    with pytest.raises(FloodbookError, match="is full"):
        valley.save(step, {"maps/short.tif": "cut off"})
    assert not list(valley.folder.rglob("short.tif"))


@pytest.mark.parametrize("path", ["../x", "maps/../../x", "/x", "C:x", "..\\x", "manifest.json", ""])
def test_a_result_cannot_leave_the_folder(valley, path):
    with pytest.raises(FloodbookError, match="cannot name a result"):
        valley.save(valley.start("01"), {path: "x"})


def test_only_the_runs_own_files_are_replaced_or_deleted(valley, capsys):
    valley.save(valley.start("01"), {f"{name}.txt": "ours" for name in ("old", "edited", "edited-and-dropped")})
    for name in ("edited", "edited-and-dropped", "theirs"):
        (valley.folder / f"{name}.txt").write_text("mine")
    valley.save(valley.start("01"), {"edited.txt": "new", "theirs.txt": "new"})
    assert {path.stem: path.read_text() for path in valley.folder.glob("*.txt")} == {
        "edited": "new",
        "theirs": "new",
        "edited.kept-1": "mine",
        "theirs.kept-1": "mine",
        "edited-and-dropped.kept-1": "mine",
    }
    assert "theirs.kept-1.txt" in capsys.readouterr().err


def test_a_notebook_out_of_order_says_what_to_run(valley):
    valley.do("01")
    with pytest.raises(FloodbookError, match=r"not been run. Run 02, 03 first.*catch_up=True"):
        valley.start("05")
    with pytest.raises(
        FloodbookError, match=r"no `inventory`, and its models \(logistic, random_forest\) learn from one"
    ):
        valley.start("02", "inventory=null")


def test_an_open_step_starts_afresh_once_its_run_folder_is_deleted(valley):
    step = valley.start("01")
    assert valley.start("01") is step
    shutil.rmtree(valley.runs)
    with pytest.raises(FloodbookError, match="again from the top"):
        step.save()
    assert list(valley.start("01").save().steps) == ["01"]


def test_a_folder_belongs_to_one_study_file(valley, tmp_path):
    valley.do("01")
    other = shutil.copy(valley.file, valley.home / "other.yml")
    with pytest.raises(FloodbookError, match="another study of the same name"):
        start("01", other, valley.runs)
    copy = shutil.copytree(valley.home, tmp_path / "copy")
    start("02", copy, copy / "runs").save()  # a study copied with its results is still current


def test_a_newer_or_foreign_manifest_is_refused(valley):
    valley.do("01")
    for content, message in [({"format": 2}, "newer Floodbook"), ({"icons": []}, "not Floodbook's")]:
        (valley.folder / "manifest.json").write_text(json.dumps(content))
        with pytest.raises(FloodbookError, match=message):
            valley.start("01")


def test_the_cache_follows_its_key_and_repeats_its_notes(valley):
    calls = []

    def compute():
        note("Reduced.")
        calls.append(1)
        return len(calls)

    for key, expected in [(1, 1), (1, 1), (2, 2)]:
        step = valley.start("01")
        assert step.run.cached("../model", key, compute) == expected
        step.save()
        assert step.run.steps["01"].notes == ["Reduced."]
    (pickle,) = (valley.folder / "cache").iterdir()
    pickle.write_bytes(pickle.read_bytes()[:-5])
    assert step.run.cached("../model", 2, compute) == 3


def test_apply_is_a_step_with_no_notebook(valley):
    with Step("apply", Job.load(valley.file, valley.runs, overrides="inventory=null")) as step:
        step.save()
    assert (valley.folder / "report.html").read_text() == "apply"


def test_a_hostile_name_stays_text_in_a_cell(valley):
    step = valley.start("01", {"name": "<script>../x"})
    note("<script>")
    step.save()
    assert step.run.folder.parent == valley.runs
    assert "<script>" not in step._repr_html_() and "&lt;script&gt;" in step.run._repr_html_()


def test_a_step_applies_the_studys_figures_and_the_last_notes_a_label_that_renamed_nothing(valley):
    valley.file.write_text(valley.file.read_text() + "figures: {width_mm: 90, labels: {random_forest: RF, slop: S}}")
    step = valley.start("01")
    shares = pd.DataFrame({"model": "Random forest", "class": [1], "share": 1.0})
    step.save(figures={"shares": fb.plot.class_shares(shares)})
    assert ">RF<" in (valley.folder / "figures/shares.svg").read_text(encoding="utf-8")
    assert Image.open(valley.folder / "figures/shares.png").width == 1063
    run = valley.do("02", "03", "05", "07", "08")
    assert [note[:43] for record in run.steps.values() for note in record.notes] == [
        "In `figures.labels`, 'slop' renamed nothing"
    ]
    assert fb.plot.class_shares(shares).figure.get_figwidth() == pytest.approx(190 / 25.4)
    plt.close("all")
