"""Time, peak memory and disk of a study, by its size.

    python tests/benchmarks/scale.py [quick | factors | main | ahp | table] [MILLIONS_OF_CELLS_OR_ROWS...]

The jobs are the `quick` recipe; its notebook 01 alone; its main model alone; an AHP map with no record; and a table.
The peak of the disk counts scratch files too, so nothing else should write to it meanwhile.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml
from harness import write_study

import floodbook as fb
from floodbook.places import STUDIES


def write_ahp(folder, cells):
    """Trivandrum's ratings of the terrain, on that terrain mirrored to size."""
    ratings = yaml.safe_load((STUDIES / "trivandrum/study.yml").read_text("utf-8"))["ratings"]
    del ratings["rainfall"]
    models = {"ahp": {"weights": dict(zip(ratings, (35, 25, 20, 12, 8), strict=True))}}
    return write_study(folder, cells, recipe="standard", inventory=None, ratings=ratings, models=models)


def write_table(folder, rows):
    """Eight factors at points of the simulated flood, for the `standard` recipe."""
    dem = fb.read_dem(write_study(folder, 4_000_000) / "dem.tif")
    names = ["elevation", "slope", "aspect", "curvature", "twi", "spi", "hand", "distance_to_river"]
    samples = fb.sample(fb.terrain_factors(dem, names), fb.read_inventory(folder / "flood.tif", dem), rows)
    samples.to_csv(folder / "samples.csv", index=False)
    (folder / "study.yml").write_text("table: {path: samples.csv, crs: 'EPSG:32643', simulated: true}", "utf-8")
    return folder


def write_main(folder, cells):
    return write_study(folder, cells, models={"recommended": {}})


JOBS = {
    "quick": (write_study, [10, 100]),
    "factors": (write_study, [20, 200], "--only", "01"),
    "main": (write_main, [100, 1000]),
    "ahp": (write_ahp, [5, 50]),
    "table": (write_table, [0.004, 0.04]),
}


def measure(write, cells, options):
    with tempfile.TemporaryDirectory() as name:
        study = write(Path(name) / "study", cells)
        began, peak, free = time.perf_counter(), 0, shutil.disk_usage(name).free
        command, least_free = [sys.executable, "-m", "floodbook", "run", study, "--runs", name, *options], free
        runner = psutil.Popen([*command, "--set", "name=run"], stdout=subprocess.DEVNULL)
        while runner.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [runner, *runner.children(recursive=True)]))
            least_free = min(least_free, shutil.disk_usage(name).free)
            time.sleep(0.1)
        if runner.returncode:
            raise SystemExit(runner.returncode)
        seconds, run = time.perf_counter() - began, Path(name) / "run"
        disk = sum(path.stat().st_size for path in run.rglob("*") if path.is_file())
        steps = json.loads((run / "manifest.json").read_text(encoding="utf-8"))["steps"]
        parts = ", ".join(f"{number}: {step['seconds']:.0f}" for number, step in steps.items())
    sizes = " | ".join(f"{size / 1e9:.2f}" for size in (peak, disk, free - least_free))
    return f"| {cells:,} | {seconds:.0f} | {sizes} | {parts} |"


if __name__ == "__main__":
    given = sys.argv[1:]
    write, sizes, *options = JOBS[given.pop(0) if given and given[0] in JOBS else "quick"]
    print("| cells or rows | seconds | peak memory (GB) | run folder (GB) | peak disk (GB) | seconds by notebook |")
    print("|---" * 6 + "|")
    for millions in given or sizes:
        print(measure(write, round(float(millions) * 1e6), options), flush=True)
