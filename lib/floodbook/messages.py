"""What Floodbook says to its user: refusals, notes and progress."""

import difflib
import html
import secrets
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")

PROGRESS = "floodbook-progress-"  # how the display of a progress bar is named
_listeners: list[tuple[int | None, Callable[[str], object]]] = []


class FloodbookError(Exception):
    """A mistake that the user can fix. The message names the file or setting, the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone."""
        return [str(self)]


class FloodbookWarning(UserWarning):
    """Something was dropped, assumed or reduced. A run lists each one at the top of its report."""


def note(text: str) -> None:
    """Tell the user, in one or two whole sentences, what was dropped, assumed or reduced."""
    heard = [listener for thread, listener in tuple(_listeners) if thread in (None, threading.get_ident())]
    if heard:
        heard[-1](text)
    else:
        warnings.warn_explicit(text, FloodbookWarning, "floodbook", 0)  # the line that raised it would only distract


def say_now(line: str) -> None:
    """Print a line of progress at once, even into a log."""
    print(line, flush=True)


def suggest(word: str, known: Iterable[str]) -> str:
    """Offer the nearest known name, whatever its case, or all of them where none is near.

    >>> suggest("slop", ["slope", "twi"])
    "Did you mean 'slope'?"
    """
    names = sorted(known)
    folded = {name.casefold(): name for name in names}
    nearest = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f"Did you mean '{folded[nearest[0]]}'?" if nearest else f"Choose from: {', '.join(names)}."


def shell() -> Any:
    """The running IPython shell, or None."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


class ProgressLine:
    """A line that is rewritten in place, under a notebook's cell or in a terminal. A log has no use for it."""

    def __init__(self) -> None:
        self._name, self._shown = PROGRESS + secrets.token_hex(4), ""
        self._begun = False

    def show(self, text: str) -> None:
        """Replace the line. Empty text leaves no trace of it."""
        if text == self._shown:
            return
        if hasattr(shell(), "kernel"):
            data = {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>" if text else "<span></span>"}
            shell().display_pub.publish(data, transient={"display_id": self._name}, update=self._begun)
        elif sys.stderr.isatty():
            print(f"\r{text:{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
        self._shown, self._begun = text, True


def progress(items: Iterable[Item], label: str, total: int | None = None, earlier: int = 0) -> Iterator[Item]:
    """Yield the items under a bar with the time left, which appears only if the work takes over two seconds.

    `earlier` of the `total` were done before these.
    """
    from tqdm import tqdm

    line, began = ProgressLine(), time.monotonic()
    total = len(items) if total is None and isinstance(items, Sized) else total
    due = began + 2
    try:
        for done, item in enumerate(items, earlier + 1):
            yield item
            if (now := time.monotonic()) >= due:
                line.show(tqdm.format_meter(done, total, now - began, ncols=79, prefix=label, initial=earlier))
                due = now + 1
    finally:
        line.show("")


@contextmanager
def listening(listener: Callable[[str], object], any_thread: bool = True) -> Iterator[None]:
    """Hand each note to `listener` alone, in place of a warning. Such blocks may overlap: the latest one hears it."""
    entry = (None if any_thread else threading.get_ident(), listener)
    _listeners.append(entry)
    try:
        yield
    finally:
        _listeners.remove(entry)


@contextmanager
def collected(any_thread: bool = True) -> Iterator[list[str]]:
    """Gather the notes in a list instead of showing them."""
    notes: list[str] = []
    with listening(notes.append, any_thread):
        yield notes


@contextmanager
def steady_warnings() -> Iterator[None]:
    """Keep the warning filters whole while scikit-learn works on threads, and give its warnings afterwards.

    It empties and refills the process's filters for every tree of a forest. Threads that do so at once can lose them
    for good, which it then takes for a misuse of `delayed`.
    """
    if threading.current_thread() is not threading.main_thread():  # whose own block covers this thread
        yield
        return
    heard: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as heard:
            yield
    finally:
        for each in heard:
            if "`sklearn.utils.parallel.delayed`" not in str(each.message):
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
