"""`floodbook new`, and what it prints."""

import filecmp
import os
import re
import shutil
from pathlib import Path
from typing import Any

from floodbook.io.boxes import Box
from floodbook.io.fetching.keeping import box_of
from floodbook.io.files import input_files
from floodbook.io.open_data import check_width
from floodbook.io.sources import Mask, as_source, checked
from floodbook.messages import FloodbookError
from floodbook.workflow.study.template import chosen_sources, refuse_existing, write_template

BOUNDARY = "boundary.geojson"
NARROWEST_KM = 0.3


def new_study(folder: Path, bounds: str | None, area: str | None, place: str | None, level: str | None) -> None:
    """Write a study file, for open data if an area is given in one of three ways. Only `place` makes a request."""
    folder, given = folder.expanduser(), [way for way in (bounds, area, place) if way is not None]
    if given[1:] or (level and not place):
        raise FloodbookError("Give only one of --bounds, --area and --place. --level goes with --place.")
    refuse_existing(folder)
    if not given:
        print(f"Wrote {write_template(folder)}. Name your files in it, then try `floodbook check {folder}`.")
        return
    if not given[0].strip():
        raise FloodbookError("--bounds, --area or --place is given, but empty.")
    setting, box = _boxed(bounds) if bounds else _copied(area, folder) if area else _found(place, level, folder)
    path, (x, y) = write_template(folder, setting, box), box.middle
    where = f"{abs(y):.2f}° {'NS'[y < 0]}, {abs(x):.2f}° {'EW'[x < 0]}"
    print(f"Wrote {path}, for {box.km[0]:,.0f} by {box.km[1]:,.0f} km around {where}, with")
    for key, (value, remark) in chosen_sources(box).items():
        print(f"  {key} from {value['source']}: {remark}")
    print(f"`floodbook run {folder}` fetches these, and maps the area.")


def _sized(box: Box) -> Box:
    check_width(box)
    if min(box.km) < NARROWEST_KM:
        raise FloodbookError(f"The area is {1000 * min(box.km):.0f} m across. Give one of {NARROWEST_KM} km or more.")
    return box


def _boxed(bounds: str) -> tuple[Any, Box]:
    try:
        edges = [float(edge) for edge in re.findall(r"[^\s,;\[\]()]+", bounds.replace("−", "-"))]
    except ValueError:
        edges = []
    try:
        return {"bounds": edges}, _sized(Box.of(edges))
    except ValueError as error:
        raise FloodbookError(f"--bounds is '{bounds}': {error}") from None


def _copied(area: str, folder: Path) -> tuple[Any, Box]:
    """A boundary's files go into the folder, so that it can be handed on. Nothing there is overwritten."""
    source = checked(Mask, {"path": area})
    try:
        box, own = _sized(box_of(source)), Path(source.path)
    except FloodbookError as error:
        how = f" To give a setting, type `floodbook new {folder}` alone, and name the file as `area` in its study.yml."
        raise FloodbookError(f"{error}{how * ('`' in str(error))}") from None
    if source.path.startswith(("http://", "https://")):
        return source.path, box
    if own.resolve().is_relative_to(folder.resolve()):
        return own.resolve().relative_to(folder.resolve()).as_posix(), box
    home = next(path for path in (own, *own.parents) if path.exists()).parent  # it may reach into a zip
    copies = {file: folder / os.path.relpath(file, home) for file in input_files(source) if file.is_relative_to(home)}
    for file, copy in copies.items():
        if copy.exists() and not filecmp.cmp(file, copy, shallow=False):
            raise FloodbookError(f"{copy} is in the way of a copy of {file}. Move it, or give it as --area.")
    for file, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    print(f"Copied {own.relative_to(home)} to {folder}.")
    return own.relative_to(home).as_posix(), box


def _found(place: str | None, level: str | None, folder: Path) -> tuple[Any, Box]:
    from floodbook.io.fetching.areas import find_place

    if (path := folder / BOUNDARY).exists():
        raise FloodbookError(f"{path} is there already. Move it, or give it as --area.")
    print("Looking up the place in geoBoundaries.", flush=True)
    found = find_place(place or "", level)
    box = _sized(box_of(as_source(found, Mask, {})))
    folder.mkdir(parents=True, exist_ok=True)
    found.to_file(path)
    print(f"Saved {found['shapeName'].item()} ({found['level'].item()}) as {path}.")
    setting = {"path": BOUNDARY, "credit": found.attrs["credit"], "notice": "Boundary: geoBoundaries"}
    return setting, box
