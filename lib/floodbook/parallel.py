"""One way to spread work: over this machine's threads, or over a Dask cluster."""

import math
import os
import pickle
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from floodbook.machine import cpu_limit
from floodbook.messages import FloodbookError, collected, note

Item = TypeVar("Item")
Result = TypeVar("Result")

SCHEDULER_VARIABLE = "FLOODBOOK_SCHEDULER"
CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long a cluster may take to start a worker, when it has none
POLL_SECONDS = 2
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTEROP_THREADS")
_worker = threading.local()


def threads() -> int:
    """How many threads the caller may use: every core that is allowed, or one if it is a piece of spread work."""
    if getattr(_worker, "busy", False):
        return 1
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


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, computed on this machine's threads, with few results held at once.

    The function should release the GIL, and must not call a Numba kernel compiled with `parallel=True`.
    """
    from threadpoolctl import threadpool_limits

    items = list(items)
    if threads() == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(threads()) as pool:
        yield from _in_order(lambda item: pool.submit(_as_worker, function, item), items, 2 * threads())


def cluster_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `thread_map`, but on the Dask scheduler that FLOODBOOK_SCHEDULER names, if it names one.

    The function and the items must pickle, and workers must see the same files. Their notes are raised here.
    """
    address = os.environ.get(SCHEDULER_VARIABLE)
    if not address or getattr(_worker, "busy", False):
        yield from thread_map(function, items)
        return
    with _watched(address) as client:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # scattered data would be lost with its worker
            shipped = client.submit(pickle.loads, _dumps(function), pure=False)  # sent again if its worker dies
        ahead = 2 * max(sum(client.nthreads().values()), 1)
        for result, notes in _in_order(
            lambda item: client.submit(_on_cluster, shipped, _dumps(item), pure=False), items, ahead
        ):
            for text in notes:
                note(text)
            yield result


@cache
def connect(address: str) -> Any:
    """The one Dask client of this process. It opens no port of its own."""
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except (OSError, ValueError) as error:
        raise FloodbookError(
            f"No Dask scheduler with a worker answers at {address} ({error}). Check --scheduler."
        ) from error
    return client


@contextmanager
def _watched(address: str) -> Iterator[Any]:
    """The cluster's client, closed if every worker has gone, since Dask would wait for ever for another."""
    from distributed import KilledWorker

    client, done, deserted = connect(address), threading.Event(), threading.Event()

    def watch() -> None:
        staffed = time.monotonic()
        with suppress(OSError):  # the scheduler has gone, which the client sees for itself
            while not done.wait(POLL_SECONDS) and client.status == "running":
                if client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > WORKER_SECONDS:
                    deserted.set()
                    client.close()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield client
    except KilledWorker as error:
        raise FloodbookError(
            f"Workers of the Dask cluster at {address} died again and again on one task. Give them more memory."
        ) from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        connect.cache_clear()
        cause = f"has had no worker for {WORKER_SECONDS} seconds" if deserted.is_set() else "has stopped"
        raise FloodbookError(
            f"The Dask cluster at {address} {cause}. Start it again, or leave out --scheduler, and run the study "
            "again; finished steps are kept."
        ) from error
    finally:
        done.set()


def _dumps(value: Any) -> bytes:
    """Pickle closures too, and keep Dask from taking a tuple for a task or a string for a key."""
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


def _on_cluster(function: Callable[[Any], Result], item: bytes) -> tuple[Result, list[str]]:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, user_api="blas")  # Dask runs one task a core
    with collected(any_thread=False) as notes:
        return _as_worker(function, pickle.loads(item)), notes


def _as_worker(function: Callable[[Item], Result], item: Item) -> Result:
    _worker.busy = True
    try:
        return function(item)
    finally:
        _worker.busy = False


def _in_order(submit: Callable[[Item], Any], items: Iterable[Item], ahead: int) -> Iterator[Any]:
    waiting: deque[Any] = deque()
    try:
        for item in items:
            waiting.append(submit(item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
