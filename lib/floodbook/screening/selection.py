"""Which factors the models get."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from floodbook.catalogue import Factor
from floodbook.messages import FloodbookError
from floodbook.screening.collinearity import Collinearity, associations, bin_factor, gain_ratios, written_vif
from floodbook.screening.vsurf import Vsurf, run_vsurf
from floodbook.workflow.study.schema import Screening

FEWEST = 2
VIF_TIE = 0.9  # two factors that repeat each other have nearly the same VIF, and chance decides which is higher


@dataclass(frozen=True, eq=False)
class Selection:
    """The outcome of screening one training set."""

    kept: list[str]
    """The factors to use, in their given order."""
    table: pd.DataFrame
    """Each factor's `vif` before screening and `final_vif` after, its `gain_ratio`, whether it is `kept`, and the
    `reason` against it: why it went, or the limits that it fails though it stays."""
    vsurf: Vsurf | None

    def reasons(self, kept: bool) -> dict[str, str]:
        """The reason against each dropped factor, or against each kept one that fails a limit."""
        return {row.factor: row.reason for row in self.table.itertuples() if row.reason and row.kept == kept}


def screen(
    X: pd.DataFrame, y: ArrayLike, factors: dict[str, Factor], settings: Screening, seed: int, light: bool = False
) -> Selection:
    """Screen `factors` on training samples, by each of the settings' limits in turn.

    A factor that does not vary always goes. No limit takes the last two. `light` is passed to `run_vsurf`.
    """
    varying = {name: factor for name, factor in factors.items() if X[name].nunique() > 1}
    if not varying:
        raise FloodbookError(
            f"None of the factors ({', '.join(factors)}) varies among the training samples. "
            "Check that the layers cover the inventory, or name others in `factors`."
        )
    gains, collinearity = gain_ratios(X, y, factors), Collinearity(X, varying)
    before, vsurf = collinearity.vif(list(varying)), None
    strengths = associations(X, varying) if settings.correlation else pd.DataFrame()
    sieve = _Sieve(varying, gains[list(varying)])
    for test, limit in settings.limits().items():
        sieve.spared = spared_factors(settings, test, varying)
        if test == "gain_ratio":
            sieve.by_gain(limit)
        elif test == "correlation":
            classes = {name: len(np.unique(bin_factor(X[name], factor))) for name, factor in varying.items()}
            sieve.by_correlation(strengths, classes, limit)
        elif test == "vif":
            sieve.by_vif(collinearity, before, limit)
        else:
            vsurf = run_vsurf(X, y, {name: varying[name] for name in sieve.left}, seed, light)
            sieve.by_vsurf(vsurf, limit)

    kept = [name for name in varying if name in sieve.left]
    after = collinearity.vif(kept)
    reasons = {name: "constant" if X[name].count() else "no values" for name in factors if name not in varying}
    for name in kept:
        others = strengths.loc[name, kept].drop(name) if settings.correlation else pd.Series()
        failed = [
            _low_gain(gains[name], settings.gain_ratio),
            _high_correlation(others, settings.correlation),
            _high_vif(after[name], settings.vif, "after"),
            _unchosen(name, vsurf, settings.vsurf),
        ]
        reasons[name] = ", and ".join(filter(None, failed))
    table = pd.DataFrame(index=pd.Index(list(factors), name="factor"))
    table = table.assign(
        vif=before,
        final_vif=after,
        gain_ratio=gains,
        kept=table.index.isin(kept),
        reason=pd.Series(reasons | sieve.reasons),
    )
    return Selection(kept, table.reset_index(), vsurf)


def spared_factors(settings: Screening, test: str, names: Iterable[str]) -> list[str]:
    """Those of these factors that a test, such as `vif`, may not drop."""
    further = settings.vif_keep if test == "vif" else []
    return [name for name in names if not settings.drop or further == "all" or name in (*settings.keep, *further)]


def summarise(selections: Mapping[str, Selection], mapped: str, settings: Screening) -> dict[str, Any]:
    """What screening did in the `mapped` models' split, and which factors fared differently in other splits."""
    chosen = selections[mapped]
    sets = [set(selection.kept) for selection in selections.values()]
    spared = {name for test in settings.limits() for name in spared_factors(settings, test, chosen.kept)}
    return {
        "limits": list(settings.limits().items()),
        "dropped": chosen.reasons(kept=False),
        "over_limit": chosen.reasons(kept=True),
        "protected": [name for name in chosen.kept if name in spared],
        "unsteady": [name for name in chosen.table["factor"] if len({name in kept for kept in sets}) > 1],
    }


class _Sieve:
    """The factors still in, the most informative first, and why the others went."""

    def __init__(self, factors: dict[str, Factor], gains: pd.Series) -> None:
        self.factors, self.gains = factors, gains
        self.left: list[str] = list(gains.round(12).sort_values(ascending=False, kind="stable").index)
        self.spared: list[str] = []
        self.reasons: dict[str, str] = {}

    def drop(self, name: str, reason: str) -> None:
        if reason and name not in self.spared and len(self.left) > FEWEST:
            self.left.remove(name)
            self.reasons[name] = reason

    def by_gain(self, limit: float) -> None:
        for name in self.left[::-1]:
            self.drop(name, _low_gain(self.gains[name], limit))

    def by_correlation(self, strengths: pd.DataFrame, classes: dict[str, int], limit: float) -> None:
        """A factor goes only for its likeness to one that stays: a spared one, or a more informative one.

        Cramér's V is 1 when a mask repeats one class of many. So a class factor goes only if V is still over the limit
        when measured against all of its own classes; otherwise the coarser factor, which it holds, goes.
        """
        ranked = sorted(self.left, key=lambda name: name not in self.spared)
        for place, name in enumerate(ranked):
            for other in strengths.loc[name, ranked[:place]].sort_values(ascending=False, kind="stable").index:
                if name in self.left and other in self.left and strengths.loc[name, other] > limit:
                    whole = strengths.loc[name, other] * np.sqrt((classes[other] - 1) / max(classes[name] - 1, 1))
                    holds_it = self.factors[name].kind == "class" and whole <= limit
                    goes, stays = (other, name) if holds_it else (name, other)
                    self.drop(goes, _high_correlation(strengths.loc[goes, [stays]], limit))

    def by_vif(self, collinearity: Collinearity, before: pd.Series, limit: float) -> None:
        """The highest goes, or the least informative of those within a tenth of it; then all are worked out anew.

        The most informative factor of all stays, and the one that inflates it most goes in its place. If that is a
        class factor, which may hold far more than it explains, it goes only for a VIF of its own.
        """
        best, settled = self.left[0], list(self.spared)
        while len(self.left) > FEWEST:
            vif = collinearity.vif(self.left).drop(settled, errors="ignore")
            if not vif.max() > limit:
                break
            name = vif.index[(vif > limit) & (vif >= VIF_TIE * vif.max())][-1]
            if name != best:
                self.drop(name, _high_vif(before[name], limit, "before"))
                continue
            rest = {other: [own for own in self.left if own != other] for other in self.left[:0:-1]}
            cause = min(rest, key=lambda other: collinearity.vif(rest[other])[best])
            if cause in self.spared or self.factors[cause].kind == "class":
                settled.append(best)
            else:
                inflated = _high_vif(before[best], limit, "before")
                self.drop(cause, f"repeats {best}, the most informative factor, whose {inflated}")

    def by_vsurf(self, vsurf: Vsurf, step: str) -> None:
        for name in vsurf.table["factor"][::-1]:
            self.drop(name, _unchosen(name, vsurf, step))


def _low_gain(gain: float, limit: float | None) -> str:
    return f"gain ratio {gain:.3f} is under {limit:g}" if limit and gain < limit else ""


def _high_correlation(strengths: pd.Series, limit: float | None) -> str:
    over = limit and strengths.max() > limit
    return f"correlation {strengths.max():.2f} with {strengths.idxmax()} is over {limit:g}" if over else ""


def _high_vif(vif: float, limit: float | None, when: str) -> str:
    return f"VIF {written_vif(vif)} {when} screening is over {limit:g}" if limit and vif > limit else ""


def _unchosen(name: str, vsurf: Vsurf | None, step: str | None) -> str:
    return f"not in VSURF's {step} set" if vsurf and step and name not in vsurf.chosen(step) else ""
