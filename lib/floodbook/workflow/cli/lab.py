"""`floodbook lab`: JupyterLab on the user's copy of the notebooks. Also the IPython extension of its kernels."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from floodbook.messages import FloodbookError
from floodbook.places import NOTEBOOKS
from floodbook.workflow.runs.job import DEFAULT_RUNS, Job
from floodbook.workflow.runs.session import assigned_names

PARAMETERS_VARIABLE = "FLOODBOOK_LAB_PARAMETERS"
STOCK = {"study": "demo", "runs": DEFAULT_RUNS, "recipe": "", "overrides": ""}
FIRST = "00_start_here.ipynb"


def open_lab(
    study: str, runs: Path, recipe: str | None, overrides: list[str] | None, notebooks: Path, arguments: list[str]
) -> None:
    """Serve JupyterLab on loopback, behind its token, with kernels of this interpreter that default to the study."""
    from jupyterlab.labapp import LabApp

    job = Job.load(study, runs, recipe, overrides)
    notebooks = notebooks.expanduser().resolve()
    if copied := copy_notebooks(notebooks):
        print(f"Copied {len(copied)} notebooks to {notebooks}. Run your edits with `floodbook run --notebooks`.")
    root = Path.cwd().resolve() if notebooks.is_relative_to(Path.cwd().resolve()) else notebooks
    first = (notebooks / FIRST).relative_to(root).as_posix()
    with tempfile.TemporaryDirectory(prefix="floodbook-") as scratch:
        write_kernel(Path(scratch), job.parameters())
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [scratch, os.environ.get("JUPYTER_PATH")]))
        fixed = ["--ServerApp.ip=127.0.0.1", f"--ServerApp.root_dir={root}", f"--LabApp.default_url=/lab/tree/{first}"]
        LabApp.launch_instance([*fixed, *arguments])


def copy_notebooks(folder: Path) -> list[Path]:
    """Copy the notebooks that the folder lacks, and return them. One that is there may be edited, so it stays."""
    missing = [notebook for notebook in sorted(NOTEBOOKS.glob("*.ipynb")) if not (folder / notebook.name).exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return [shutil.copyfile(notebook, folder / notebook.name) for notebook in missing]
    except OSError as error:
        raise FloodbookError(
            f"{folder} cannot be written: {error.strerror}. Choose another with --notebooks."
        ) from None


def write_kernel(folder: Path, parameters: dict[str, Any]) -> None:
    """Describe this interpreter to Jupyter under the name that the notebooks ask for."""
    kernel = {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", f"--ext={__name__}"],
        "display_name": "Python 3 (ipykernel)",
        "language": "python",
        "env": {PARAMETERS_VARIABLE: json.dumps(parameters).replace("$", r"\u0024")},  # Jupyter expands $ here
        "metadata": {"debugger": True},
    }
    (folder / "kernels" / "python3").mkdir(parents=True)
    (folder / "kernels" / "python3" / "kernel.json").write_text(json.dumps(kernel), encoding="utf-8")


def load_ipython_extension(shell: Any) -> None:
    """After a parameters cell, replace the values that are still the stock ones, much as papermill would."""
    given = json.loads(os.environ[PARAMETERS_VARIABLE])

    def inject(result: Any) -> None:
        if result and result.success and set(STOCK) <= set(assigned_names(result.info.raw_cell)):
            changes = {name: value for name, value in given.items() if value and shell.user_ns[name] == STOCK[name]}
            shell.user_ns.update(changes)
            for name, value in changes.items():
                print(f"{name} = {value!r}  # from floodbook lab")

    shell.events.register("post_run_cell", inject)
