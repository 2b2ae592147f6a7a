"""`floodbook check`, and what it prints."""

from floodbook.messages import FloodbookError, collected, say_now
from floodbook.workflow.check import Findings, check_plan, check_study
from floodbook.workflow.cli.printing import aligned
from floodbook.workflow.runs import steps
from floodbook.workflow.study import Study
from floodbook.workflow.study.loading import Overrides, load_study, sound_part, study_file
from floodbook.workflow.study.models import mapped_models
from floodbook.workflow.study.open_data import fetch_inputs
from floodbook.workflow.study.plan import choose_factors, left_out


def check_and_print(given: str, recipe: str | None, overrides: Overrides) -> None:
    """Print the study's layers, plan and notes, and refuse it with all of its problems if it has any."""
    path = study_file(given)
    with collected() as notes:
        try:
            study = load_study(path, recipe, overrides)
        except FloodbookError as error:
            rest = sound_part(path, overrides)
            rest = None if rest and any(source.source for source in rest.sources().values()) else rest
            others = _problems(rest, check_study(rest), whole=False) if rest else ""
            raise FloodbookError(f"{error}{others}") from None
        fetch_inputs(study, say_now)
        findings = check_study(study)
        problems = _problems(study, findings)
    print(f"{study.name} ({path}), recipe {study.recipe}\n")
    if len(findings.layers):
        print(aligned([list(findings.layers), *findings.layers.to_numpy().tolist()]))
    for text in dict.fromkeys(filter(None, [*findings.notes, *notes, left_out(study)])):
        print(f"Note: {text}")
    if problems:
        raise FloodbookError(f"{path} cannot run yet:{problems}")
    with collected():
        print(f"Factors: {', '.join(choose_factors(study))}")
    print(f"Models: {', '.join(mapped_models(study)) or 'none, since ' + steps.why_unwanted('08', study)}")
    if not (study.has_record or study.evaluation.inventory) and mapped_models(study):
        print("With no `inventory`, nothing local will check their maps.")
    print(f"Notebooks: {', '.join(steps.wanted(study))}\n\nNo problems found.")


def _problems(study: Study, findings: Findings, whole: bool = True) -> str:
    """The problems of the inputs, the factors and the models, as the lines of a list."""
    check_plan(study, findings, whole)
    return "".join(f"\n- {problem}" for problem in findings.problems)
