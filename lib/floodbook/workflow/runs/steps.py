"""The table of steps: which a study wants, what each builds on, and which settings each uses."""

from pathlib import Path

from floodbook.messages import FloodbookError
from floodbook.workflow.study import Study
from floodbook.workflow.study.models import MODELS, mapped_models, members_of

NAMES = {
    "01": "01_factor_preparation",
    "02": "02_inventory_sampling",
    "03": "03_multicollinearity",
    "04": "04_ahp_entropy",
    "05": "05_ann_lr",
    "06": "06_svm_ebf",
    "07": "07_tree_ensembles",
    "08": "08_evaluation_figures",
    "09": "09_experiments",
    "10": "10_transfer",
    "11": "11_inundation",
    "12": "12_next_flood",
}
APPLY = "apply"  # the step of `floodbook apply`, which has no notebook and uses every setting
MODEL_STEPS = ("04", "05", "06", "07")
REPORT_STEPS = ("08", "09", "10", "11", "12", APPLY)
BRIEF = "12"
ASKED_BY = {"09": ["experiments"], "10": ["transfer"], "11": ["inundation"], "12": ["rises_m", "return_periods"]}

_LAND = (
    "dem area outlet rivers main_rivers water roads railways land_cover soil soil_group geology curve_numbers layers "
    "stations storm_mm precomputed grid routing streams"
)
# Settings, and the steps that read them. A change reaches later steps through what they build on.
_USERS = {
    _LAND: "01 11",
    "factors default_factors": "01",
    "sampling evaluation.holdout evaluation.inventory": "02",
    "inventory": "02 11 12",
    "table": "01 02",
    "ratings": "04 06 08 09 10",
    "seed": "02 11",
    "screening": "03",
    "models": "04 05 06 07 08 09 10",
    "tuning_trials": "05 06 07 08 09 10",
    "name description recipe classes evaluation": "08 09 10 11 12",
    "exposure": "08 12",
    "experiments": "09",
    "transfer": "10",
    "inundation": "11",
    "rises_m return_periods": "12",
}
USERS = {setting: steps.split() for settings, steps in _USERS.items() for setting in settings.split()}


def settings_used(number: str, study: Study) -> list[str]:
    """The dotted names of the settings that a step reads. One that the table lacks counts for every step."""
    names = dict.fromkeys([*type(study).model_fields, *USERS])
    used = [name for name in names if number == APPLY or number in USERS.get(name, [number])]
    if number in MODEL_STEPS:
        used.remove("models")
        members = members_of(study) if "stacking" in models_of(number, study) else []
        used += [f"models.{name}" for name in study.models if name in (*models_of(number, study), *members)]
        used += ["ratings"] * bool(members)
    if number in ("02", "12") and study.inventory == "simulation":
        used.append("inundation")
    if number == "02" and study.table:
        used.append("factors")
    if number == "08" and not study.has_record:  # which it notes as left out
        used += ["experiments", "transfer", "rises_m"]
    if number == "01" and "simulated_depth" in (study.factors or study.default_factors):
        used.append("inundation")
    if number == "11" and study.inundation and study.inundation.calibration:
        used.append("inventory")
    return used


def models_of(number: str, study: Study) -> list[str]:
    """The study's models that this step fits."""
    return [name for name in mapped_models(study) if name in MODELS and MODELS[name].notebook == number]


def lacks_inventory(number: str, study: Study) -> bool:
    """Whether the step needs a record of floods that the study does not have. Up to 08, that is for its models."""
    mapping = number <= "08" and mapped_models(study)
    return not study.has_record and number not in ("01", "11", APPLY) and not mapping


def why_record_is_needed(number: str, study: Study) -> str:
    """What to tell the user of a step that `lacks_inventory`."""
    if number > "08":
        return "the study has no `inventory`, the record of floods that it works from"
    if not study.dem:
        return "the study has no `inventory` and no `dem`. Add one, or list `ahp` under `models`"
    if not study.models:
        return "the study lists no `models`. List `recommended` for a map that needs no `inventory`"
    return (
        f"the study has no `inventory`, and its models ({', '.join(study.models)}) learn from one. Add one, or list "
        "`recommended` under `models` for a map that needs none"
    )


def why_unwanted(number: str, study: Study) -> str:
    """Why a study has no use for a step, or "" if it has."""
    if number == "01" and not study.has_rasters:
        return "the study has a `table`, and no rasters to prepare"
    if number in ASKED_BY and all(getattr(study, setting) is None for setting in ASKED_BY[number]):
        return f"the study has no `{'` or `'.join(ASKED_BY[number])}` setting"
    if lacks_inventory(number, study):
        return why_record_is_needed(number, study)
    if number in MODEL_STEPS and not models_of(number, study):
        return (
            "none of its models is listed" if study.has_record else "none of its models that need no record is listed"
        )
    return ""


def wanted(study: Study) -> list[str]:
    """The steps of a study, in order."""
    return [number for number in NAMES if not why_unwanted(number, study)]


def needs(number: str, study: Study) -> list[str]:
    """Every step that must be current before this one starts, in order."""
    if number in ("11", APPLY):
        return []
    if number == "12":
        return ["01"]
    models = [step for step in MODEL_STEPS if number == "08" and models_of(step, study)]
    return [step for step in ("01", "02", "03") if step < number and (study.has_rasters or step != "01")] + models


def follows(number: str, study: Study) -> list[str]:
    """The steps whose results this one reads. The simulation needs none, but is compared with the maps of 08."""
    return {"08": ["01", "02", "03", *MODEL_STEPS], "11": ["08"]}.get(number) or needs(number, study)


def notebook(folder: Path, number: str) -> Path:
    """A step's notebook in a folder."""
    return folder / f"{NAMES[number]}.ipynb"


def step_number(given: str | int) -> str:
    """A step's number, from the number or the notebook's name.

    >>> step_number(2), step_number("05_ann_lr.ipynb")
    ('02', '05')
    """
    number = str(given).strip().split("_")[0].zfill(2)
    if number not in NAMES:
        raise FloodbookError(f"'{given}' is not a step. Give numbers from 01 to {max(NAMES)}, as in --only 01,02.")
    return number
