"""One way to spread work: over this machine's threads, or over a Dask cluster."""

import os
import pickle
import threading
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from floodbook.machine import cores
from floodbook.messages import FloodbookError, collected, note

Item = TypeVar("Item")
Result = TypeVar("Result")

SCHEDULER_VARIABLE = "FLOODBOOK_SCHEDULER"
CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long a cluster may take to start a worker, when it has none
POLL_SECONDS = 2
_worker = threading.local()


def threads() -> int:
    """How many threads the caller may use: every core that is allowed, or one if it is a piece of spread work."""
    return 1 if getattr(_worker, "busy", False) else cores()


def thread_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, computed on this machine's threads, with few results held at once.

    The function should release the GIL, and must not call a Numba kernel compiled with `parallel=True`.
    """
    items = list(items)
    if threads() == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with _pool() as pool:
        yield from _in_order(lambda item: pool.submit(function, item), items, 2 * threads())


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


def compute(*lazy: Any, local: bool = False) -> tuple:
    """Like `dask.compute`, but through `compute_groups`. What is not lazy passes through."""
    from dask.base import unpack_collections
    from dask.core import flatten

    collections, repack = unpack_collections(*lazy)
    by_chunk = defaultdict(list)
    for key in flatten([each.__dask_keys__() for each in collections]):
        by_chunk[key[1:] if isinstance(key, tuple) else ()].append(key)
    values: dict = {}
    for keys, own in zip(by_chunk.values(), compute_groups(collections, [*by_chunk.values()], local), strict=True):
        values.update(zip(keys, own, strict=True))

    def nested(keys: Any) -> Any:
        return [nested(key) for key in keys] if isinstance(keys, list) else values[keys]

    finishes = [(*each.__dask_postcompute__(), each.__dask_keys__()) for each in collections]
    return repack([finish(nested(keys), *more) for finish, more, keys in finishes])


def compute_groups(collections: Sequence[Any], groups: Sequence[list], local: bool = False) -> Iterator[Sequence]:
    """Yield the values of each group of keys in some Dask collections, in order, with few held at once.

    Dask's own schedulers finish chunks in any order, and run ahead of a slow writer. Groups that share no task go to
    the cluster, if there is one, unless `local` or a layer's annotation of that name forbids it, or they do not pickle.
    """
    from dask.core import get, get_dependencies, istask
    from dask.highlevelgraph import HighLevelGraph

    layered = HighLevelGraph.merge(*(each.__dask_graph__() for each in collections))
    graph, pieces, last = dict(layered), [], {}
    first: dict = {}
    for index, keys in enumerate(groups):
        piece, waiting = {}, list(keys)
        while waiting:
            key = waiting.pop()
            last[key] = index
            if key not in piece and (first.setdefault(key, index) == index or not istask(graph[key])):
                piece[key] = graph[key]
                waiting += get_dependencies(graph, key)
        pieces.append(piece)
    reduction = len(pieces) == 1 and any(isinstance(key, tuple) and any(key[1:]) for key in pieces[0])
    if reduction or any(first[key] != index and istask(graph[key]) for key, index in last.items()):
        yield from _in_waves(pieces, groups, last)
        return
    local = local or any((layer.annotations or {}).get("local") for layer in layered.layers.values())
    spread = cluster_map if os.environ.get(SCHEDULER_VARIABLE) and not local and _pickles(pieces) else thread_map
    yield from spread(lambda index: get(pieces[index], groups[index]), range(len(groups)))


def _in_waves(pieces: list[dict], groups: Sequence[list], last: dict) -> Iterator[Sequence]:
    """Compute a few groups at a time on threads, holding each shared result until the last group that needs it."""
    from dask.task_spec import DataNode
    from dask.threaded import get

    held: dict = {}
    size = 4 * threads()
    with _pool() as pool:
        for start in range(0, len(groups), size):
            wave = slice(start, start + size)
            graph = {key: task for piece in pieces[wave] for key, task in piece.items()} | held
            later = [key for key in graph if last[key] >= wave.stop]
            wanted: list = [*groups[wave], later]
            *results, kept = get(graph, wanted, pool=pool)
            held = {key: DataNode(key, value) for key, value in zip(later, kept, strict=True)}
            yield from results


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
    from threadpoolctl import threadpool_limits

    pool = ThreadPoolExecutor(threads(), initializer=lambda: setattr(_worker, "busy", True))
    with threadpool_limits(1, user_api="blas"), pool:
        yield pool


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
