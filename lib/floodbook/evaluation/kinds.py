"""Which kind of flooding a map or a record shows: from the main rivers, the sea, or streams and rain."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from floodbook.messages import FloodbookError

SEA, MAIN, LOCAL, OTHER = "the sea or tidal water", "main rivers", "streams and rain", "none of these"
STREAMS = ("tributary_height", "stream_height", "brook_height")
KINDS = {"sea_height": SEA, "river_height": MAIN} | dict.fromkeys([*STREAMS, "runoff_height", "position_100m"], LOCAL)
"""What floods the ground that is low by each factor."""
HEAD_STARTS = {SEA: 1.07, MAIN: 1.05, LOCAL: 1}
"""These settle near ties, since the other heights are measured from the coast and the main rivers too."""
LEAST_GAIN = 0.02
"""The CSI that a further factor must add."""


def flood_kinds(X: pd.DataFrame, flooded: ArrayLike) -> pd.Series:
    """Share a flood out among the main rivers, the sea, and streams and rain, by the ground that it covers.

    The flood is redrawn as all ground under some height above one kind of water, and then above others, for as long as
    that raises the CSI. So this tells what the flood looks like, and cannot prove its cause. Brooks, gullies and
    ponded rain look too alike to part, and a flood that a levee shaped may look like none of them.

    Parameters
    ----------
    X : DataFrame
        Cells drawn evenly from the area, with some of `Recommended().own_factors`. A kind needs its own factor.
    flooded : array of bool
        For each row, whether it flooded, or whether a model says so.

    Returns
    -------
    pandas.Series
        The share of the flooded rows by kind, the greatest first; "none of these" has the rest. It is empty if all
        rows, or none, are flooded.

    Examples
    --------
    >>> import floodbook as fb
    >>> import pandas as pd
    >>> X = pd.DataFrame({"river_height": [0, 1, 2, 5, 8, 20, 30], "brook_height": [0, 1, 2, 1, 2, 0, 4]})
    >>> fb.flood_kinds(X, [1, 1, 1, 0, 0, 1, 0]).to_dict()
    {'main rivers': 0.75, 'streams and rain': 0.25}
    """
    wet, heights = np.asarray(flooded) == 1, {name: X[name].to_numpy(float) for name in KINDS if name in X}
    if not heights or wet.shape != (len(X),):
        raise FloodbookError(f"Give a label for each row, and at least one of these factors: {', '.join(KINDS)}.")
    stages = _fit_stages(heights, wet) if 0 < wet.mean() < 1 else {}
    names = [name for name in KINDS if name in stages]
    kinds = np.select(
        [*(heights[name] <= stages[name] for name in names), wet], [*(KINDS[name] for name in names), OTHER], ""
    )
    # The streams include the main rivers, so what lies as low above those is theirs.
    of_streams = max((stages[name] for name in names if name in STREAMS), default=-np.inf)
    kinds = np.where((kinds == LOCAL) & (heights.get("river_height", np.inf) <= of_streams), MAIN, kinds)
    return pd.Series(kinds[wet & ~wet.all()], name="kind").value_counts(normalize=True).rename("share")


def _fit_stages(heights: dict[str, np.ndarray], flooded: np.ndarray) -> dict[str, float]:
    """For each factor that earns its place, the height up to which the ground is flooded."""
    stages: dict[str, float] = {}
    reached = flooded.mean()  # the CSI of calling every row flooded

    def refitted(name: str) -> tuple[float, float]:
        others = (heights[other] <= stage for other, stage in stages.items() if other != name)
        return _best_stage(heights[name], flooded, np.any([np.zeros_like(flooded), *others], axis=0))

    while trials := {name: refitted(name) for name in heights if name not in stages}:
        chosen = max(trials, key=lambda name: (trials[name][0] - reached) * HEAD_STARTS[KINDS[name]])
        if trials[chosen][0] - reached < LEAST_GAIN:
            break
        stages[chosen] = trials[chosen][1]
        for name in stages:  # the earlier ones rose too high, to catch what the new one now does
            reached, stages[name] = refitted(name)
    return stages


def _best_stage(heights: np.ndarray, flooded: np.ndarray, called: np.ndarray) -> tuple[float, float]:
    """The best CSI from also calling the rows up to some height flooded, and that height."""
    free = np.flatnonzero(~called & np.isfinite(heights))
    stages, places = np.unique(np.append(heights[free], -np.inf), return_inverse=True)
    hits, alarms = (
        np.sum(called & label) + np.bincount(places[:-1], label[free], len(stages)).cumsum()
        for label in (flooded, ~flooded)
    )
    csi = hits / (flooded.sum() + alarms)
    return float(csi.max()), float(stages[csi.argmax()])
