import math
import os

import numpy  # noqa: F401 (loads BLAS)
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from floodbook import machine as cgroups
from floodbook import parallel
from floodbook.machine import memory_bytes

MACHINE = psutil.virtual_memory().total
VERSION_1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Sets up control groups on a host with 64 cores."""

    def make(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    cgroups.cpu_limit.cache_clear()
    yield make
    cgroups.cpu_limit.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": 1000}, 2, 1000),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, MACHINE),
        ("0::/", {"cpu.max": "9900000 100000"}, 64, MACHINE),
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/memory.max": 7, "job/step/memory.max": 9}, 1, 7),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3, MACHINE),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64, MACHINE),
        (VERSION_1, {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/docker/memory.limit_in_bytes": 5}, 64, 5),
    ],
)
def test_the_tightest_limit_counts(container, membership, files, cores, memory):
    container(membership, files)
    assert (parallel.threads(), memory_bytes()) == (cores, memory)


def test_a_system_with_no_control_groups_has_no_limit(container):
    assert cgroups.cpu_limit() == cgroups.memory_limit() == math.inf


def test_other_libraries_are_held_to_the_limit(container, monkeypatch):
    container("0::/", {"cpu.max": "100000 100000"})
    monkeypatch.setattr(os, "environ", {"MKL_NUM_THREADS": "3"})
    with threadpool_limits(2):
        cgroups.limit_libraries()
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
    assert (os.environ["OMP_NUM_THREADS"], os.environ["MKL_NUM_THREADS"]) == ("1", "3")
