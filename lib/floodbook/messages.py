"""What Floodbook says to its user: refusals, notes and progress."""

import difflib
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")

_listeners: list[tuple[int | None, Callable[[str], object]]] = []
_show_other_warning = warnings.showwarning
_mutex = threading.Lock()


class FloodbookError(Exception):
    """A mistake that the user can mend. The message names the file or setting, the cause and the mend."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone."""
        return [str(self)]


class FloodbookWarning(UserWarning):
    """Something was dropped, assumed or reduced. A run lists each one at the top of its report."""


def note(text: str) -> None:
    """Tell the user, in one or two whole sentences, what was dropped, assumed or reduced."""
    warnings.warn(text, FloodbookWarning, stacklevel=2)


def suggest(word: str, known: Iterable[str]) -> str:
    """Offer the nearest known name, whatever its case, or all of them where none is near.

    >>> suggest("slop", ["slope", "twi"])
    "Did you mean 'slope'?"
    """
    names = sorted(known)
    folded = {name.casefold(): name for name in names}
    nearest = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f"Did you mean '{folded[nearest[0]]}'?" if nearest else f"Choose from: {', '.join(names)}."


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items under a progress bar, which appears only if the work takes over two seconds."""
    from tqdm import tqdm

    watched = sys.stderr.isatty() or "ipykernel" in sys.modules  # a log has no use for a bar
    yield from tqdm(items, desc=label, total=total, delay=2, mininterval=1, leave=False, ncols=90, disable=not watched)


@contextmanager
def listening(listener: Callable[[str], object], any_thread: bool = True) -> Iterator[None]:
    """Hand each note to `listener` alone. Unlike `warnings.catch_warnings`, it may overlap with others."""
    global _show_other_warning
    entry = (None if any_thread else threading.get_ident(), listener)
    with _mutex:
        if warnings.showwarning is not _show:
            _show_other_warning, warnings.showwarning = warnings.showwarning, _show
        warnings.simplefilter("always", FloodbookWarning)
        _listeners.append(entry)
    try:
        yield
    finally:
        with _mutex:
            _listeners.remove(entry)
            if not _listeners and warnings.showwarning is _show:
                warnings.showwarning = _show_other_warning


@contextmanager
def collected(any_thread: bool = True) -> Iterator[list[str]]:
    """Gather the notes in a list instead of showing them."""
    notes: list[str] = []
    with listening(notes.append, any_thread):
        yield notes


def _show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
    heard = [listener for thread, listener in tuple(_listeners) if thread in (None, threading.get_ident())]
    if heard and issubclass(category, FloodbookWarning):
        heard[-1](str(message))
    else:
        _show_other_warning(message, category, *place, **more)
