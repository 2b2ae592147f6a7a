"""The factors of a study that has a ready table of samples."""

from collections.abc import Iterable
from functools import lru_cache

from floodbook.catalogue import FACTORS, Factor, describe, meant_factor
from floodbook.io.files import file_name, input_files
from floodbook.io.samples import SampleTable, read_samples
from floodbook.messages import FloodbookError, collected, note, suggest
from floodbook.workflow.study.schema import CLASS_SETTINGS, Study


def table_factors(study: Study) -> list[str]:
    """The names of the table's factors. A column that has a raster takes that raster's name."""
    return list(table_kinds(study))


def table_kinds(study: Study) -> dict[str, str]:
    """Whether each of the table's factors is a `class` or `continuous`, which its raster then is too."""
    assert study.table
    written = tuple((path.stat().st_mtime_ns, path.stat().st_size) for path in input_files(study.table))
    columns = _columns(study.table.model_dump_json(), written)
    names = factor_names(study, columns)
    return {name: "class" if columns[column].kind == "class" else "continuous" for column, name in names.items()}


@lru_cache(4)
def _columns(settings: str, written: object) -> dict[str, Factor]:
    """Every step asks for these, so a file is read again only if it has been `written` since."""
    with collected(any_thread=False):  # notebook 02 makes these notes, when it reads the rows
        return describe(read_samples(SampleTable.model_validate_json(settings)))


def factor_names(study: Study, columns: Iterable[str]) -> dict[str, str]:
    """Each column that the study uses, with the name of its factor. If the study maps, each must have a raster."""
    assert study.table
    columns, file = list(columns), file_name(study.table)
    if unknown := [name for name in study.factors or () if not meant_factor(name, columns)]:
        raise FloodbookError(f"`factors`: '{unknown[0]}' is not a factor of {file}. {suggest(unknown[0], columns)}")
    wanted = [meant_factor(name, columns) for name in study.factors] if study.factors else columns
    columns = [name for name in columns if name in wanted]
    if not study.has_rasters:
        return dict(zip(columns, columns, strict=True))
    own = [*study.layers, *(name for name in CLASS_SETTINGS if getattr(study, name))]
    own += study.stations.fields if study.stations else []
    derived = [name for name, factor in FACTORS.items() if study.dem and not factor.needs and not factor.simulated]
    names = {column: meant_factor(column, own) or meant_factor(column, derived) or "" for column in columns}
    spare = [name for name in own if name not in names.values()]
    if lacking := [column for column in columns if not names[column] or [*names.values()].count(names[column]) > 1]:
        raise FloodbookError(
            f"To be mapped, each factor of {file} needs a raster of its own, and these have none: "
            f"{', '.join(lacking)}. Name a layer after each, as in `layers: {{{lacking[0]}: FILE}}`, or list them "
            "under `table.ignore`." + f" These layers match no column: {', '.join(spare)}." * bool(spare)
        )
    if spare:
        note(f"These layers match no factor of {file}, and are not used: {', '.join(spare)}.")
    return names
