"""A papermill engine that runs each notebook in a kernel that is already open."""

import sys
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines
from papermill.exceptions import PapermillExecutionError

from floodbook.workflow.runs.kernel import Kernel, NotebookError, plain
from floodbook.workflow.runs.session import NOTE_PREFIX

USER_ERRORS = ("FloodbookError", "NotReadyError")
MEMORY_ADVICE = "Close other programs, or make the study smaller with a larger grid.cell_size or a smaller DEM."


def execute(kernel: Kernel, path: Path, parameters: dict[str, Any]) -> str:
    """Run a notebook through papermill, and return the executed notebook's text."""
    executed: list[Any] = []
    try:
        papermill.execute_notebook(
            nbformat.read(path, as_version=4),  # not its path, in which papermill would expand braces
            None,
            parameters,
            engine_name="floodbook",
            kernel_name="python3",
            language="python",
            progress_bar=False,
            autosave_cell_every=0,
            kernel=kernel,
            executed=executed,
        )
    except PapermillExecutionError as error:
        raise NotebookError(_explain(error, path), nbformat.writes(executed[0])) from None
    except DeadKernelError:
        raise NotebookError(
            f"Python ended abruptly in {path.name}. Most often the machine has run out of memory. {MEMORY_ADVICE} "
            f"Finished steps are kept.\n{kernel.last_words()}".strip()
        ) from None
    return str(nbformat.writes(executed[0]))


def _explain(error: PapermillExecutionError, path: Path) -> str:
    if error.ename in USER_ERRORS:
        return str(error.evalue)
    if error.ename.endswith("MemoryError"):
        return f"The machine ran out of memory in {path.name}. {MEMORY_ADVICE}"
    return f"{path.name} failed in cell [{error.exec_count}]:\n" + plain("\n".join(error.traceback))


class _Client(PapermillNotebookClient):
    """Passes notes, warnings and progress bars on to the terminal."""

    kernel: Kernel

    def output(self, outs: Any, msg: dict[str, Any], display_id: Any, cell_index: int) -> Any:
        content = msg["content"]
        text = content.get("data", {}).get("text/plain", "")
        if text.startswith(NOTE_PREFIX):
            self.kernel.say(f"    {text}")
        elif content.get("name") == "stderr" and "\r" not in content["text"]:
            if content["text"].strip():
                self.kernel.say(f"    {content['text'].rstrip()}")
        elif content.get("name") == "stderr":  # a progress bar, which is not worth saving
            if sys.stderr.isatty() or "ipykernel" in sys.modules:
                print(content["text"], end="", file=sys.stderr, flush=True)
            return None
        return super().output(outs, msg, display_id, cell_index)


class _OpenKernelEngine(Engine):
    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> None:
        kernel = options["kernel"]
        options["executed"].append(nb_man.nb)
        client = _Client(nb_man, km=kernel.manager, kernel_name=kernel_name)
        client.kernel, client.kc = kernel, kernel.client
        client.execute()


papermill_engines.register("floodbook", _OpenKernelEngine)
