"""What a study asks for, once its recipe, inputs and models are taken together."""

from collections.abc import Collection, Iterable

from floodbook.catalogue import FACTORS, FAMILIAR, RESERVED, meant_factor
from floodbook.io.sources import Layer
from floodbook.io.units import STORM
from floodbook.messages import FloodbookError, note, suggest
from floodbook.workflow.study.models import MODELS, check_models, mapped_models, model_in, needs_record
from floodbook.workflow.study.overlays import judged_factors, parameters_of, recipe_factors
from floodbook.workflow.study.schema import CLASS_SETTINGS, Study
from floodbook.workflow.study.table import table_factors

_OF_COVER = [name for name, factor in FACTORS.items() if any(need.startswith(CLASS_SETTINGS) for need in factor.needs)]
_NEED_DEM = (
    "outlet main_rivers rivers roads railways precomputed.upslope_area precomputed.hand inundation rises_m "
    "return_periods transfer.watersheds"
)


def choose_factors(study: Study) -> list[str]:
    """The factors that the study names, or else those of its recipe that its inputs allow."""
    if study.table:
        return table_factors(study)
    own = own_factors(study)
    wanted = study.factors or recipe_factors(study)
    if not (study.dem or study.factors):
        wanted = [
            *layer_files(study),
            "layers",
            *(name for name in wanted if name in FACTORS and not _unmet(study, name)),
        ]
    names = list(dict.fromkeys(name for word in wanted for name in (own if word == "layers" else [word])))
    lacking = [name for name in names if name not in own and (name not in FACTORS or _unmet(study, name))]
    if lacking and study.factors:
        raise FloodbookError(_why_lacking(study, lacking[0], own))
    if lacking:
        legend = " Give `land_cover.legend` for those made from land cover." * _lacks_legend(study, lacking)
        note(f"The recipe goes on without these factors, whose inputs the study lacks: {', '.join(lacking)}.{legend}")
    if not study.factors and (unused := [name for name in _named(study) if name not in (*names, study.storm_mm)]):
        note(f"The recipe does not use these layers as factors: {', '.join(unused)}. List `factors` to bring them in.")
    if len(lacking) == len(names):
        raise FloodbookError(f"The study '{study.name}' has no factor that can be made. List some under `factors`.")
    if "effective_precipitation" in set(names) - set(lacking):
        check_storm(study, study.storm_mm or 0.0, "storm_mm")
    return [name for name in names if name not in lacking]


def own_factors(study: Study) -> list[str]:
    """The names of the study's layers, station fields and climate indices."""
    names = _named(study)
    taken = {*FACTORS, *RESERVED} - set(supplied_factors(study))
    for name in names:
        if name.casefold() in taken:  # file names ignore case on some systems
            raise FloodbookError(
                f"'{name}' cannot name a layer or station field: a built-in factor, a column of the samples or "
                "another layer has that name. Rename it."
            )
        taken.add(name.casefold())
    if study.stations and study.stations.daily:
        from floodbook.factors.weather import climate_indices
        from floodbook.io.tables import read_daily

        names += [name for name in climate_indices(read_daily(study.stations)) if name not in taken]
    return names


def supplied_factors(study: Study) -> list[str]:
    """The built-in factors that the study's `layers` stand in for."""
    if study.dem and "elevation" in study.layers:
        raise FloodbookError(
            "`layers.elevation` cannot stand beside `dem`, from whose heights the area, the rivers and every depth are "
            "measured. Make that file the `dem`, or give the layer another name."
        )
    return [name for name in study.layers if name in FACTORS]


def rated_layers(study: Study) -> list[str]:
    """The layers that have `ratings`, whose breaks are in their files' own units."""
    return [name for name in study.layers if meant_factor(name, study.ratings)]


def layer_files(study: Study) -> dict[str, Layer]:
    """The study's land cover, soil, soil group, geology and `layers`, by the name of their factor."""
    return {name: getattr(study, name) for name in CLASS_SETTINGS if getattr(study, name)} | study.layers


def _why_lacking(study: Study, name: str, own: list[str]) -> str:
    if name not in FACTORS:
        hint = suggest(name, [*FACTORS, *own])
        return f"`factors`: '{name}' is not a built-in factor, a layer or a station field of this study. {hint}"
    needs = " and ".join(f"`{need}`".replace(" or ", "` or `") for need in _unmet(study, name))
    return f"The factor '{name}' needs {needs}. Add that to the study, or leave the factor out."


def check_storm(study: Study, storm: float | str, setting: str) -> None:
    """Refuse a storm that is neither a likely depth in mm nor a layer or station field."""
    named = _named(study)
    if not (storm in named if isinstance(storm, str) else STORM.usual[0] <= storm <= STORM.high):
        choices = f" {suggest(storm, named)}" if named and isinstance(storm, str) else ""
        raise FloodbookError(
            f"`{setting}` is '{storm}'. Give a depth of {STORM.usual[0]} to {STORM.high:,} mm, a layer or a station "
            f"field.{choices}"
        )


def storms(study: Study) -> list[str]:
    """The layers and station fields that are a storm's depth."""
    given = study.storm_mm, study.inundation and study.inundation.rain_mm
    return [name for name in given if isinstance(name, str)]


def _unmet(study: Study, name: str) -> list[str]:
    """The settings that a built-in factor needs and the study lacks."""
    needs = FACTORS[name].needs if name in _OF_COVER else ("dem", *FACTORS[name].needs)
    return [need for need in needs if not any(_given(study, key) for key in need.split(" or "))]


def _lacks_legend(study: Study, lacking: list[str]) -> bool:
    needs = [need for name in lacking if name in FACTORS for need in _unmet(study, name)]
    return bool(study.land_cover) and any("land_cover.legend" in need for need in needs)


def _named(study: Study) -> list[str]:
    return [*study.layers, *(study.stations.fields if study.stations else [])]


def _given(study: Study, key: str) -> bool:
    value: object = study
    for part in key.split("."):
        value = getattr(value, part, None)
    return value is not None


def baselines(study: Study) -> list[str]:
    """The untrained models that are scored beside the study's own, if it has a record to score them on."""
    wanted = [name for name, model in MODELS.items() if model.family == "baseline" and study.inventory]
    wanted = [name for name in wanted if _is_measured(study, name)]
    return [name for name in wanted if study.evaluation.baselines and name not in study.models]


def _is_measured(study: Study, name: str) -> bool:
    """Whether the study has a built-in factor as such, and not as a layer whose settings tell of ranks or scores."""
    if not (file := study.layers.get(name)):
        return bool(study.dem)
    ranked = file.kind == "class" or file.scores or file.direction not in (None, FACTORS[name].direction)
    return not (ranked or name in rated_layers(study)) and bool(study.dem or name in (study.factors or [name]))


def needed_factors(study: Study, chosen: list[str] | None = None) -> list[str]:
    """The study's `chosen` factors, then its helpers. Models, experiments or a transfer that cannot run are refused."""
    check_models(parameters_of(study))
    helpers, factors = helper_factors(study), chosen or choose_factors(study)
    for group, dropped in study.experiments.groups.items() if study.experiments else ():
        if set(factors) <= set(dropped):
            raise FloodbookError(f"experiments.groups.{group} leaves out every factor. List only those to go without.")
    return list(dict.fromkeys([*factors, *helpers]))


def helper_factors(study: Study) -> list[str]:
    """The factors that models, baselines, sampling and figures need. It checks names, but opens no file or model."""
    _check_names(study)
    if not study.dem:
        _check_without_dem(study)
        return ["distance_to_river"] * (study.sampling.dry == "matched" and not study.table)
    if study.table:  # whose models read its columns alone
        return ["elevation"]
    extra = [name for own in [*mapped_models(study), *baselines(study)] for name in model_in(study, own).extra_factors]
    matched = study.sampling.dry == "matched" or "dry_designs" in study.evaluation.checks
    return list(dict.fromkeys([*extra, *["distance_to_river"] * matched, "elevation"]))


def main_model(study: Study) -> str:
    """The model whose map opens the report: `recommended`, or else the first listed. No score has a say in it."""
    mapped = mapped_models(study)
    return "recommended" if "recommended" in mapped else next(iter(mapped), "")


def learns(study: Study) -> bool:
    """Whether any of the study's models learns from its record, which otherwise only checks them."""
    return any(name in MODELS and MODELS[name].trained for name in study.models)


def main_flood(study: Study) -> str | None:
    """The flood whose water surface is fitted: "recorded", or else "predicted" if the main model has a cut-off."""
    if study.table or not study.dem:
        return None
    return "recorded" if study.inventory else "predicted" if main_model(study) == "recommended" else None


def class_method(study: Study) -> str:
    """How the main map is classed. Equal intervals stand in for freeboard where there is no flood to measure it from,
    and where the map is the user's own AHP, which a record only checks."""
    own = main_model(study) == "ahp" and judged_factors(study) and "method" not in study.classes.model_fields_set
    return "equal" if study.classes.method == "freeboard" and (own or not main_flood(study)) else study.classes.method


def left_out(study: Study) -> str:
    """What a study asks for that it cannot have without a record of floods or a DEM, in sentences; or "" if nothing."""
    unmapped = [name for name in study.models if name not in mapped_models(study)]
    of_terrain = ", ".join(name for name in unmapped if not needs_record(name))
    lacks = "learns from a `table`" if study.table else "has no `dem`"
    text = of_terrain and f"The study {lacks}, so it goes without the models that read the terrain alone: {of_terrain}."
    return " ".join(filter(None, ["" if study.has_record else _without_record(study), text]))


def _without_record(study: Study) -> str:
    given = {name: getattr(study, name) for name in ("experiments", "transfer", "rises_m")}
    given |= {f"screening.{name}": getattr(study.screening, name) for name in ("gain_ratio", "vsurf")}
    given["evaluation.holdout"] = study.evaluation.holdout
    kinds = {
        "models": [name for name in study.models if needs_record(name)],
        "settings": [f"`{name}`" for name, value in given.items() if value is not None],
    }
    lists = "; and ".join(
        f"the {kind[: None if names[1:] else -1]} {', '.join(names)}" for kind, names in kinds.items() if names
    )
    return lists and f"The study has no `inventory`, so it goes without what needs one: {lists}."


def pick_models(study: Study, names: list[str] | str | None, setting: str) -> dict[str, dict]:
    """Some of the study's models with their parameters; all of them, unless `names` lists some."""
    names = names if names and isinstance(names, list) and names != ["all"] else list(study.models)
    for name in names:
        if name not in study.models:
            fix = "Add it to `models`." if name in MODELS else suggest(name, study.models)
            raise FloodbookError(f"{setting}: '{name}' is not among the study's models. {fix}")
    return {name: study.models[name] for name in names}


def like(study: Study, source: Study, factors: Collection[str]) -> Study:
    """A study's own files under another's methods, with those of its factors that the files allow."""
    methods = ("recipe", "routing", "streams", "sampling", "screening", "models", "tuning_trials", "classes", "seed")
    changes = {name: getattr(source, name) for name in methods} | {"factors": None, "default_factors": list(factors)}
    changes["ratings"] = {name: own for name, own in source.ratings.items() if meant_factor(name, study.layers)}
    if not study.dem:  # which would take all of its layers
        own = [*layer_files(study), *own_factors(study), *(name for name in _OF_COVER if not _unmet(study, name))]
        changes["factors"] = [name for name in factors if name in own]
        if not changes["factors"]:
            raise FloodbookError(f"'{study.name}' has no `dem`, and no layer named as a factor of '{source.name}'.")
    checks = source.evaluation.model_copy(update={"holdout": None, "inventory": None})
    unasked = dict.fromkeys(("experiments", "transfer", "rises_m", "return_periods"))
    return study.model_copy(update=changes | unasked | {"evaluation": checks})


def check_portable(source: Study, study: Study, models: Iterable[str]) -> None:
    """Refuse to take these models from a study with a DEM to one without, if they bring factors of the terrain."""
    if source.dem and not study.dem and (needy := [name for name in models if MODELS[name].extra_factors]):
        raise FloodbookError(
            f"'{study.name}' has no `dem`, so it lacks the factors that {', '.join(needy)} read in '{source.name}'. "
            "Give it one, or use other models."
        )


def _check_without_dem(study: Study) -> None:
    needy = [f"`{key}`" for key in _NEED_DEM.split() if _given(study, key)]
    needy += ["`inventory: simulation`"] * (study.inventory == "simulation")
    if study.sampling.dry == "matched" and not study.table and "distance_to_river" not in study.layers:
        needy.append("`sampling.dry: matched` (or a layer `distance_to_river`)")
    needy += ["`transfer` with no `studies`"] * bool(study.transfer and not (study.transfer.studies or needy))
    if needy:
        raise FloodbookError(
            f"The study has no `dem`, which is needed for {', '.join(needy)}. Add one, or remove that."
        )


def _check_names(study: Study) -> None:
    check_models({name: {} for name in study.models})
    if study.has_record and not study.models:
        raise FloodbookError("`models` is empty, so nothing would be mapped. List one, or remove it for the recipe's.")
    if study.transfer:
        pick_models(study, study.transfer.models, "transfer.models")
    if study.experiments:
        pick_models(study, study.experiments.models, "experiments.models")
        fields = study.stations.fields if study.stations else []
        known = {*FACTORS, *FAMILIAR, *study.default_factors, *study.layers, *fields} - {"layers"}
        for group, dropped in study.experiments.groups.items():
            unknown = [f"'{name}' is not a factor. {suggest(name, known)}" for name in dropped if name not in known]
            if unknown:
                raise FloodbookError(f"experiments.groups.{group}: {' '.join(unknown)}")


def sparing_named_factors(study: Study) -> Study:
    """The study with `screening.vif_keep` filled in, where the VIF limit is only the default one."""
    if {"vif", "vif_keep"} & study.screening.model_fields_set:
        return study
    fields = study.stations.fields if study.stations else []
    named = "all" if study.factors else list(dict.fromkeys([*layer_files(study), *fields, *judged_factors(study)]))
    return study.model_copy(update={"screening": study.screening.model_copy(update={"vif_keep": named})})


def check_named_factors(study: Study, made: Collection[str]) -> None:
    """Refuse a name in `screening.keep` or in the AHP judgements that is not among the factors to be `made`."""
    for setting, names in (("screening.keep", study.screening.keep), ("models.ahp", judged_factors(study))):
        for name in names:
            if name not in made:
                raise FloodbookError(
                    f"{setting}: '{name}' is not one of this study's factors. "
                    f"Correct it, or list it under `factors`. {suggest(name, made)}"
                )
