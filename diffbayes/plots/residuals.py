"""The residuals behind the model check, beside what chance allows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.special import ndtr, ndtri, pdtrik

from diffbayes.plots import style
from diffbayes.plots.panels import figure_of, panels
from diffbayes.results.residual_tests import clipped
from diffbayes.results.residuals import Residuals
from diffbayes.results.verdict import Verdict
from diffbayes.runtime import numerics
from diffbayes.validation import tails

_CHANCE = 0.95
_SDS = float(ndtri((1 + _CHANCE) / 2))
_LAGS = 10
_MOST_PAIRS = 100_000
_POINTS: dict[str, Any] = {"markersize": 4, "linewidth": 1}


@numerics()
def plot_check(verdict: Verdict, ax: Any = None) -> Figure:
    """The residuals' law, memory, spread at longer lags and course in time.

    A true diffusion keeps 95% of the points within the grey bands.
    """
    law, memory, spread, course = panels(ax, 4)
    _draw_law(law, verdict.residuals.z)
    _draw_memory(memory, verdict.residuals)
    _draw_spread(spread, verdict)
    _draw_course(course, verdict.residuals)
    return figure_of(law)


def _chance(ax: Axes, x: np.ndarray, centre: float, sd: np.ndarray) -> None:
    if len(x) == 1:
        x = x + np.array([-0.25, 0.25])
    style.band(ax, x, centre - _SDS * sd, centre + _SDS * sd, style.PALE_GREY, alpha=1)
    ax.axhline(centre, color=style.GREY, linewidth=0.6)


def _draw_law(ax: Axes, z: np.ndarray) -> None:
    """On a logarithmic scale, where jumps show."""
    bins, reach = (43 if len(z) > 2000 else 21), 5.25
    counts, edges = np.histogram(z, bins, (-reach, reach))
    middles, expected = (edges[1:] + edges[:-1]) / 2, len(z) * np.diff(ndtr(edges))
    floor = 0.5
    low, high = (np.fmax(np.ceil(pdtrik(tail, expected)), floor) for tail in tails(_CHANCE))
    label = f"{_CHANCE:.0%} by chance"
    style.band(ax, middles, low, high, style.PALE_GREY, alpha=1, label=label)
    ax.plot(middles, expected, color=style.GREY, linewidth=0.6)
    ax.plot(middles[counts > 0], counts[counts > 0], "o", color=style.BLUE, **_POINTS)
    style.logarithmic(ax, floor, 4 * float(max(counts.max(), high.max())))
    style.label_axes(ax, "residual (sds)", "number of steps", "Law of the residuals")
    style.legend(ax, loc="upper left")


def _draw_memory(ax: Axes, residuals: Residuals) -> None:
    z, run = clipped(residuals), np.cumsum(~residuals.follows)
    later = np.arange(0, len(z), -(-len(z) // _MOST_PAIRS))
    lags = np.arange(1, _LAGS + 1)
    correlations, counts = np.full((2, _LAGS), np.nan), np.full(_LAGS, np.nan)
    for index, lag in enumerate(lags):
        now = later[later >= lag]
        now = now[run[now] == run[now - lag]]
        if len(now) >= 10:
            pairs, counts[index] = np.array([z[now], z[now - lag]]), len(now)
            with np.errstate(invalid="ignore"):  # every residual may be clipped alike
                correlations[:, index] = [np.corrcoef(a)[0, 1] for a in (pairs, np.abs(pairs))]
    _chance(ax, lags, 0, counts**-0.5)
    ax.plot(lags, correlations[0], "o-", color=style.BLUE, label="residuals", **_POINTS)
    ax.plot(lags, correlations[1], "s--", color=style.ORANGE, label="their sizes", **_POINTS)
    ax.set_xticks(lags)
    style.label_axes(ax, "steps apart", "correlation", "Memory")
    _legend_above_points(ax)


def _draw_spread(ax: Axes, verdict: Verdict) -> None:
    places = np.arange(len(verdict.spread))
    _chance(ax, places, 1, np.sqrt(2 / verdict.counts.to_numpy()))
    ax.plot(places, verdict.spread.to_numpy(), "o-", color=style.BLUE, **_POINTS)
    ax.set_xticks(places, [str(multiple) for multiple in verdict.spread.index])
    ax.margins(y=0.15)
    style.label_axes(ax, "steps ahead", "variance, observed / predicted", "Spread at longer lags")


def _draw_course(ax: Axes, residuals: Residuals) -> None:
    periods = int(np.clip(len(residuals.z) // 100, 2, 20))
    period, z = (residuals.progress * periods).astype(int), clipped(residuals)
    counts = np.bincount(period, minlength=periods)
    seen = counts > 0
    middles, counts = ((np.arange(periods) + 0.5) / periods)[seen], counts[seen]
    mean, square = (np.bincount(period, values, periods)[seen] / counts for values in (z, z**2))
    _chance(ax, middles, 0, counts**-0.5)
    _chance(ax, middles, 1, (2 * counts) ** -0.5)
    ax.plot(middles, mean, "o-", color=style.BLUE, label="mean", **_POINTS)
    ax.plot(middles, square**0.5, "s--", color=style.ORANGE, label="root mean square", **_POINTS)
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    style.label_axes(ax, "way through the data", "residual (sds)", "Course in time")
    _legend_above_points(ax)


def _legend_above_points(ax: Axes) -> None:
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.2 * (high - low))
    style.legend(ax, loc="upper right", ncols=2, handlelength=2, borderaxespad=0)
