"""The commands and their options. Each imports its work only when it is called, so that --help is instant."""

from pathlib import Path
from typing import Annotated

import typer

import floodbook

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

RUNS = Path("papermill_runs")
STUDY_HELP = "A shipped study's name (such as demo), a folder or a YAML file."
Study = Annotated[str, typer.Argument(metavar="STUDY", help=STUDY_HELP)]
Runs = Annotated[Path, typer.Option(metavar="DIR", help="Results go to DIR/<name>/.")]
Recipe = Annotated[str | None, typer.Option(metavar="NAME", help="Replace the study's recipe.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in sampling.points=400. May be repeated."),
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"floodbook {floodbook.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Flood susceptibility maps from an elevation model and a record of floods. Try: floodbook run demo"""


@app.command()
def run(
    studies: Annotated[list[str], typer.Argument(metavar="STUDY...", help=STUDY_HELP)],
    runs: Runs = RUNS,
    only: Annotated[list[str] | None, typer.Option(metavar="01,02", help="Run these notebooks alone.")] = None,
    overrides: Overrides = None,
    recipe: Recipe = None,
    notebooks: Annotated[Path | None, typer.Option(metavar="DIR", help="Run your edited notebooks.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", envvar="FLOODBOOK_SCHEDULER", help="Work on this Dask cluster.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Redo steps that are current.")] = False,
) -> None:
    """Run studies, skipping the steps that are current.

    With --recipe, results go to DIR/<name>-<recipe>/.
    """
    from floodbook.workflow.cli.printing import run_studies

    run_studies(
        studies,
        scheduler,
        runs=runs.expanduser().absolute(),
        recipe=recipe,
        overrides=overrides,
        only=",".join(only) if only else None,
        force=force,
        notebooks=notebooks and notebooks.expanduser().absolute(),
    )


@app.command(context_settings={"allow_extra_args": True})
def new(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The study's folder, made if need be.")],
    bounds: Annotated[str | None, typer.Option(metavar="W,S,E,N", help="A box, in degrees.")] = None,
    area: Annotated[str | None, typer.Option(metavar="FILE", help="A boundary, which is copied to the folder.")] = None,
    place: Annotated[
        str | None, typer.Option(metavar="'COUNTRY, NAME'", help="A region or district, from geoBoundaries.")
    ] = None,
    level: Annotated[str | None, typer.Option(metavar="ADM2", help="The level that --place is looked for in.")] = None,
) -> None:
    """Write a commented study.yml to fill in.

    With --bounds, --area or --place, it names open data for that area, and is ready to run.
    """
    from floodbook.workflow.cli.starting import new_study

    if context.args and not place:
        context.fail(f"Got unexpected extra arguments ({' '.join(context.args)}). Write --bounds with commas alone.")
    name = " ".join(context.args)
    new_study(folder, bounds, area, f"{place.rstrip(',')}, {name}" if place and name else place, level)


@app.command()
def check(study: Study, overrides: Overrides = None, recipe: Recipe = None) -> None:
    """Open every input and list all problems at once."""
    from floodbook.workflow.cli.checking import check_and_print

    check_and_print(study, recipe, overrides)


@app.command()
def apply(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A finished run's folder, such as papermill_runs/demo.")],
    study: Study,
    runs: Runs = RUNS,
    overrides: Overrides = None,
    keep_elevation: Annotated[
        bool, typer.Option("--keep-elevation", help="Keep absolute elevation as a factor in another area.")
    ] = False,
) -> None:
    """Use a run's models on another area or scenario."""
    from floodbook.workflow.apply import apply_run
    from floodbook.workflow.cli.printing import summary

    print(summary(apply_run(run, study, runs, overrides, keep_elevation)))


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[STUDY]", help=STUDY_HELP)] = None,
    runs: Runs = RUNS,
    overrides: Overrides = None,
    recipe: Recipe = None,
    notebooks: Annotated[Path, typer.Option(metavar="DIR", help="Your copy of the notebooks.")] = Path("notebooks"),
) -> None:
    """Open the notebooks in JupyterLab, on a study.

    A shipped study and missing notebooks are copied here first. Yours are never overwritten: a new release's go in a
    folder beside them. Other options, such as --no-browser, --port=8890 or --ip=0.0.0.0, go to JupyterLab.
    """
    from floodbook.workflow.cli.lab import open_lab

    others = list(arguments or [])
    study = others.pop(0) if others and not others[0].startswith("-") else "demo"
    open_lab(study, runs, recipe, overrides, notebooks, others)


@app.command()
def fetch(
    studies: Annotated[
        list[str] | None, typer.Argument(metavar="[STUDY...]", help="By default, every shipped study.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only try the sources, and print what each gives.")] = False,
) -> None:
    """Download and compile all that an offline class needs.

    With --check, it tries every source of open data, or the sources and studies that are named.
    """
    from floodbook.workflow.cli.fetching import check_sources, fetch_and_warm

    (check_sources if check else fetch_and_warm)(studies or [])
