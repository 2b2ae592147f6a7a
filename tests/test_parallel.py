import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr

from floodbook import parallel
from floodbook.messages import FloodbookError, FloodbookWarning, note
from floodbook.parallel import cluster_map, compute, compute_groups, thread_map, threads

# The scheduler always serves a few HTTP routes; they too stay on loopback.
HTTP = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
WORKER = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --no-dashboard --nthreads 1 --no-nanny"


def second(_, values):
    return values


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=HTTP) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, *WORKER.split()]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client = parallel.connect(local.scheduler_address)
            client.wait_for_workers(2, timeout=120)
            yield local.scheduler_address
            client.close()
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture
def on_cluster(cluster, monkeypatch):
    monkeypatch.setenv(parallel.SCHEDULER_VARIABLE, cluster)


def test_threads_keep_order_and_do_not_nest():
    def work(item):
        time.sleep(0.001 * (item % 3))
        inner = set(thread_map(lambda _: threading.get_ident(), range(3)))
        return item, threads(), inner == {threading.get_ident()}

    assert list(thread_map(work, range(20))) == [(item, 1, True) for item in range(20)]


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(cluster_map(lambda item: 1 / item, [2, 1, 0]))


@pytest.mark.parametrize("shared", [False, True])
def test_each_task_runs_once_and_not_far_ahead_of_its_reader(shared):
    made = []

    def make(block):
        made.append(threads())
        return block

    source = da.arange(40 * threads(), chunks=1).map_blocks(make, meta=np.arange(0))
    result = source + da.roll(source, 1) if shared else source * 2
    for index, _ in enumerate(compute_groups([result], [[key] for key in result.__dask_keys__()], second)):
        assert len(made) <= index + 4 * threads() + 2
    assert made == [1] * len(source)


def by_chunk(array, **options):
    return np.concatenate(
        [own for (own,) in compute_groups([array], [[key] for key in array.__dask_keys__()], second, **options)]
    )


def test_chunks_that_share_tasks_are_dasks_own():
    source = da.arange(40 * threads(), chunks=2) ** 2
    for array in (
        source - source.mean(),
        source.cumsum(0),
        source[3:].rechunk(5),
        da.tile(source, 2),
        source[::-1] + source,
    ):
        np.testing.assert_array_equal(by_chunk(array), array.compute())
    keys = source.__dask_keys__()  # each is asked for itself, and is needed by a group far from its own
    turned = source[::-1]
    pairs = compute_groups(
        [source, turned], [list(pair) for pair in zip(keys, turned.__dask_keys__(), strict=True)], second
    )
    np.testing.assert_array_equal(np.hstack(list(pairs)), dask.compute(source, turned))


def test_results_are_dasks_own():
    raster = xr.DataArray(np.arange(400.0).reshape(20, 20), name="a").chunk(3)
    lazy = [raster, raster.to_dataset().assign(b=raster * 2), raster - raster.mean(), raster.rolling(dim_0=3).sum()]
    for each in lazy:
        xr.testing.assert_identical(compute(each)[0], each.compute())
    assert compute(raster.sum(), {"most": raster.max()}, 3) == (79800, {"most": 399}, 3)
    assert compute(3) == (3,)


def test_a_graph_goes_to_the_cluster_if_it_can(on_cluster):
    def process(block, held=None):
        note("Seen.")
        return block * 0 + os.getpid()

    def where(held=None, **options):
        with pytest.warns(FloodbookWarning, match="Seen"):
            lazy = da.arange(4, chunks=1).map_blocks(lambda block: process(block, held), meta=np.arange(0), name="at")
            return set(by_chunk(lazy, **options))

    assert os.getpid() not in where()
    assert where(local=True) == where(threading.Lock()) == {os.getpid()}
    with dask.annotate(local=True):
        assert where() == {os.getpid()}


def test_a_map_made_on_the_cluster_has_the_same_bytes(cluster, monkeypatch, tmp_path):
    from affine import Affine
    from rasterio.crs import CRS

    from floodbook.grid import Grid
    from floodbook.io.geotiff import open_raster, write_rasters
    from floodbook.mapping import map_cells

    grid = Grid(CRS.from_epsg(32632), Affine(10, 0, 0, 0, -10, 0), 520, 1030)
    write_rasters({tmp_path / "slope": grid.raster(np.random.default_rng(0).random(grid.shape))})
    factors = open_raster(tmp_path / "slope").to_dataset()
    maps = map_cells(lambda table: {"score": table.slope**2, "process": os.getpid()}, factors, ["score", "process"])
    write_rasters({tmp_path / "here": maps.score})
    monkeypatch.setenv(parallel.SCHEDULER_VARIABLE, cluster)
    write_rasters({tmp_path / "there": maps.score, tmp_path / "process": maps.process})
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()
    assert not (open_raster(tmp_path / "process") == os.getpid()).any()


def test_tiles_are_routed_on_the_cluster_with_the_same_result(cluster, monkeypatch, tmp_path):
    from floodbook.factors.routing import hand, route
    from floodbook.tiles.cells import sweep
    from floodbook.tiles.scratch import workspace

    def routed():
        flow = route(dem, 30)
        return np.asarray(flow.upslope), np.asarray(hand(flow, dem, flow.upslope > 50))

    dem = np.float32(np.random.default_rng(0).integers(0, 9, (40, 2100)))
    here = routed()
    monkeypatch.setenv(parallel.SCHEDULER_VARIABLE, cluster)
    with workspace(tmp_path):
        np.testing.assert_equal(routed(), here)
        assert os.getpid() not in sweep("", dem.shape, lambda _: (os.getpid(),))[0]
    assert not list(tmp_path.iterdir())


def test_a_wrong_address_is_refused():
    with pytest.raises(FloodbookError, match="Check --scheduler"):
        parallel.connect("nonsense://127.0.0.1")


def test_workers_return_results_notes_and_refusals(on_cluster):
    def work(item):
        if item is None:
            raise FloodbookError("Fix it.")
        note(f"Saw {item[1]}.")
        time.sleep(0.05)
        return item, os.getpid(), threads()

    items = [(abs, -number) for number in range(8)]  # which Dask would take for calls
    with pytest.warns(FloodbookWarning) as notes:
        results, processes, counts = zip(*cluster_map(work, items), strict=True)
    assert list(results) == items and set(counts) == {1} and len(set(processes) - {os.getpid()}) == 2
    assert [str(each.message) for each in notes] == [f"Saw {-number}." for number in range(8)]
    with pytest.raises(FloodbookError, match="Fix it"):
        list(cluster_map(work, [None]))


def test_several_studies_are_a_task_each(cluster, on_cluster, tmp_path, capsys):
    import nbformat

    from floodbook.runs import Run
    from floodbook.workflow.cli.printing import run_studies

    code = "import os, floodbook.runs\nstep = floodbook.runs.start('01', study, runs)\n"
    cells = [
        nbformat.v4.new_code_cell("study = runs = recipe = overrides = ''", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell(code + "step.save(facts={'runner': os.getppid()})"),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "01_factor_preparation.ipynb")
    (tmp_path / "dem.asc").write_text("ncols 1\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 1\n5\n")
    (tmp_path / "good.yml").write_text("dem: dem.asc\nmodels: {}")
    studies = [str(tmp_path / "missing.yml"), str(tmp_path / "good.yml")]
    with pytest.raises(FloodbookError, match="1 of 2 studies failed"):
        run_studies(studies, cluster, runs=tmp_path, recipe=None, notebooks=tmp_path)
    assert Run(tmp_path / "good").facts["runner"] in parallel.connect(cluster).run(os.getpid).values()
    assert "01_factor_preparation: running" in capsys.readouterr().out


def test_a_killed_worker_changes_nothing(on_cluster, tmp_path):
    def work(item):
        if item == 5 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return item**2

    assert list(cluster_map(work, range(12))) == [item**2 for item in range(12)]
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize(("lost", "message"), [("workers", "has had no worker"), ("scheduler", "Start it again")])
def test_a_cluster_that_is_gone_ends_the_work(monkeypatch, lost, message):
    from distributed import LocalCluster

    options = {"dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0", "scheduler_kwargs": HTTP}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", **options
    ) as local:
        client = parallel.connect(local.scheduler_address)
        monkeypatch.setenv(parallel.SCHEDULER_VARIABLE, local.scheduler_address)
        monkeypatch.setattr(parallel, "WORKER_SECONDS", 0.5)
        monkeypatch.setattr(parallel, "POLL_SECONDS", 0.1)
        results = cluster_map(abs, range(20))
        assert next(results) == 0
        local.sync(local.workers[0].close if lost == "workers" else local.scheduler.close)
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            with pytest.raises(FloodbookError, match=message):
                list(results)
            client.close()
            with suppress(OSError):
                local.close()
