"""Timescales and the diffusivity of fits at several lags."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diffbayes.plots import evidence, style
from diffbayes.plots.panels import figure_of, panels
from diffbayes.results.posterior import Posterior
from diffbayes.runtime import numerics

_PROBABILITY = 0.9
_MODES = (("slowest", style.BLUE, "o"), ("second", style.ORANGE, "s"))


@numerics()
def plot_lag_scan(
    fits: Mapping[int, Posterior], x: np.ndarray, suggested: int | None, ax: Any = None
) -> Figure:
    """Medians and 90% intervals. Where the data behave as a diffusion, the lag changes neither."""
    ordered = dict(sorted(fits.items()))
    times, diffusivities = panels(ax, 2)
    _draw_timescales(times, ordered, suggested)
    _draw_diffusivities(diffusivities, ordered, x, suggested)
    return figure_of(times)


def _draw_timescales(ax: Axes, fits: dict[int, Posterior], suggested: int | None) -> None:
    lags, first = np.array(list(fits)), next(iter(fits.values()))
    draws = [evidence.thinned(one).timescales(len(_MODES)) for one in fits.values()]
    quantiles = np.array([evidence.low_median_high(one, _PROBABILITY) for one in draws])
    sound = np.array([one.diagnostics.ok for one in fits.values()])
    for (name, color, marker), (low, median, high) in zip(_MODES, quantiles.T, strict=True):
        ax.vlines(lags, low, high, color=color, linewidth=1)
        ax.plot(lags, median, marker=marker, markersize=4, color=color, linewidth=1, label=name)
    if not sound.all():
        failed = lags[~sound], quantiles[~sound, 1, 0]
        ax.plot(*failed, "kx", markersize=8, label="diagnostics fail")
    steps = np.array([one.dt for one in fits.values()])
    style.band(ax, lags, 0, steps, style.PALE_GREY, alpha=1, zorder=0, label="under one step")
    if suggested is not None:
        ax.axvline(suggested, color=style.GREY, linestyle=":", label="suggested")
    shown = np.r_[quantiles[np.isfinite(quantiles) & (quantiles > 0)], steps.max()]
    style.logarithmic(ax, shown.min() / 2, shown.max() * 3)
    ax.set_xscale("log")
    ax.set_xticks(lags, [str(lag) for lag in lags])
    ax.set_xticks([], minor=True)
    style.label_axes(ax, "lag (rows)", style.time_label(first, "relaxation time"))
    style.legend(ax, ncols=2)


def _draw_diffusivities(
    ax: Axes, fits: dict[int, Posterior], x: np.ndarray, suggested: int | None
) -> None:
    colors, shown = colormaps["viridis"](np.linspace(0, 0.85, len(fits))), []
    for (lag, one), color in zip(fits.items(), colors, strict=True):
        draws = evidence.thinned(one).diffusivity(x)
        low, median, high = evidence.low_median_high(draws, _PROBABILITY)
        remark, dashes = " (suggested)" * (lag == suggested), "-"
        if not one.diagnostics.ok:
            remark = " (lower bound)" if not one.diagnostics.sigma2_identified else " (fails)"
            dashes = "--"
        style.band(ax, x, low, high, color, alpha=0.15)
        ax.plot(x, median, dashes, color=color, label=f"lag {lag}{remark}")
        shown += [low, median] if not one.diagnostics.sigma2_identified else [low, high]
    style.scale_positive(ax, np.concatenate(shown))
    ax.margins(x=0)
    style.label_axes(ax, style.state_label(one), style.quantity_label(one, draws))
    style.legend(ax, ncols=1 + (len(fits) > 3))
