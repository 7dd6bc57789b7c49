"""The fan chart of a forecast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from diffbayes.plots import evidence, style
from diffbayes.plots.panels import figure_of, panels
from diffbayes.results.posterior import Posterior
from diffbayes.runtime import numerics
from diffbayes.validation import positive_number, tails

_HORIZONS = 16
# The process's own spread dwarfs that between draws, so few are needed.
_DRAWS = 100


@numerics()
def plot_forecast(
    posterior: Posterior,
    x0: float,
    horizon: float,
    ax: Any = None,
    *,
    probabilities: Sequence[float] = (0.5, 0.9),
    color: Any = style.BLUE,
) -> Figure:
    """The predictive median and central intervals of the state, from `x0` up to `horizon`."""
    # The fan opens as the root of time.
    times = positive_number(horizon, "horizon") * np.linspace(0, 1, _HORIZONS + 1) ** 2
    widest_first = sorted(np.atleast_1d(probabilities), reverse=True)
    levels = [0.5, *(level for probability in widest_first for level in tails(probability))]
    later = evidence.thinned(posterior, _DRAWS).forecast_quantiles(x0, times[1:], levels)
    median, *ends = np.vstack([np.full(len(levels), x0), later.values]).T
    (panel,) = panels(ax, 1)
    for rank, probability in enumerate(widest_first):
        low, high = ends[2 * rank : 2 * rank + 2]
        alpha = 0.4 * (rank + 1) / len(widest_first)
        style.band(panel, times, low, high, color, alpha=alpha, label=f"{100 * probability:g}%")
    panel.plot(times, median, color=color, label="median")
    panel.margins(x=0)
    style.label_axes(panel, style.time_label(posterior, "time ahead"), posterior.name)
    if not posterior.diagnostics.sigma2_identified:
        style.warn(panel, "σ² is a lower bound: the fan may open faster")
    style.legend_above(panel)
    return figure_of(panel)
