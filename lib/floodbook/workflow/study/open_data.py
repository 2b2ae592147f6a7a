"""A study's open data: the box that it is fetched for, the settings that may name it, and its credits."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from floodbook.io.boxes import Box
from floodbook.io.fetching.keeping import box_of, fetch_lacking, receipt_of
from floodbook.io.open_data import check_width, products
from floodbook.io.sources import Source
from floodbook.messages import FloodbookError, collected
from floodbook.workflow.study.schema import Study


def study_box(study: Study) -> Box | None:
    """What the study's open data must cover: its own DEM, or else its area and a margin. None if it names no source."""
    named = {key: source.source for key, source in study.sources().items() if source.source}
    if not named:
        return None
    for key, name in named.items():
        _check_setting(study, key, name)
    own = study.dem if study.dem and not study.dem.source else None
    if not (bounding := own or study.area):
        raise FloodbookError(
            f"`{min(named)}` names a source, which needs an `area`: a file of polygons, or "
            "`area: {bounds: [76.8, 8.4, 77.1, 8.7]}` for west, south, east and north in degrees."
        )
    with collected(any_thread=False):  # whoever reads the file says all this
        box = box_of(bounding)
    try:
        return box.widened(1 if own else study.grid.margin_km)
    except ValueError:
        raise FloodbookError("The `area` and its margin span half of the Earth. Check it.") from None


def _check_setting(study: Study, key: str, name: str) -> None:
    settings = products()[name].settings
    if key not in settings and not (key.count(".") and key.partition(".")[0] in settings and "mapped" not in key):
        others = [other for other, product in products().items() if key in product.settings]
        offer = f" It takes {' or '.join(others)}." if others else ""
        raise FloodbookError(f"`{key}` cannot come from {name}, which is for `{'` or `'.join(settings)}`.{offer}")
    storms = study.storm_mm, study.inundation and study.inundation.rain_mm
    if key.removeprefix("layers.") in storms:
        raise FloodbookError(f"`{key}` comes from {name}, which holds no storm. Give the storm's depth in mm.")


def fetch_inputs(study: Study, say: Callable[[str], None]) -> None:
    """Fetch the study's open data that is not in its folder yet. A grid that is too large is refused first."""
    if study.dem and study.dem.source and not Path(study.dem.path).exists():
        from floodbook.io.dem import check_cells

        check_width(box := study_box(study) or Box(0, 0, 0, 0))
        metres = study.grid.cell_size or study.dem.resolution or products()[study.dem.source].resolutions[0]
        check_cells(round(math.prod(box.km) * 1e6 / metres**2), metres, "the `area`")
    fetch_lacking(study.sources().values(), say)


def used_by(study: Study, settings: Iterable[str]) -> dict[str, Source]:
    """The inputs that these settings, or those under them, name."""
    starts = tuple(f"{setting}." for setting in settings)
    return {key: source for key, source in study.sources().items() if f"{key}.".startswith(starts)}


def map_credit(sources: Iterable[Source], borrowed: Iterable[dict[str, Any]] = ()) -> str:
    """What maps of these inputs must say. That of a DEM depends on the tiles that it was made of."""
    notices = (receipt_of(source).notice if source.source else source.notice for source in sources)
    return " · ".join(filter(None, dict.fromkeys([*notices, *(row["notice"] for row in borrowed)])))


def source_facts(sources: dict[str, Source]) -> dict[str, Any]:
    """What the report says of each of these inputs that is open data."""
    return {
        f"source {key}": receipt_of(source).model_dump(mode="json")
        | products()[source.source].model_dump(include={"title", "licence", "caveat"})
        for key, source in sources.items()
        if source.source
    }


def borrowed_sources(study: Study, facts: dict[str, Any]) -> list[dict[str, Any]]:
    """What a report must say of the inputs of another study, whose samples its models learned from."""
    own = ({"area": study.name, "key": key} | source.model_dump() for key, source in study.sources().items())
    rows = (row | facts.get(f"source {row['key']}", {}) for row in own if not row.get("bounds"))
    keys = "area", "key", "credit", "licence", "notice", "title", "caveat", "simulated"
    return [{key: row.get(key) for key in keys} for row in rows if not row["key"].startswith(("exposure", "figures"))]
