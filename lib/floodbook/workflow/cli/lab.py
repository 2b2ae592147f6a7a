"""`floodbook lab`: JupyterLab on the user's copy of the notebooks. Also the IPython extension of its kernels."""

import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import floodbook
from floodbook.messages import FloodbookError
from floodbook.places import NOTEBOOKS
from floodbook.workflow.runs.job import DEFAULT_RUNS, Job
from floodbook.workflow.runs.session import LAB_VARIABLE, assigned_names, lab_parameters
from floodbook.workflow.study.loading import read_overrides

STOCK = {"study": "demo", "runs": DEFAULT_RUNS, "recipe": "", "overrides": ""}
FIRST = "00_start_here.ipynb"
RELEASE = ".floodbook-release"  # in a folder of copies: a checksum of the notebooks that they were copied from


def open_lab(
    study: str, runs: Path, recipe: str | None, overrides: list[str] | None, notebooks: Path, arguments: list[str]
) -> None:
    """Serve JupyterLab behind its token, with kernels of this interpreter that default to the study.

    It listens on loopback, unless the arguments give `--ip`.
    """
    from jupyterlab.labapp import LabApp

    job = Job.load(study, runs, recipe, overrides).own()
    print(f"The study's settings are in {job.file}.", flush=True)
    notebooks = own_notebooks(notebooks.expanduser().resolve())
    root = Path.cwd().resolve() if notebooks.is_relative_to(Path.cwd().resolve()) else notebooks
    first = (notebooks / FIRST).relative_to(root).as_posix()
    fixed = [f"--ServerApp.root_dir={root}", f"--LabApp.default_url=/lab/tree/{first}"]
    if not any(argument.partition("=")[0] in ("--ip", "--ServerApp.ip") for argument in arguments):
        fixed.append("--ServerApp.ip=127.0.0.1")
    with tempfile.TemporaryDirectory(prefix="floodbook-") as scratch:
        write_kernel(Path(scratch), job.parameters())
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [scratch, os.environ.get("JUPYTER_PATH")]))
        LabApp.launch_instance([*fixed, *arguments])


def own_notebooks(folder: Path) -> Path:
    """The user's folder of this release's notebooks, filled with any that it lacks. No notebook is overwritten.

    That is `folder`, unless it holds copies of other notebooks than these. Then it is a new folder beside it.
    """
    if folder == NOTEBOOKS.resolve():
        return folder
    shipped = {path.name: path.read_bytes() for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
    release = hashlib.sha256(b"".join(shipped.values())).hexdigest()
    stem = folder / "notebooks" if folder == Path.cwd().resolve() else folder
    beside = (stem.with_name(f"{stem.name}-{floodbook.__version__}{end}") for end in ("", f"-{release[:8]}"))
    *others, last = [folder, *beside]
    try:
        chosen = next((place for place in others if _is_of(place, release, shipped)), last)
        chosen.mkdir(parents=True, exist_ok=True)
        missing = [name for name in shipped if not (chosen / name).exists()]
        if missing or not (chosen / RELEASE).exists():
            (chosen / RELEASE).write_text(release)
        for name in missing:
            (chosen / name).write_bytes(shipped[name])
    except OSError as error:
        raise FloodbookError(
            f"{error.filename} cannot be written: {error.strerror}. Choose another folder with --notebooks."
        ) from None
    if chosen != folder:
        print(f"The notebooks in {folder} are not this release's, and are left as they are. Opening {chosen}.")
    if missing:
        print(f"Copied {len(missing)} notebooks to {chosen}. Run your edits with `floodbook run --notebooks`.")
    sys.stdout.flush()
    return chosen


def _is_of(folder: Path, release: str, shipped: dict[str, bytes]) -> bool:
    """Whether the folder's notebooks, if it has any, began as this release's."""
    if (folder / RELEASE).exists() and (folder / RELEASE).read_text() == release:
        return True
    return all((folder / name).read_bytes() == content for name, content in shipped.items() if (folder / name).exists())


def write_kernel(folder: Path, parameters: dict[str, Any]) -> None:
    """Describe this interpreter to Jupyter under the name that the notebooks ask for."""
    kernel = {
        "argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", f"--ext={__name__}"],
        "display_name": "Python 3 (ipykernel)",
        "language": "python",
        "env": {LAB_VARIABLE: json.dumps(parameters).replace("$", r"\u0024")},  # Jupyter expands $ here
        "metadata": {"debugger": True},
    }
    (folder / "kernels" / "python3").mkdir(parents=True)
    (folder / "kernels" / "python3" / "kernel.json").write_text(json.dumps(kernel), encoding="utf-8")


def load_ipython_extension(shell: Any) -> None:
    """After a parameters cell, replace the values that are still the stock ones, much as papermill would."""
    given = lab_parameters()

    def inject(result: Any) -> None:
        if result and result.success and set(STOCK) <= set(assigned_names(result.info.raw_cell)):
            changes = {name: value for name, value in given.items() if value and shell.user_ns[name] == STOCK[name]}
            if given["overrides"] and "overrides" not in changes:
                changes["overrides"] = dict(
                    read_overrides(given["overrides"]) + read_overrides(shell.user_ns["overrides"])
                )
            shell.user_ns.update(changes)
            for name, value in changes.items():
                print(f"{name} = {value!r}  # from floodbook lab")

    shell.events.register("post_run_cell", inject)
