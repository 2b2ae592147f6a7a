"""Applying a run of another release, whose factors this one might measure differently."""

import json
from typing import Any

import xarray as xr

import floodbook
from floodbook.grid import Grid
from floodbook.land_cover import COVER
from floodbook.messages import FloodbookError, note
from floodbook.terrain import TERRAIN, WAYS
from floodbook.workflow.runs.run import Run
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import layer_files

OF_TERRAIN = ("dem", "area", "outlet", "rivers", "main_rivers", "water", "precomputed", "grid", "routing", "streams")
OF_COVER = ("land_cover", "soil_group", "curve_numbers")
OTHER_READERS = ("0.1.0",)
"""The releases that also made layers, weather and cover differently from this one."""


def other_release(source: Run) -> str | None:
    """The release that made a run, unless it is this one."""
    release = source.packages["floodbook"]
    return None if release == floodbook.__version__ else release


def with_stored_factors(made: xr.Dataset, today: xr.Dataset, source: Run, applied: Run) -> xr.Dataset:
    """The factors, with the run's own raster in place of each whose settings and files are still the run's."""
    if not other_release(source) or Grid.of(made) != Grid.of(today):
        return made
    changed = _changed(source, applied)
    return made.assign({name: today[name].variable for name in made if name in today and name not in changed})


def check_release(source: Run, applied: Run, scenario: bool) -> None:
    """Refuse a scenario whose effect cannot be told from that of a change of release, and else note that change."""
    if not (release := other_release(source)):
        return
    origin = f"{source.study.name} was run with Floodbook {release}, which may have measured some factors differently"
    renew = "Run that study again with `floodbook run`, and apply the new run."
    if not scenario:
        note(f"{origin}. The models learned from its factors, but read this release's here. {renew}")
        return
    changed = _changed(source, applied)
    if changed & {"elevation", "simulated_depth"} or (changed and release in OTHER_READERS):
        raise FloodbookError(f"{origin}, so this scenario's effect cannot be told from the upgrade's. {renew}")
    note(f"{origin}. Factors whose inputs are unchanged are the run's own, but the main rivers drawn are found anew.")


def _changed(source: Run, applied: Run) -> set[str]:
    """The run's factors behind which a setting or a file differs. Every factor is cut to the terrain's area."""
    before, after, study = _inputs(source), _inputs(applied), applied.study
    settings = {setting for setting in before | after if before.get(setting) != after.get(setting)}
    names = [factor["name"] for factor in source.facts["factors"]]
    return {name for name in names if settings & {*OF_TERRAIN, *_settings_behind(name, study)}}


def _settings_behind(name: str, study: Study) -> list[str]:
    """What a factor is made from, beside the terrain."""
    if name in study.layers:
        return [f"layers.{name}"]
    if name in TERRAIN:
        return [f"layers.{name}", *([WAYS[name]] if name in WAYS else [])]
    if name == "simulated_depth":
        return ["inundation", "storm_mm", "stations", *OF_COVER, *(f"layers.{layer}" for layer in study.layers)]
    if name == "effective_precipitation":
        storm = _settings_behind(study.storm_mm, study) if isinstance(study.storm_mm, str) else []
        return [*OF_COVER, "storm_mm", *storm]
    if name in COVER:
        return list(OF_COVER)
    return [name, f"layers.{name}"] + ["stations"] * (name not in layer_files(study))


def _inputs(run: Run) -> dict[str, Any]:
    """Each setting and layer in this release's form, with the checksums of its files in place of their paths."""
    settings = json.loads(run.study.model_dump_json(), object_hook=_unplaced)
    settings |= {f"layers.{name}": layer for name, layer in settings.pop("layers").items()}
    files = {key: sorted(checksums.values()) for key, checksums in run.inputs.items()}
    return {
        setting: (value, {key: own for key, own in files.items() if f"{key}.".startswith(f"{setting}.")})
        for setting, value in settings.items()
    }


def _unplaced(setting: dict[str, Any]) -> dict[str, Any]:
    """A source without what only says where it came from. Its place within a zip stays."""
    if not {"path", "sha256"} <= setting.keys():
        return setting
    return (
        setting | dict.fromkeys(("sha256", "sidecars", "credit")) | {"path": setting["path"].lower().split(".zip")[1:]}
    )
