"""Which of an inventory's values mean flooded, and which dry: 1, 0, or NaN for unknown."""

import re

import numpy as np
import pandas as pd

from floodbook.io.columns import as_text, check_decoded, need_column, numbers
from floodbook.io.files import file_name, listing
from floodbook.io.measurements import CODES, FILL_VALUES, MOST_FILLS
from floodbook.io.rasters import Raster
from floodbook.io.sources import Above, Inventory
from floodbook.io.vectors import values_found
from floodbook.messages import FloodbookError, note

# Values are matched whole, in any case, with spaces for their punctuation.
_WET = r"(flood(ed|s|ing)?|inundated|inundation|submerged)"
_PLACE = r"( ?(points?|areas?|sites?|land|zones?|extent))?"
FLOODED = rf"1(\.0*)?|y|yes|t|true|wet|presence|{_WET}{_PLACE}"
DRY = rf"0(\.0*)?|n|no|f|false|absence|(dry|(no|non|not|never|un) ?{_WET}){_PLACE}"
UNKNOWN = r"unknown|unsure|uncertain|undetermined|no data|(un|not )(known|sure|surveyed|assessed|analy[sz]ed|recorded)"
OTHER_NO = r"non|nein|n[aã]o|nee|nej|nie|ne|нет|hayır|tidak|không|否|無|无"
NO_FLOOD = (
    rf"(dry|(no|non|not|never|un) ?({_WET}|affected|water|analy[sz]ed)|safe){_PLACE}|absence|"
    r".*\b(permanent|pre ?flood|reference|archive|normal|existing) (open )?water.*|clouds?( cover| shadows?)?|"
    r".*\bminimal flood.*|.*area of interest|"
    r"([\d ]*)(landslide|mass movement|earthquake|(wild ?|forest )fire|burnt area|drought)"
)
"""Says that a feature is no flood, whatever its column is called."""
A_FLOOD = (
    rf"{FLOODED}|(?!.*\b(no|non|not|pre|outside|minimal|reduced|pct|0\.2)\b).*(flood|inundat).*|"
    r"(zone )?(a[ehor]?|ve?|[av]\d\d?)|(fz|(flood )?zone) ?[23][ab]?"
)
"""A kind of flood: also FEMA's special hazard areas, and England's zones 2 and 3."""

# Names are searched in lower case, with a space between their words.
LABEL_NAME = r"(is ?|was ?)?(flooded|inundated)|is ?flood"
LIKELY_LABEL_NAME = r"flood|label|target"
FLOOD_NAME = r"flood|inund|inond|flut|hochwasser|overstro|alluvi|allag|banjir|затоп|洪|淹|浸水"
CLASS_NAME = rf"{FLOOD_NAME}|label|clas+e?\b|target|presen|occur|\b(wet|dry)\b"
HAZARD_NAME = r"\bfld\b|hazard|risk|prob|sfha|notation|^(value|grid ?code|dn|raster val)$"
VAGUE_NAME = r"zon[ea]|categor|status"
STATE_NAME = rf"{VAGUE_NAME}|affect|impact|submerg|water|observ|^type$"
DEPTH_NAME = r"depth|(flood|water) (level|height)"
ID_NAME = r"\b(f?id|object ?id|no)$"
CAUSE_NAME = r"\b(name|src|by|sour\w*|caus\w*)\b"
DETAIL_NAME = (
    rf"{ID_NAME}|{CAUSE_NAME}|\b(date|year|time|event|depth|level|area|count|ty\w*|dur\w*|freq\w*)\b|"
    r"district|county|town|city|region|ward|village|province|parish"
)
"""Tells floods from each other, as FLOOD_SRC does, and not floods from the rest."""
MOST_CLASSES = 12


def label_pixels(values: np.ndarray, raster: Raster, inventory: Inventory) -> np.ndarray:
    """The labels of a raster's pixels. Unless both `flooded` and `dry` are set, no value may be left over."""
    rule = inventory.flooded
    gaps = np.isnan(values) | np.isin(values, raster.odd_codes if isinstance(rule, Above) else [])

    def among(listed: list[float | str] | None, default: int) -> np.ndarray:
        if not listed:
            return values == default
        codes = pd.to_numeric(pd.Series([code for code in listed if code != "nodata"], dtype=object), errors="coerce")
        if codes.isna().any():
            raise FloodbookError(
                f"For {raster.name}, `flooded` and `dry` take numbers or the word nodata: not {listed}."
            )
        names_gaps = "nodata" in listed or codes.isin([*FILL_VALUES, raster.tagged_nodata, inventory.nodata]).any()
        return np.isin(values, codes.to_numpy(np.float32)) | (gaps & names_gaps)

    dry = among(inventory.dry, 0)
    flooded = raster.over(values, rule.above) & ~dry if isinstance(rule, Above) else among(rule, 1)
    if isinstance(rule, Above) and _lists_no_value(inventory.dry):
        dry = (dry & gaps) | (~gaps & _under(values, raster.overview, rule.above))
    if not (rule and inventory.dry) and (~flooded & ~dry & (~gaps | bool(rule))).any():
        raise FloodbookError(
            f"{raster.name} holds {values_found(np.append(raster.overview, values))}. Say which are flooded and which "
            "dry, as in `flooded: [1, 2]` and `dry: [0]`; or for depths, `flooded: {above: 0}` and `dry: [nodata]`."
        )
    return np.select([flooded, dry], [np.float32(1), np.float32(0)], np.float32(np.nan))


def label_rows(table: pd.DataFrame, inventory: Inventory, are_points: bool, cover: float = 0) -> np.ndarray:
    """The labels of points or polygons. All are floods, unless a column says or suggests otherwise.

    `cover` is the share of the area that the polygons cover: over a half, any column of classes is in doubt.
    """
    if inventory.flooded == ["all"] and not (inventory.field or inventory.dry):
        return np.ones(len(table))
    if inventory.field:
        return label_column(table[need_column(table, inventory, inventory.field)], inventory)
    if inventory.flooded or inventory.dry:
        raise FloodbookError(
            f"`flooded` and `dry` need the column of {file_name(inventory)} that holds them, in `field`."
        )
    where = re.sub(r"'[^']*'|[][()]", " ", inventory.where or "")
    values = {name: _distinct(_with_few_numbers(table[name])) for name in table}
    check_decoded(table[[name for name, found in values.items() if 1 < len(found) <= 3 and len(table) > 9]], inventory)
    labels = [name for name, found in values.items() if _is_label(words_of(name), found)]
    if len(labels) == 1:
        note(f"The column {labels[0]} of {file_name(inventory)} is taken to say flooded or dry.")
        return label_column(table[labels[0]], inventory)
    doubts = labels or [name for name, found in values.items() if _may_mix(words_of(name), found, are_points, cover)]
    picked_by = [name for name in table if words_of(name) and f" {words_of(name)} " in f" {words_of(where)} "]
    if doubts and not any(name in doubts or _names_classes(words_of(name), are_points) for name in picked_by):
        check_decoded(table[doubts], inventory)
        columns = "; ".join(f"{name} holds {listing(_distinct(table[name]))}" for name in doubts[:4])
        raise FloodbookError(
            f"Some features of {file_name(inventory)} may not be floods: the column {columns}. Say which count, as in "
            f"`field: {doubts[0]}` with its values in `flooded` and `dry`, or pick the floods with `where`. "
            "If every feature is a flood, set `flooded: all`."
        )
    return np.ones(len(table))


def label_column(column: pd.Series, inventory: Inventory, setting: str = "field") -> np.ndarray:
    """The labels that a column gives. `setting` is the one that names it."""
    text, rule = as_text(column), inventory.flooded
    if isinstance(rule, Above):
        amounts = numbers(column, inventory)
        amounts = amounts.mask(amounts.isin([*CODES, inventory.nodata]))
        text, flooded = text.mask(amounts.isna()), amounts > rule.above
        under = _under(amounts.to_numpy(), amounts.to_numpy(), rule.above) & _lists_no_value(inventory.dry)
    else:
        flooded, under = _listed(text, rule) if rule else says(text, FLOODED), False
    dry = under | (_listed(text, inventory.dry) if inventory.dry else says(text, DRY))
    if inventory.dry:
        flooded &= ~dry
    left = text[text.notna() & ~flooded & ~dry & ~says(text, UNKNOWN)]
    if len(left) and not (rule and inventory.dry):
        raise FloodbookError(
            f"The column {column.name} of {file_name(inventory)} holds {listing(sorted(text.dropna().unique()), 20)}, "
            f"of which {listing(sorted(left.unique()))} cannot be read as flooded, dry or unknown. Set "
            f"`{setting}: {column.name}`, and say which are which, as in `flooded: [A, AE]` and `dry: [X]`."
        )
    return np.select([flooded, dry], [1, 0], np.nan)


def _under(values: np.ndarray, sample: np.ndarray, bound: float) -> np.ndarray:
    """Where values are at or under a bound. The few negative ones of a `sample` are codes, as -1 for cloud is."""
    under = values <= values.dtype.type(bound)
    if bound < 0 or not (values < 0).any() or len(np.unique(sample[sample < 0])) > MOST_FILLS:
        return under
    return under & (values >= 0)


def _lists_no_value(dry: list[float | str] | None) -> bool:
    """Whether `dry` leaves it to a bound in `flooded`, at or under which all is dry."""
    return set(dry or ()) <= {"nodata"}


def _is_label(name: str, found: pd.Series) -> bool:
    """Whether a column plainly is the label, by its name and its distinct values."""
    understood = re.fullmatch(LIKELY_LABEL_NAME, name) and says(found, f"{FLOODED}|{DRY}|{UNKNOWN}").all()
    return bool(len(found) and (understood or re.fullmatch(LABEL_NAME, name)))


def _may_mix(name: str, found: pd.Series, are_points: bool, cover: float) -> bool:
    """Whether a column's name and distinct values suggest that some features are not floods."""

    def named(pattern: str) -> bool:
        return bool(re.search(pattern, name))

    def some(pattern: str) -> bool:
        return bool(says(found, pattern).any())

    classes, detail = _names_classes(name, are_points), named(DETAIL_NAME)
    if some(NO_FLOOD) or (classes and some("(zone )?[xd]|very low|(fz|zone) ?1")):
        return True
    if len(found) < 2 or says(found, A_FLOOD).all() or named(ID_NAME):
        return False
    yes_and_no = some(FLOODED) and some(DRY) and (~says(found, f"{FLOODED}|{DRY}|{UNKNOWN}")).sum() <= some("no")
    if yes_and_no or (some(OTHER_NO) and len(found) <= 3):
        return are_points or classes or named(f"{FLOOD_NAME}|{STATE_NAME}")
    if (some(r"0(\.0*)?") and (classes or named(DEPTH_NAME))) or (some("none") and named(FLOOD_NAME)):
        return True
    singles_out = some(rf"[\d ]*(flash )?\w*({FLOOD_NAME})\w*( water)?{_PLACE}") and not named(
        f"{FLOOD_NAME}|{CAUSE_NAME}"
    )
    is_coded = not are_points and not detail and named(VAGUE_NAME) and some(rf"{A_FLOOD}|\w\d?|\d+|low")
    return len(found) <= MOST_CLASSES and (classes or singles_out or is_coded or (cover > 0.5 and not detail))


def _names_classes(name: str, are_points: bool) -> bool:
    """Whether a column's name suggests classes of flooded and other land. A point's hazard or risk seldom does."""
    names = CLASS_NAME if are_points else f"{CLASS_NAME}|{HAZARD_NAME}"
    return bool(re.search(names, name)) and not re.search(DETAIL_NAME, name)


def words_of(name: str) -> str:
    """A column's name as words, without what is in brackets.

    >>> words_of("FloodZone_2 (m)")
    'flood zone 2'
    """
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|\(.*?\)|\[.*?\]", " ", str(name)))).casefold()


def _with_few_numbers(column: pd.Series) -> pd.Series:
    """A column without most of its numbers other than 0 and 1, which only show that it has too many for classes."""
    column = column.dropna().astype(str).drop_duplicates()
    amounts = pd.to_numeric(column, errors="coerce")
    others = amounts.notna() & ~amounts.isin([0, 1])
    return column[~others | (others.cumsum() <= 10 * MOST_CLASSES)]


def _distinct(column: pd.Series) -> pd.Series:
    """A column's different values as text, without blanks."""
    text = as_text(column.dropna().astype(str).drop_duplicates()).dropna()
    return text[~text.str.casefold().duplicated()]


def says(text: pd.Series, words: str) -> pd.Series:
    """Which values match a pattern whole, in any case and with spaces for their punctuation."""
    pattern = re.compile(words, re.IGNORECASE)
    return text.isin([one for one in text.dropna().unique() if pattern.fullmatch(re.sub(r"[-_ ]+(?=\D)", " ", one))])


def _listed(text: pd.Series, listed: list[float | str]) -> pd.Series:
    wanted = as_text(pd.Series(listed, dtype=object)).dropna().str.casefold()
    found = text.str.casefold().isin(wanted) | (text.isna() & ("nodata" in listed))
    for number, words in ((1, FLOODED), (0, DRY)):  # YAML reads yes and no as 1 and 0
        found |= says(text, words) & (number in listed)
    return found
