"""Class breaks: equal intervals, quantiles, exact natural breaks, and the form of a user's own."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from floodbook.messages import FloodbookError, suggest

NO_CLASS = 255
AS_IS = "as_is"
"""The `ranks` of a factor whose values are ranks already."""
Method = Literal["equal", "quantile", "natural"]


def class_breaks(values: ArrayLike, count: int, method: Method) -> np.ndarray:
    """The `count - 1` inner bounds of classes, each the highest value of its class. Missing values are ignored.

    Where ties leave too few distinct classes, bounds repeat and the classes between them are empty: the lowest value
    is always in the first class and, unless all are equal, the highest is in the last.

    >>> class_breaks([1, 2, 3, 10, 11, 30], 3, "natural")
    array([ 3., 11.])
    """
    methods = {"equal": _equal, "quantile": _quantile, "natural": _natural}
    if method not in methods:
        raise FloodbookError(f"'{method}' is not a way to set class breaks. {suggest(method, methods)}")
    if not 1 <= count < NO_CLASS:
        raise FloodbookError(f"Cannot make {count} classes. Ask for 1 to {NO_CLASS - 1}.")
    ordered = np.sort(values, axis=None)
    ordered = ordered.astype(np.result_type(ordered, np.float32), copy=False)
    infinity = ordered.dtype.type(np.inf)
    ordered = ordered[ordered.searchsorted(-infinity, "right") : ordered.searchsorted(infinity)]
    if not len(ordered):
        raise FloodbookError("Cannot set class breaks, because every value is missing.")
    return methods[method](ordered, count).astype(np.float64)


def classify(values: ArrayLike, bounds: ArrayLike) -> np.ndarray:
    """Each value's class as uint8, from 1 up, and 255 where it is NaN. A value on a bound is in the class below it.

    >>> classify([1, 3, 4, np.nan], [3, 11])
    array([  1,   1,   2, 255], dtype=uint8)
    """
    values = np.asarray(values)
    classes = np.ones(values.shape, np.uint8)
    for bound in np.asarray(bounds).tolist():
        classes += (values > bound).view(np.uint8)
    classes[np.isnan(values)] = NO_CLASS
    return classes


def rating_fault(breaks: Any, ranks: Any) -> str:
    """What is wrong with a user's breaks and ranks, whatever the factor; or "" if nothing.

    >>> rating_fault([2, 5], [5, 3])
    '2 breaks make 3 classes, but there are 2 ranks. Give one for each class, from the lowest values up.'
    """
    by_class, as_is = isinstance(ranks, Mapping), isinstance(ranks, str) and ranks == AS_IS
    for name, given in (("breaks", breaks), ("ranks", list(ranks.values()) if by_class else None if as_is else ranks)):
        if given is not None and not _are_numbers(given):
            return f"`{name}` must be numbers, such as [1, 2.5]{f', or the word {AS_IS}' * (name == 'ranks')}."
    if breaks is None:
        forms = f"give `breaks` with a list of `ranks`; or `ranks` by class, such as {{11: 5, 41: 1}}; or {AS_IS}."
        return "" if by_class or as_is else forms
    if (np.diff(np.array(breaks, np.float32)) <= 0).any():
        return "`breaks` must rise, with none twice. List them, and the `ranks`, from the lowest values up."
    if by_class or as_is:
        return "with `breaks`, `ranks` is a list, from the lowest values up."
    if ranks is not None and len(ranks) != len(breaks) + 1:
        ends = " Leave the lowest and the highest value out of `breaks`." * (len(ranks) == len(breaks) - 1)
        return (
            f"{len(breaks)} breaks make {len(breaks) + 1} classes, but there are {len(ranks)} ranks. Give one for "
            f"each class, from the lowest values up.{ends}"
        )
    return ""


def _are_numbers(given: Any) -> bool:
    values = np.array(given, object)
    return values.ndim == 1 and values.size > 0 and all(isinstance(one, Real) and math.isfinite(one) for one in values)


def _equal(ordered: np.ndarray, count: int) -> np.ndarray:
    return np.linspace(float(ordered[0]), float(ordered[-1]), count + 1)[1:-1]


def _quantile(ordered: np.ndarray, count: int) -> np.ndarray:
    ranks = (np.arange(1, count) * len(ordered) - 1) // count
    below_highest = max(int(ordered.searchsorted(ordered[-1])) - 1, 0)
    return ordered[np.minimum(ranks, below_highest)]


def _natural(ordered: np.ndarray, count: int) -> np.ndarray:
    """Fisher's (1958) exact partition of least squares, searched only where a break can lie."""
    from floodbook._kernels.breaks import best_partitions

    blocks = max(2 * math.isqrt(len(ordered)), count)
    # Blocks narrow in both rank and value, so that neither dense runs nor long tails loosen the bound below.
    tops = np.concatenate([_quantile(ordered, blocks), _equal(ordered, blocks).astype(ordered.dtype)])
    edges = np.unique(np.r_[0, ordered.searchsorted(tops, "right"), len(ordered)])
    opened = _may_hold_a_break(ordered, edges, count)
    inner = [
        start + 1 + np.flatnonzero(np.diff(ordered[start:stop]))
        for start, stop in zip(edges[:-1][opened], edges[1:][opened], strict=True)
    ]
    cuts = np.unique(np.concatenate([edges, *inner]))
    distinct = len(cuts) - 1
    if distinct <= count:  # a class for each value, spread from the first class to the last
        return ordered[cuts[1 + np.arange(count - 1) * (distinct - 1) // max(count - 1, 1)] - 1]
    _, starts = best_partitions(cuts.astype(np.float64), _running_sums(ordered, cuts), count)
    chosen = [distinct]
    for classes in range(count, 1, -1):
        chosen.append(starts[classes, chosen[-1]])
    return ordered[cuts[chosen[:0:-1]] - 1]


def _running_sums(ordered: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The sum of the values before each cut, measured from the median to keep their precision."""
    sums = np.add.reduceat(ordered, cuts[:-1], dtype=np.float64) - np.diff(cuts) * float(ordered[len(ordered) // 2])
    return np.r_[0.0, np.cumsum(sums)]


def _may_hold_a_break(ordered: np.ndarray, edges: np.ndarray, count: int) -> np.ndarray:
    """Which blocks might have a break of the best partition inside them.

    Moving a block's values out to its two ends, keeping their mean, cannot lessen the variance that any set of class
    centres explains. So if, even then, no partition that splits the block explains as much as the best one made of
    whole blocks, the block is safe to keep whole.
    """
    from floodbook._kernels.breaks import best_partitions

    positions, sums = edges.astype(np.float64), _running_sums(ordered, edges)
    to_beat = best_partitions(positions, sums, count)[0][count, -1]
    low, high = ordered[[edges[:-1], edges[1:] - 1]].astype(np.float64) - float(ordered[len(ordered) // 2])
    sizes, varied = np.diff(positions), high > low
    at_low = np.clip((sizes * high - np.diff(sums)) / np.where(varied, high - low, 1), 0.5, sizes - 0.5)
    at_low_sums = at_low * low
    between = np.arange(1, len(edges))
    positions = np.insert(positions, between, positions[:-1] + at_low)
    sums = np.insert(sums, between, sums[:-1] + at_low_sums)
    before, _ = best_partitions(positions, sums, count - 1)
    after, _ = best_partitions(-positions[::-1], sums[::-1].copy(), count - 1)
    at_best = (before[1:] + after[:0:-1, ::-1]).max(axis=0, initial=0)[1::2]
    return varied & (at_best >= to_beat * (1 - 1e-12))
