"""Figures of what a weighted overlay rests on."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from floodbook.plot.style import DRY, FLOODED, Known, legend, name_rows, panel, styled


@styled
def sensitivity_plot(table: pd.DataFrame, factors: Any = None, ax: Axes | None = None, *, of: str = "area") -> Axes:
    """The share of the area that changes class as each factor's weight falls (to the left) or rises (to the right).

    Parameters
    ----------
    table : pandas.DataFrame
        From `weight_sensitivity`.
    factors : xarray.Dataset or pandas.DataFrame, optional
        The factors, or a table from `sample`, for their names in the figure.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    of : str
        What the shares are of, for the axis: "area", or "samples" for a table of those.

    Returns
    -------
    matplotlib.axes.Axes
    """
    known, shares = Known(factors), table.pivot_table("class_changed", "factor", "change", sort=False)
    shares = shares.loc[shares.max(axis=1).sort_values(ascending=False, kind="stable").index]
    axes = panel(ax, 1.4 + 0.32 * len(shares), 6.5)
    for side, colour in ((-1, DRY), (1, FLOODED)):
        changes = sorted(change for change in shares if np.sign(change) == side)
        for place, change in enumerate(changes):
            near = 1 - (place if side > 0 else len(changes) - 1 - place) / len(changes)
            label = "Removed" if change == -1 else f"Weight {change:+.0%}".replace("-", "−")
            style: dict[str, Any] = {"color": colour, "alpha": near, "zorder": 1 + near, "label": label}
            axes.barh(range(len(shares)), side * shares[change], 0.9 - 0.5 * near, **style)
    axes.axvline(0, color="black", linewidth=0.6, zorder=3)
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * abs(share):g}%")
    axes.set_xlabel(f"Share of the {of} in another class")
    name_rows([axes], (known[name].label for name in shares.index))
    legend(axes, ax is None, ncols=min(shares.shape[1], 5))
    return axes
