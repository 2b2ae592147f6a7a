"""The setting `layers`, where it names a folder or a stack."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from floodbook.catalogue import FACTORS
from floodbook.io.open_data import products
from floodbook.io.sources import checked
from floodbook.io.stacks import Stack, members, with_settings
from floodbook.messages import FloodbookError, note
from floodbook.workflow.study.schema import Study


def with_members(settings: dict[str, Any], validate: Callable[[dict[str, Any]], Study]) -> Study:
    """The study, with an entry under `layers` for each raster of its stack that no other setting names."""
    given = settings.get("layers")
    given = {"path": given} if isinstance(given, str | Path) else given
    if not isinstance(given, dict):
        return validate(settings)
    given = {str(key).casefold() if str(key).casefold() in FACTORS else key: own for key, own in given.items()}
    if isinstance(given.get("source"), str) and given["source"] in products():
        raise FloodbookError(f"A layer needs a name, as in `layers: {{my_layer: {{source: {given['source']}}}}}`.")
    if not isinstance(given.get("path"), str | Path):
        return validate(settings | {"layers": given})
    names = given.pop("names", [])
    shared = {key: given.pop(key) for key in list(given) if key in Stack.model_fields}
    shared |= {
        key: given.pop(key) for key, own in [*given.items()] if not isinstance(own, str | dict | None)
    }  # mistyped
    further = {key: own for key, own in given.items() if isinstance(own, str) or {"path", "source"} & {*(own or ())}}
    study = validate(settings | {"layers": further | {"path": shared}})
    stack = checked(Stack, study.layers["path"].model_dump(exclude_defaults=True) | {"names": names})
    found = members(stack, [source for key, source in study.sources().items() if key != "layers.path"])
    if study.dem and "elevation" in found:
        note(f"Elevation comes from `dem`, so {Path(found.pop('elevation')['path']).name} does not supply it.")
    return validate(settings | {"layers": with_settings(found, given)})
