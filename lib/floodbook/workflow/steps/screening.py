"""Screening in every split of a study, and what the report says of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from sklearn.base import clone

from floodbook.catalogue import describe
from floodbook.evaluation.validation import training_rows
from floodbook.messages import note, progress
from floodbook.parallel import cluster_map
from floodbook.sampling.splits import Split
from floodbook.screening.selection import FactorScreen
from floodbook.workflow.study import Study
from floodbook.workflow.study.plan import check_named_factors


def screen_settings(study: Study, points: pd.DataFrame) -> dict[str, Any]:
    """A study's `screening` as the arguments of `FactorScreen`, once the factors that it names are found."""
    check_named_factors(study, describe(points))
    return study.screening.model_dump()


def study_screen(study: Study) -> FactorScreen:
    """The selector that a study's `screening` describes."""
    return FactorScreen(**study.screening.model_dump(), random_state=study.seed)


def screen_splits(screen: FactorScreen, points: pd.DataFrame, splits: Sequence[Split]) -> dict[str, FactorScreen]:
    """Fit a copy of the selector to each split's `factors`, at its training points alone.

    VSURF grows all of its trees only in the first split, whose fits make the maps.
    """

    def fit(split: Split) -> FactorScreen:
        X, y = training_rows(points, split.training["points"], screen.random_state or 0)
        own = clone(screen).set_params(light=screen.light or split.name != splits[0].name)
        return own.fit(X[list(describe(X) if split.factors is None else split.factors)], y)

    fitted = progress(cluster_map(fit, splits), "Screening", len(splits))
    return {split.name: own for split, own in zip(splits, fitted, strict=True)}


def note_screening(screen: FactorScreen) -> None:
    """Say which factors went, and which stayed although they fail a limit."""
    dropped, over = (
        "; ".join(f"{name} ({reason})" for name, reason in screen.reasons(kept).items()) for kept in (False, True)
    )
    if dropped:
        note(f"Screening dropped {dropped}. No limit drops a factor that is listed in `screening.keep`.")
    if over:
        note(f"These factors fail a screening limit and were kept, so read their importances with care: {over}.")


def screening_facts(screens: Mapping[str, FactorScreen], points: int) -> dict[str, Any]:
    """What each split kept, what screening did to the first split's `points`, and which factors came and went."""
    kept, first = {split: screen.kept_ for split, screen in screens.items()}, next(iter(screens.values()))
    spared = {name for test in first.limits() for name in first.spared(test, first.kept_)}
    summary = {
        "limits": list(first.limits().items()),
        "dropped": first.reasons(kept=False),
        "over_limit": first.reasons(kept=True),
        "protected": [name for name in first.kept_ if name in spared],
        "unsteady": [name for name in first.table_["factor"] if len({name in own for own in kept.values()}) > 1],
        "points": points,
    }
    return {"kept": kept, "screening": summary}
