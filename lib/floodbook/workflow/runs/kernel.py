"""One kernel of this interpreter, through which papermill runs a study's notebooks in turn."""

import asyncio
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from jupyter_core.utils import run_sync

from floodbook.messages import PROGRESS, FloodbookError, ProgressLine
from floodbook.parallel import SCHEDULER_VARIABLE
from floodbook.workflow.runs.session import NOTE_PREFIX

# -P keeps a user's own random.py from standing in for the standard library's.
COMMAND = [sys.executable, "-P", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
# Imports and figures make millions of small objects, which the collector would otherwise walk again and again.
WARM_UP = "import gc; gc.set_threshold(30_000); import floodbook.runs, pandas, rasterio"
# Else glibc gives each block's arrays back to the system, and the next block pays to have them zeroed.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_TOP_PAD_": str(2**26)}
START_SECONDS = 300
USER_ERRORS = ("FloodbookError", "NotReadyError")
MEMORY_ADVICE = "Close other programs, or make the study smaller with a larger grid.cell_size or a smaller DEM."


class NotebookError(FloodbookError):
    """A notebook stopped. `executed` is its text as far as it got, unless the kernel died."""

    def __init__(self, message: str, executed: str = "") -> None:
        super().__init__(message)
        self.executed = executed


class Kernel:
    """A kernel that listens on local sockets only, and ends by itself if this process is killed."""

    def __init__(self, say: Callable[[str], None], scheduler: str | None = None) -> None:
        self.say = say
        self._scratch = tempfile.TemporaryDirectory(prefix="floodbook-", ignore_cleanup_errors=True)
        self._log = Path(self._scratch.name) / "log"
        sockets = str(Path(self._scratch.name) / "k")
        ipc = os.name == "posix" and len(os.fsencode(sockets)) < 100  # the longest path that a socket can have
        self.manager = _Manager(
            transport="ipc" if ipc else "tcp", ip=sockets if ipc else "127.0.0.1", connection_file=f"{sockets}.json"
        )
        environment = (
            ALLOCATOR | dict(os.environ) | {SCHEDULER_VARIABLE: scheduler or "", "IPYTHONDIR": self._scratch.name}
        )
        with self._log.open("wb") as log:
            run_sync(self.manager.start_kernel)(env=environment, stdout=log, stderr=log)
        self.client: Any = None
        self._progress = ProgressLine()

    def execute(self, notebook: Path, parameters: dict[str, Any], preamble: str) -> str:
        """Run the preamble unseen, then the notebook, and return the executed notebook's text.

        A failure raises `NotebookError`, which holds the notebook as far as it got.
        """
        import nbformat  # these are slow to import, so it is done while the kernel starts
        from nbclient.exceptions import DeadKernelError
        from papermill.exceptions import PapermillExecutionError
        from papermill.execute import raise_for_execution_errors, remove_error_markers
        from papermill.iorw import load_notebook_node
        from papermill.parameterize import parameterize_notebook

        cells = remove_error_markers(load_notebook_node(nbformat.read(notebook, as_version=4)))
        cells = parameterize_notebook(cells, parameters, kernel_name="python3", language="python")
        run_sync(self._prepare)(preamble)
        try:
            self._run_cells(cells)
            raise_for_execution_errors(cells, None)
        except PapermillExecutionError as error:
            raise NotebookError(_explain(error, notebook), nbformat.writes(cells)) from None
        except DeadKernelError:
            raise NotebookError(
                f"Python ended abruptly in {notebook.name}. Most often the machine has run out of memory. "
                f"{MEMORY_ADVICE} Finished steps are kept.\n{self.last_words()}".strip()
            ) from None
        return str(nbformat.writes(cells))

    def last_words(self) -> str:
        """The end of what the kernel wrote to its terminal."""
        return "\n".join(plain(self._log.read_text(errors="replace")).splitlines()[-8:])

    def close(self) -> None:
        """End the kernel at once."""
        run_sync(self._stop)()
        self._scratch.cleanup()

    def _run_cells(self, notebook: Any) -> None:
        from papermill.clientwrap import PapermillNotebookClient
        from papermill.engines import NotebookExecutionManager

        relay = self._relay

        class Client(PapermillNotebookClient):
            def process_message(self, message: dict[str, Any], cell: Any, index: int) -> Any:
                return super().process_message(message, cell, index) if relay(message["content"]) else None

        manager = NotebookExecutionManager(notebook, progress_bar=False, autosave_cell_every=0)
        client = Client(manager, km=self.manager, kernel_name="python3")
        client.kc = self.client
        manager.notebook_start()
        try:
            client.execute()
        finally:
            manager.notebook_complete()

    def _relay(self, content: dict[str, Any]) -> bool:
        """Pass a note, a warning or a progress bar on to the user, and say whether it is worth saving."""
        text = content.get("data", {}).get("text/plain", "")
        if (content.get("transient") or {}).get("display_id", "").startswith(PROGRESS):
            self._progress.show(text)
            return False
        if text.startswith(NOTE_PREFIX):
            self.say(f"    {text}")
        elif content.get("name") == "stderr":
            if "\r" in content["text"]:  # another library's progress bar
                return False
            if content["text"].strip():
                self.say(f"    {content['text'].rstrip()}")
        return True

    async def _stop(self) -> None:
        interrupted = asyncio.all_tasks() - {asyncio.current_task()}  # a cell that Ctrl-C cut short
        for task in interrupted:
            task.cancel()
        await asyncio.gather(*interrupted, return_exceptions=True)
        if self.client:
            self.client.stop_channels()
        await self.manager.shutdown_kernel(now=True)

    async def _prepare(self, preamble: str) -> None:
        try:
            if self.client is None or not await self.manager.is_alive():
                self.client = self.manager.client()
                self.client.allow_stdin = False
                self.client.start_channels(stdin=False, hb=False)
                await self.client.wait_for_ready(START_SECONDS)
        except RuntimeError:
            raise FloodbookError(f"Python's notebook kernel is not running.\n{self.last_words()}") from None
        reply = await self.client.execute_interactive(preamble, silent=True, output_hook=lambda _: None)
        if reply["content"]["status"] != "ok":
            raise RuntimeError(plain("\n".join(reply["content"]["traceback"])))


class _Manager(AsyncKernelManager):
    @property
    def kernel_spec(self) -> KernelSpec:
        """This interpreter, since an installed kernel called python3 may belong to another environment."""
        options = ["--HistoryManager.hist_file=:memory:", f"--IPKernelApp.exec_lines={WARM_UP}"]
        return KernelSpec(argv=[*COMMAND, *options], language="python")


def _explain(error: Any, path: Path) -> str:
    if error.ename in USER_ERRORS:
        return str(error.evalue)
    if error.ename.endswith("MemoryError"):
        return f"The machine ran out of memory in {path.name}. {MEMORY_ADVICE}"
    return f"{path.name} failed in cell [{error.exec_count}]:\n" + plain("\n".join(error.traceback))


def plain(text: str) -> str:
    """The text without its terminal colours."""
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
