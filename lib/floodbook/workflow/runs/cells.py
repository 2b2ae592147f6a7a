"""What a notebook's cells have made, and whether it still holds when some of them are run again."""

import ast
import inspect
import symtable
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, takewhile
from typing import Any, NamedTuple

from floodbook.messages import FloodbookError, shell
from floodbook.workflow.runs.session import show_note

PARAMETERS = ("study", "runs", "recipe", "overrides")


class Made(NamedTuple):
    """The names of the variables that a notebook's cells have made, their notes, and how long they took."""

    names: list[str]
    notes: list[str]
    seconds: float


class Sitting:
    """What a notebook's cells make after its first one is run, with the `earlier` results that still hold.

    Variables that are first made once it is `saved`, as in an exercise, are the reader's own, and are left alone.
    """

    def __init__(self, earlier: Made | None = None) -> None:
        self.saved: Made | None = None
        self._namespace: dict[str, Any] = shell().user_ns if shell() else {}
        self._before, self._earlier = dict(self._namespace), earlier or Made([], [], 0)
        self._notes: list[str] = []
        self._clock, self._mutex = time.perf_counter(), threading.Lock()

    def note(self, text: str) -> None:
        """Record a note and show it, once."""
        with self._mutex:
            if text not in self._notes:
                self._notes.append(text)
                show_note(text)

    def made(self) -> Made:
        """All that is made so far. Earlier notes stand until every earlier result has been made again."""
        results = {name: value for name, value in self._namespace.items() if _is_result(name, value)}
        same = {name for name, value in results.items() if name in self._before and self._before[name] is value}
        carried = same.intersection(self._earlier.names)
        standing = any(not isinstance(results[name], str | int | float | None) for name in carried)
        notes = [*self._earlier.notes, *self._notes] if standing else self._notes
        seconds = self.saved.seconds if self.saved else round(time.perf_counter() - self._clock, 2)
        return Made([name for name in results if name not in same - carried], list(dict.fromkeys(notes)), seconds)

    def clear(self, changed: str) -> None:
        """Delete the results, and say that this is because of what has `changed`."""
        names = [name for name in (self.saved or self.made()).names if name in self._namespace]
        for name in names:
            del self._namespace[name]
        if names:
            why = f"{changed} changed, so these no longer hold, and were cleared"
            show_note(f"{why}: {', '.join(names)}. Run the cells below again.")


def _is_result(name: str, value: Any) -> bool:
    is_code = inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)
    return not (is_code or name.startswith("_") or name in (*PARAMETERS, "step"))


class Cell(NamedTuple):
    """A cell's last turn, which is None if it failed, and the turn of each cell whose variables it then read."""

    inputs: dict[str, int | None]
    turn: int | None


class Lineage:
    """Which cells' variables each cell read, so that results from before and after an edit are not saved together.

    Cells are known by the ids that JupyterLab sends. Papermill sends none, and runs them all in order.
    """

    def __init__(self) -> None:
        self._cells: dict[str, Cell] = {}
        self._makers: dict[str, str] = {}
        self._running: dict[str, int | None] = {}
        self._turns = count(1)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Follow the cells that are run within this block."""
        with ExitStack() as hooks:
            for event, hook in (("pre_run_cell", self._begin), ("post_run_cell", self._end)) if shell() else ():
                shell().events.register(event, hook)
                hooks.callback(shell().events.unregister, event, hook)
            yield

    def require_fresh(self) -> None:
        """Refuse if the running cell reads, at any remove, what a cell made from variables that have since changed."""
        fresh: dict[str, int] = {}
        for key, cell in self._cells.items():
            if cell.turn and cell.inputs.items() <= fresh.items():
                fresh[key] = cell.turn
        if stale := self._running.keys() - fresh:
            names = [name for name, maker in self._makers.items() if maker in stale]
            raise FloodbookError(
                f"Nothing was saved, because {', '.join(names)} may be out of date: a cell above was run again, or did "
                "not finish. Run that cell again, and all below it."
            )

    def _begin(self, info: Any) -> None:
        earlier = set(takewhile(lambda key: key != info.cell_id, self._cells))  # so that none builds on itself
        makers = {self._makers.get(name) for name in _names(info.raw_cell)[0]}
        self._running = {key: self._cells[key].turn for key in earlier if key in makers}

    def _end(self, result: Any) -> None:
        key = result and result.info.cell_id
        made = _names(result.info.raw_cell)[1] if key else set()
        if key and "step" not in made and (result.success or key in self._cells):  # `start` sees to the first cell
            self._cells[key] = Cell(self._running, next(self._turns) if result.success else None)
            self._makers |= dict.fromkeys(sorted(made), key)


def _names(cell: str) -> tuple[set[str], set[str]]:
    """The variables that a cell takes from other cells, and those that it makes or changes, as by `models[name] =`."""
    source = shell().transform_cell(cell)
    try:
        tree, tables = ast.parse(source), [symtable.symtable(source, "cell", "exec")]
    except SyntaxError:
        return set(), set()
    assigned = {symbol.get_name() for symbol in tables[0].get_symbols() if symbol.is_assigned()}
    for table in tables:
        tables += table.get_children()
    read = {symbol.get_name() for table in tables for symbol in table.get_symbols() if symbol.is_global()}
    items = (node for node in ast.walk(tree) if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
    return read - assigned, assigned | read.intersection(ast.unparse(item.value) for item in items)
