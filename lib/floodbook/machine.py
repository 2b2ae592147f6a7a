"""The cores and memory that this process may use, in a container or not."""

import math
import os
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTEROP_THREADS")


def cores() -> int:
    """How many cores this process may keep busy."""
    return math.ceil(min(_visible_cores(), cpu_limit()))


def limit_libraries() -> None:
    """Hold BLAS, OpenMP and TensorFlow to a container's share of the cores. Left alone, they count the whole host's."""
    from threadpoolctl import ThreadpoolController

    if cpu_limit() < _visible_cores():
        share = math.ceil(cpu_limit())
        for name in THREAD_VARIABLES:  # for libraries that load later
            os.environ.setdefault(name, str(share))
        for pool in ThreadpoolController().lib_controllers:
            pool.set_num_threads(min(pool.num_threads, share))


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_limit() -> float:
    """The bytes that this process may use; infinite if no group limits them."""
    stated = [_numbers(group, "memory.max", "memory.limit_in_bytes") for group in _groups("memory")]
    return min((numbers[0] for numbers in stated if numbers), default=math.inf)


@cache
def cpu_limit() -> float:
    """How many cores' worth of time this process may use; infinite if no group limits it."""
    stated = [_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu")]
    return min((numbers[0] / numbers[1] for numbers in stated if numbers), default=math.inf)


def _groups(controller: str) -> list[Path]:
    """The folders of this process's group and of those above it. In a container, only the topmost may exist."""
    groups = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(name.lstrip("/"))
            groups += [ROOT / (controllers and controller) / group for group in (own, *own.parents)]
    return groups


def _numbers(group: Path, *names: str) -> list[float]:
    """The numbers in those of a group's files that exist. No limit is written as max or -1."""
    words = [word for name in names if os.access(group / name, os.R_OK) for word in (group / name).read_text().split()]
    return [math.inf if word in ("max", "-1") else int(word) for word in words]


def memory_bytes() -> int:
    """The machine's memory, or its container's if that is less, as on a JupyterHub."""
    return int(min(psutil.virtual_memory().total, memory_limit()))
