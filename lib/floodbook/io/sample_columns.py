"""What each column of a table of samples is: the label, a factor of amounts or classes, or neither."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from floodbook.catalogue import MOST_RANKS, RESERVED, Factor, meant_factor
from floodbook.io.columns import as_names, as_text, check_decoded, holds_numbers, is_value, loosely, numbers, plain
from floodbook.io.files import file_name, listing
from floodbook.io.labels import DRY, FLOOD_NAME, FLOODED, UNKNOWN, label_column, says, words_of
from floodbook.io.measurements import FILL_VALUES, PIXEL_CODES, find_fills, note_fills
from floodbook.io.sample_places import EAST_NAME, NORTH_NAME, Places, is_indicator
from floodbook.io.sources import Inventory, Source
from floodbook.io.units import ANY, parse_unit
from floodbook.messages import FloodbookError, collected, note, suggest

IDENTIFIER, COORDINATE, DATE = "an identifier", "a coordinate", "a date"
SPLIT, OUTCOME = "a split into training and test", "tells of the flood itself"

# Headings are matched whole, as words in lower case.
LABEL = (
    rf"(?!.*\b(no|non|not|un)(\b|flood)|.*(plain|zone|wall|defen|prone|risk|hazard|pred|dist)).*({FLOOD_NAME}).*|"
    r"(class )?(label|target)s?|class|presence|occurrence|response|inventory|y"
)
CLASSES = (
    r"(?!.*(depth|moist|thick|perc|pct|frac|share|dens|dist|prox|clay|sand|silt|carbon|perm|infil|loss|\bph\b))"
    r".*(soil|land ?(use|cover|form)|lulc|\bl[uc]c?\d*\b|\bhsg|geolog|litho|geomorph|nlcd|corine|world ?cover|"
    r"flow ?dir|\b(types?|class(es)?|category|group)\b).*"
)
NOT_FACTORS = {
    COORDINATE: rf"(?!x ?\d+$)({EAST_NAME}|{NORTH_NAME})|left|right|top|bottom|"  # X1, X2 and so on are factors
    r"((pixel|grid|cell|raster) ?)?(row|col|column)( ?(index|idx|no|num\w*))?|"
    r"coord\w*|lat ?lon\w*|lon\w* ?lat|utm zone",
    IDENTIFIER: r"(.* )?([fcogu]|uu|gu|object|point|global|sample|site|cell)?id( ?\d+)?|fid .*|(system |level )?index|"
    r"unnamed.*|((s|sl|sr|serial|point|sample|site) ?)?(no|nr|num|number)|serial|rand point|join count|shape( .*)?",
    "a random number": r"rand(om)?( ?\d+)?",
    DATE: r"(.* )?date( .*)?|year|month|day|time|date ?time|time ?stamp|system time.*",
    SPLIT: r"(is )?(train|test|valid)(ing|ation)?( (test|set|flag|data))*|(data )?(split|fold|set|subset|partition)",
    OUTCOME: rf"(max |mean )?((water|flow) ?)?depth( (m|cm|mm|ft))?|water ?(level|height).*|.*suscept.*|predict\w*|"
    r"(flood(ed|ing)?|inundat\w+|label|target|pred|prob|probability)( ?\d+)?|"
    rf"(.* )?\w*({FLOOD_NAME})\w*? ?"
    r"(dep|lev|height|dur|freq|count|prob|risk|hazard|class|type|extent|year|event|stat).*",
    "a name or remark": r"(.* )?name|notes?|remarks?|comments?|descr\w*|source|event|layer|path|folder|address|"
    r"location|place|site|district|county|town|city|village|ward|province|state|country",
}
"""The headings of columns that are no factors, by the reason."""
RECORDED = (
    r"year|\byr|code|zip|phone|accura|precis|uncert|dama|death|fatal|injur|loss|cost|dur|^(tessellate|extrude|vis)"
)
"""Found in the headings of what a record of floods commonly holds."""
NO_NUMBER = ["inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity", "None", "#DIV/0!", "#NUM!", "#VALUE!"]
DATED = r"\d{4}[-/.]\d\d?[-/.]\d\d?.*|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(\d\d)?\b.*"
MOST_CLASSES = 100
FEW = 20
"""Whole numbers with no more values than this may be codes."""


class Chosen(NamedTuple):
    """The headings that the settings name."""

    label: str | None
    classes: list[str]
    ignore: list[str]
    keep: list[str]

    @classmethod
    def among(cls, table: pd.DataFrame, source: Source) -> Self:
        """The source's settings, spelt as the table's headings."""
        given = dict(source)
        given["label"] = [given["label"]] if given["label"] else []
        named = {key: [_heading(name, key, table, source) for name in given[key]] for key in cls._fields}
        roles = pd.Series([*named["label"], *{*named["ignore"]}, *{*named["classes"], *named["keep"]}], dtype=str)
        if len(twice := roles[roles.duplicated()]):
            keys = " and ".join(f"`{key}`" for key, names in named.items() if twice.iloc[0] in names)
            raise FloodbookError(f"The column {twice.iloc[0]} of {file_name(source)} is in {keys}. Name it in one.")
        return cls(next(iter(named["label"]), None), named["classes"], named["ignore"], named["keep"])

    @property
    def factors(self) -> list[str]:
        """The columns that are factors, whatever they look like."""
        return [*self.classes, *self.keep]


class Columns(NamedTuple):
    """A table's columns, sorted out."""

    values: pd.DataFrame
    """Each factor's numbers or class codes, under its name."""
    factors: dict[str, Factor]
    ignored: dict[str, str]
    """The reason, by heading."""
    copies: pd.Series
    """Which rows repeat an earlier one in every column."""


def _heading(name: str, setting: str, table: pd.DataFrame, source: Source) -> str:
    found = [name] if name in table else [heading for heading in table if plain(heading) == plain(name)]
    if len(found) != 1:
        check_decoded(table.head(0), source)
        raise FloodbookError(f"`{setting}` names '{name}', which {file_name(source)} lacks. {suggest(name, table)}")
    return found[0]


def read_label(table: pd.DataFrame, source: Inventory, chosen: Chosen) -> tuple[str, pd.Series]:
    """The label's heading, and each row's 1, 0 or NaN."""
    name = chosen.label or _find_label(table.drop(columns=[*chosen.ignore, *chosen.factors]), source)
    check_decoded(table[[name]], source)
    return name, _labels(table[name], source)


def _labels(column: pd.Series, source: Inventory) -> pd.Series:
    return pd.Series(label_column(column.mask(_is_fill(as_text(column), source)), source, "label"), column.index)


def _is_fill(text: pd.Series, source: Source) -> pd.Series:
    return text.isin([f"{fill:.15g}" for fill in (*FILL_VALUES, source.nodata) if fill is not None])


def _find_label(table: pd.DataFrame, source: Inventory) -> str:
    """The one column that says flooded or dry by its heading or in words. Copies of it do not count."""
    values = {
        name: as_text(table[name].drop_duplicates()).dropna() for name in table if table[name][:999].nunique() <= FEW
    }
    values = {name: found[~_is_fill(found, source)].drop_duplicates() for name, found in values.items()}
    binary = [name for name, found in values.items() if len(found) and says(found, f"{FLOODED}|{DRY}|{UNKNOWN}").all()]
    headed = [name for name in values if re.fullmatch(LABEL, words_of(name))]
    worded = [name for name in binary if says(values[name], f".*({FLOOD_NAME}).*").any()]
    likely = headed if source.flooded else [name for name in binary if name in headed or name in worded]
    if likely and all(_labels(table[name], source).equals(_labels(table[likely[0]], source)) for name in likely[1:]):
        note(f"The column {likely[0]} of {file_name(source)} is taken to say flooded or dry.")
        return likely[0]
    check_decoded(table.head(0), source)
    doubts = [*dict.fromkeys([*likely, *headed, *(name for name, found in values.items() if len(found) == 2)])]
    held = "; ".join(f"{name} holds {listing(sorted(values[name]), 5)}" for name in doubts[:8])
    raise FloodbookError(
        f"It is not plain which column of {file_name(source)} says flooded or dry: "
        f"{held or f'it has {listing(table, 30)}'}. Name it, as in `label: {next(iter(doubts), 'NAME')}`, and unless "
        "its values are 1 and 0 or yes and no, list them in `flooded` and `dry`."
    )


def read_factors(table: pd.DataFrame, flooded: pd.Series, places: Places, chosen: Chosen, source: Source) -> Columns:
    """The factors among the columns that are neither the label nor the coordinates."""
    headed = {name: "in `ignore`" if name in chosen.ignore else why_no_factor(name) for name in table}
    headed |= {name: "" for name in table if headed[name] == COORDINATE and is_indicator(table[name])}
    headed |= dict.fromkeys(chosen.factors, "")
    read = {name: _read(table[name], source, name in chosen.classes) for name in table if not headed[name]}
    values = pd.DataFrame({name: column for name, (column, _) in read.items()}, table.index)
    rest = table.drop(columns=list(read))
    copies = pd.concat([values, rest, flooded, places.points], axis=1, ignore_index=True).duplicated()
    rows = flooded.notna() & ~copies
    points = None if places.points is None else places.points[rows]
    reasons = headed | {
        name: _shows_no_factor(column[rows], labels, flooded[rows], points, name in chosen.factors)
        for name, (column, labels) in read.items()
    }
    ignored = dict.fromkeys(table.attrs.get("unnamed", ()), "no heading")
    ignored |= {name: reason for name, reason in reasons.items() if reason}
    values = values.drop(columns=list(ignored), errors="ignore")
    left_out = "; ".join(f"{name} ({reason})" for name, reason in ignored.items())
    if not len(values.columns):
        raise FloodbookError(
            f"{file_name(source)} has no column of factor values. {left_out and f'Left out: {left_out}. '}"
            "Points with no factors are an `inventory`, which needs a DEM or other rasters."
        )
    if ignored:
        note(
            f"These columns of {file_name(source)} are not used as factors: {left_out}. To use one, name it in `keep`."
        )
    check_decoded(table[[name for name in values if read[name][1]]], source)
    check_decoded(values.head(0), source)
    if points is None:
        _refuse_unnamed_coordinates(values.drop(columns=chosen.factors, errors="ignore"), source)
    factors = [_describe(values[name], read[name][1], chosen, source) for name in values]
    _note_kinds(values, [factor for factor in factors if factor.name not in chosen.factors], source)
    names = _safe_names(list(values))
    by_name = {name: replace(factor, name=name) for name, factor in zip(names, factors, strict=True)}
    return Columns(values.set_axis(names, axis=1), by_name, ignored, copies)


def likely_factors(table: pd.DataFrame, flooded: pd.Series, source: Source) -> list[str]:
    """The columns of an inventory's points that look like factor values: no ids, dates or labels.

    Text counts only under the heading of a class factor, or beside such a column or one of numbers.
    """
    found, plainly = [], False
    for name in table:
        is_other = why_no_factor(name) or re.search(RECORDED, words_of(name))
        if is_other or table[name].dtype.kind in "Mm":
            continue
        with suppress(FloodbookError), collected(any_thread=False):  # what is not used need not be readable
            values, labels = _read(table[name], source, is_class=False)
            is_label = values.dropna().isin([0, 1]).all()
            if not (is_label or _shows_no_factor(values, labels, flooded, None, is_kept=False)):
                found.append(name)
                plainly |= not labels or bool(re.fullmatch(CLASSES, words_of(name)))
    return found if plainly else []


def why_no_factor(heading: str) -> str:
    """What a heading shows its column to be, or "" if that may be a factor.

    >>> [why_no_factor(heading) for heading in ("OBJECTID", "Lat_deg", "soil_id", "Soil depth")]
    ['an identifier', 'a coordinate', '', '']
    """
    words = words_of(heading)
    reason = next((reason for reason, pattern in NOT_FACTORS.items() if re.fullmatch(pattern, words)), "")
    return reason if reason == OUTCOME or not re.fullmatch(CLASSES, words) else ""


def _known(heading: str) -> str | None:
    """The catalogue's name for a heading, to which QGIS may have added a band's number."""
    return meant_factor(heading) or meant_factor(re.sub(r"[ _]?\d$", "", heading))


def _read(column: pd.Series, source: Source, is_class: bool) -> tuple[pd.Series, dict[int, str]]:
    """A column's numbers with NaN for gaps; or for text, its codes and their names."""
    amounts = column.mask(column.isin(NO_NUMBER))
    some = as_text(amounts.dropna().iloc[:: len(column) // 500 + 1]).dropna()
    figures = some.map(is_value).astype(bool) & ~some.str.fullmatch(DATED + r"|\d+ ?- ?\d.*|\d\d?:\d\d.*")
    figures |= some.str.fullmatch(r"-?[\d.,]+ ?(%|[kcm]?m|ft)")  # to be refused, and not taken for names
    may_be_names = is_class or re.fullmatch(CLASSES, words_of(str(column.name)))
    is_amount = figures.mean() > 0.5 and (not may_be_names or holds_numbers(amounts))
    if column.dtype.kind in "iufb" or some.empty or is_amount:
        return _without_fills(numbers(amounts, source), source), {}
    text = as_names(column)
    text = text.mask(as_text(column).isna() | _is_fill(text, source))
    spellings = text.groupby(loosely(text)).first()
    codes = {key: code for code, key in enumerate(spellings.index, 1)}
    return loosely(text).map(codes).astype(float), dict(enumerate(spellings, 1))


def _without_fills(values: pd.Series, source: Source) -> pd.Series:
    certain = [fill for fill in FILL_VALUES if fill < 0]
    values = values.mask(values.isin([*certain, source.nodata]) | (values.abs() > 1e19))
    what = f"'{values.name}' of {file_name(source)}"
    found = values.isin(find_fills(values.to_numpy(), np.array(PIXEL_CODES), ANY, what, ""))
    note_fills(np.setdiff1d(values[found], FILL_VALUES), what)
    return values.mask(found)


def _shows_no_factor(
    values: pd.Series, labels: dict[int, str], flooded: pd.Series, points: pd.DataFrame | None, is_kept: bool
) -> str:
    """What a column's values show it to be, or "" if that is a factor."""
    distinct = values.nunique()
    if not distinct:
        return "empty"
    if not is_kept and _repeats_label(values, flooded):
        return "repeats the label"
    if distinct == 1:
        return "constant"
    if labels:
        names = pd.Series(labels).head(1000)
        if is_kept:
            return ""
        if names.str.fullmatch(DATED).mean() > 0.5:
            return DATE
        if says(names, r"(train|test|val|calib|hold)\w*( \w+)?").all():
            return SPLIT
        return IDENTIFIER if distinct > min(max(values.count() / 2, 5), 10 * MOST_CLASSES) else ""
    if is_kept or _known(str(values.name)):
        return ""
    if is_counter(values.dropna(), flooded):
        return IDENTIFIER
    return COORDINATE if points is not None and _is_coordinate(values, points) else ""


def _repeats_label(values: pd.Series, flooded: pd.Series) -> bool:
    """Whether one value, or a gap, fills the rows of one label and no other row, as a depth of 0 does."""
    codes = values.fillna(np.inf)
    sides = codes[flooded == 1], codes[flooded == 0]
    return any(
        len(own) > 1 and own.min() == own.max() and own.iloc[0] not in other.to_numpy()
        for own, other in (sides, sides[::-1])
        if len(other)
    )


def is_counter(values: pd.Series, flooded: pd.Series) -> bool:
    """Whether whole numbers number the rows, or those of each label: they never repeat, where measurements would.

    Of n measurements among m possible values, at least n² / 2m pairs are expected to be equal. A counter of which too
    few rows are left for that still runs in order.
    """
    sides = [side.to_numpy() for _, side in values.groupby(flooded)]
    if len(values) < 10 or (values % 1).any() or values.abs().max() > 2**62:
        return False
    repeats = sum(len(side) - len(np.unique(side)) for side in sides)
    step = np.gcd.reduce((values - values.min()).astype(np.int64)) or 1
    groups = [values.to_numpy()] if values.is_unique else sides
    expected = sum(len(own) ** 2 / (2 * (np.ptp(own) / step + 1)) for own in groups)
    in_order = all((np.diff(side) > 0).all() or (np.diff(side) < 0).all() for side in sides)
    return bool(in_order or (repeats <= len(values) / 20 and expected >= 5 + 10 * repeats))


def _is_coordinate(values: pd.Series, points: pd.DataFrame) -> bool:
    """Whether a column runs along one axis, and the place all but fixes it, as in another CRS or a raster's rows."""
    both = points.assign(value=values).dropna().iloc[:: len(values) // 5000 + 1]
    if len(both) < 20 or not both.std().all():
        return False
    x, y, value = ((both - both.mean()) / both.std(ddof=0)).to_numpy().T
    terms = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    left = value - terms @ np.linalg.lstsq(terms, value)[0]
    return bool(
        left.std() < (0.03 if not (both.value % 1).any() else 0.003)
        and np.abs([x @ value, y @ value]).max() > 0.95 * len(x)
    )


def _refuse_unnamed_coordinates(values: pd.DataFrame, source: Source) -> None:
    """Two neighbouring columns of distinct values, far from 0 and alike in range, may be places under any heading."""
    sizes = values.abs()
    low, high = sizes.min(), sizes.max()
    placed = (values.nunique() > np.maximum(values.count() ** 0.5 * 3, FEW)) & (
        high < np.where(low > 1e4, 10, 1.25) * low
    )
    for pair in map(list, pairwise(values)):
        spans = (high - low)[pair]
        fits = placed[pair].all() and spans.max() < 10 * spans.min() and not any(map(_known, pair))
        if fits and (low[pair].min() > 1e4 or (high[pair].max() <= 180 and high[pair].min() <= 90)):
            raise FloodbookError(
                f"The columns {pair[0]} and {pair[1]} of {file_name(source)} look like coordinates. If they are, say "
                f"which runs east and which north, as in `columns: {{x: {pair[0]}, y: {pair[1]}}}`. If they are "
                "factors, name them in `keep`."
            )


def _describe(values: pd.Series, labels: dict[int, str], chosen: Chosen, source: Source) -> Factor:
    heading, found = str(values.name), values.dropna().unique()
    words, are_codes = words_of(heading), not (found % 1).any() and np.abs(found).max() < 2**24
    if heading in chosen.classes and not are_codes:
        raise FloodbookError(
            f"The column {heading} of {file_name(source)} is in `classes`, but holds {listing(found.tolist(), 5)}, "
            "which are not whole codes. If it was interpolated, extract it again by the nearest neighbour."
        )
    is_headed = re.fullmatch(CLASSES, words) and len(found) <= MOST_CLASSES and heading not in chosen.keep
    if labels or heading in chosen.classes or (are_codes and is_headed):
        return Factor(heading, heading, kind="class", colours="tab20", labels=labels)
    stated = re.fullmatch(r"(.+?) *[(\[](.+)[)\]]", heading)
    is_unit = stated and (parse_unit(stated[2]) or re.fullmatch(r"°|%|deg(rees?)?", stated[2]))
    label, unit = stated.groups() if stated and is_unit else (heading, "")
    if "aspect" in words and found.min() >= -1 and 180 < found.max() <= 360:
        return Factor(heading, label, unit, kind="circular", colours="twilight")
    known = Factor.named(_known(heading) or "")
    if len(found) <= MOST_RANKS or known.kind != "continuous":  # ranks may run either way
        return Factor(heading, label, unit)
    return Factor(heading, label, unit, direction=known.direction, colours=known.colours)


def _note_kinds(values: pd.DataFrame, factors: list[Factor], source: Source) -> None:
    """Say which numbers were taken as classes, and which might have been."""
    if coded := [factor.name for factor in factors if factor.kind == "class" and not factor.labels]:
        note(
            f"In {file_name(source)}, the whole numbers of {listing(coded, 30)} are taken as class codes, by their "
            "headings. Name any that are amounts in `keep`."
        )
    amounts = {factor.name: values[factor.name].dropna().unique() for factor in factors if factor.kind != "class"}
    few = [name for name, found in amounts.items() if 2 < len(found) <= FEW and not (found % 1).any()]
    if few:
        note(
            f"In {file_name(source)}, the few whole numbers of {listing(few, 30)} are taken as amounts or ranks. "
            "Name any that are class codes in `classes`."
        )


def _safe_names(headings: list[str]) -> list[str]:
    """Headings as names that any system takes for files, and that differ from each other in more than case."""
    names: list[str] = []
    for heading in headings:
        name = re.sub(r'[\x00-\x1f\\/:*?"<>|]', "_", heading).strip(". ")[:100] or "column"
        while name.casefold() in (*RESERVED, "con", "prn", "aux", "nul", *map(str.casefold, names)):
            name += "_"
        names.append(name)
    return names
