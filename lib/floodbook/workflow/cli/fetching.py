"""`floodbook fetch`, and what it prints."""

import importlib
import tempfile
from pathlib import Path

from floodbook.io.boxes import Box
from floodbook.io.fetching.keeping import fetch_lacking, open_source, receipt_of
from floodbook.io.files import input_files, listing
from floodbook.io.open_data import box_folder, products
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, say_now
from floodbook.places import STUDIES, cache_folder
from floodbook.workflow.runs.job import Job
from floodbook.workflow.runs.runner import run_study
from floodbook.workflow.study.loading import load_study
from floodbook.workflow.study.open_data import study_box

SAMPLE_DATES = ["2024-05-06", "2024-05-10"]  # when Porto Alegre flooded


def fetch_and_warm(studies: list[str]) -> None:
    """Download the studies' files, then run the demo once, unsaved, so that compiled code is cached."""
    problems = []
    for study in studies or sorted(file.parent.name for file in STUDIES.glob("*/study.yml")):
        try:
            job = Job.load(study)
            job.fetch(say_now)
            files = {path for source in job.study.sources().values() for path in input_files(source)}
            print(f"{study}: {len(files)} files, {sum(path.stat().st_size for path in files) / 1e6:.1f} MB", flush=True)
        except FloodbookError as error:
            problems.append(f"\n- {study}: {error}")
    print("Compiling, by running the demo once.", flush=True)
    _warm()
    if problems:
        raise FloodbookError(f"Some studies were not fetched:{''.join(problems)}")
    print(f"Ready to work offline. Open data is in each study's folder, and other downloads in {cache_folder()}.")


def _warm() -> None:
    with tempfile.TemporaryDirectory() as runs:
        run_study("demo", runs, overrides="inundation={rain_mm: 50, hours: 1}")
    importlib.import_module("pysheds.grid")  # which compiles on its first import


def check_sources(names: list[str]) -> None:
    """Fetch a small square of each source, or of those of each study, and print what was found. None is kept."""
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        sources = [source for name in names or products() for source in _samples(name, Path(folder))]
        for source in sources:
            print(f"\n{source.source}, within {Path(source.path).parent.name.replace('_', ', ')}", flush=True)
            try:
                fetch_lacking([source], lambda line: print(f"  {line}", flush=True))
                if (receipt := receipt_of(source)).found.endswith("no value"):
                    raise FloodbookError("Its files can be read, but hold nothing here.")
                print(f"  OK: {listing((file.address for file in receipt.files), 2)}")
            except FloodbookError as error:
                failed.append(source.source)
                print(f"  FAILED: {str(error).splitlines()[0]}")
    if failed:
        raise FloodbookError(f"{len(failed)} of {len(sources)} sources failed: {listing(failed)}.")
    print("\nEvery source answered as it should.")


def _samples(name: str, folder: Path) -> list[Source]:
    """A source in its sample square; or a study's own, in the middle of its area."""
    if product := products().get(name):
        return [open_source(name, box_folder(folder, product.sample), dates=SAMPLE_DATES if product.dated else None)]
    study = load_study(name)
    if not (box := study_box(study)):
        raise FloodbookError(f"{name} names no source of open data. `floodbook check {name}` opens its files.")
    x, y = box.middle
    square = box_folder(folder, Box(x, y, x, y).widened(1))
    named = (source for source in study.sources().values() if source.source)
    return [open_source(str(each.source), square, resolution=each.resolution, dates=each.dates) for each in named]
