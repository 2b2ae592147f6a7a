"""One way to spread work: over this machine's threads, or over a Dask cluster."""

import os
import pickle
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any, TypeVar

from floodbook.machine import cores
from floodbook.messages import FloodbookError, collected, note

Item = TypeVar("Item")
Result = TypeVar("Result")

SCHEDULER_VARIABLE = "FLOODBOOK_SCHEDULER"
CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long a cluster may take to start a worker, when it has none
POLL_SECONDS = 2
REQUESTS = 6  # at once, as a browser makes to one host
_worker = threading.local()


def threads() -> int:
    """How many threads the caller may use: every core that is allowed, or one if it is a piece of spread work."""
    return 1 if getattr(_worker, "busy", False) else cores()


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, computed on this machine's threads, with few results held at once.

    `Executor.map` and `dask.compute` would hold them all. The function should release the GIL, and must not call a
    Numba kernel compiled with `parallel=True`.
    """
    items = list(items)
    if threads() == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with _pool() as pool:
        yield from _in_order(lambda item: pool.submit(function, item), items, 2 * threads())


def request_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `thread_map`, for work that waits on the network and needs no core of its own."""
    with ThreadPoolExecutor(REQUESTS) as pool:
        yield from _in_order(lambda item: pool.submit(function, item), items, 2 * REQUESTS)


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


def compute(*lazy: Any) -> tuple:
    """`dask.compute`, on this machine's threads."""
    import dask

    with _pool() as pool:
        return dask.compute(*lazy, scheduler=pool)


def compute_groups(
    arrays: Sequence[Any], groups: Sequence[list], then: Callable[[int, Sequence], Result], local: bool = False
) -> Iterator[Result]:
    """Yield `then(index, values)` for each group of keys in some Dask arrays, in order, with few held at once.

    `dask.array.store` cannot serve: it finishes chunks in any order, which would change a GeoTIFF's bytes. Groups that
    share no task go to the cluster, if there is one, unless `local` or an annotation of that name forbids it.
    """
    from dask.core import get, istask
    from dask.highlevelgraph import HighLevelGraph
    from dask.optimization import cull

    layered = HighLevelGraph.merge(*(array.dask for array in arrays))
    graph = dict(layered.cull({key for keys in groups for key in keys}))
    pieces, seen = [], set[Any]()
    for keys in groups:
        piece, _ = cull(graph, keys)
        if any(istask(piece[key]) for key in seen.intersection(piece)):
            yield from _in_waves(graph, groups, then)
            return
        pieces.append(piece)
        seen.update(piece)
    local = local or any((layer.annotations or {}).get("local") for layer in layered.layers.values())
    spread = cluster_map if os.environ.get(SCHEDULER_VARIABLE) and not local and _pickles(pieces) else thread_map
    yield from spread(lambda index: then(index, get(pieces[index], groups[index])), range(len(groups)))


def _in_waves(graph: dict, groups: Sequence[list], then: Callable[[int, Sequence], Result]) -> Iterator[Result]:
    """Compute a few groups at a time, holding what later ones share: `dask.compute` would redo a mean for each wave."""
    from dask.core import get_deps
    from dask.optimization import cull
    from dask.task_spec import DataNode
    from dask.threaded import get

    (_, readers), size = get_deps(graph), 4 * threads()
    for index, keys in enumerate(groups):
        for key in keys:
            readers[key].add(index)
    with _pool() as pool:
        for start in range(0, len(groups), size):
            wave = list(groups[start : start + size])
            piece, _ = cull(graph, wave)
            done = {*piece, *range(start, start + size)}
            for key in piece:
                readers[key] -= done
                del graph[key]
            shared = [key for key in piece if readers[key]]
            wanted: list = [*wave, shared]
            *results, kept = get(piece, wanted, pool=pool)
            graph.update({key: DataNode(key, value) for key, value in zip(shared, kept, strict=True)})
            yield from pool.map(then, range(start, start + size), results)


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


def _pickles(value: Any) -> bool:
    with suppress(TypeError, ValueError, pickle.PicklingError):
        return bool(_dumps(value))
    return False


def _on_cluster(function: Callable[[Any], Result], item: bytes) -> tuple[Result, list[str]]:
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, user_api="blas")  # Dask runs one task a core
    _worker.busy = True
    with collected(any_thread=False) as notes:
        return function(pickle.loads(item)), notes


@contextmanager
def _pool() -> Iterator[ThreadPoolExecutor]:
    """Threads that start no threads of their own."""
    pool = ThreadPoolExecutor(threads(), initializer=lambda: setattr(_worker, "busy", True))
    with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"), pool:
        yield pool


@lru_cache(1)
def _libraries(modules: int) -> Any:
    """The loaded libraries that have threads. Finding them is slow, and only an import adds to them."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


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
