"""Posterior bands of the curves, over the data's histogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from diffbayes.errors import InputError
from diffbayes.plots import evidence, style
from diffbayes.plots.panels import figure_of, panels
from diffbayes.results.posterior import Posterior
from diffbayes.results.tables import CURVES, central_points
from diffbayes.runtime import numerics
from diffbayes.validation import one_of

_USUAL = ("drift", "sigma2", "density")
_FOR_WINDOWS = ("free_energy", "diffusivity")
_POINTS = 400
# The share of a panel's height for a histogram that has no scale there.
_BACKDROP = 0.2
# A band may widen the y-limits by this many times its median width.
_MOST_WIDTHS = 3.0

Curve = str | xr.DataArray


@numerics()
def plot_fit(
    posterior: Posterior,
    ax: Any = None,
    *,
    curves: Curve | Sequence[Curve] | None = None,
    x: ArrayLike | None = None,
    probability: float = 0.9,
    histogram: bool = True,
    color: Any = style.BLUE,
) -> Figure:
    """The median and a pointwise band of each curve, in a panel of its own.

    Args:
        ax: One Axes for each curve, a single one to divide, or None for a new figure.
        curves: Of "drift", "sigma2", "diffusivity", "density" and "free_energy", or draws
            (chain, draw, x) such as a committor. By default b, σ² and μ; a new figure of biased
            series also has the free energy and D.
        x: Where to draw the named curves. By default, over the visited range.
        probability: That of the band.
        histogram: Show where the data lie. It has a scale only under μ, and only without biases.
        color: That of the curves, to tell fits in the same axes apart.
    """
    if curves is None:
        curves = _USUAL + _FOR_WINDOWS * (ax is None and evidence.is_biased(posterior))
    chosen = _evaluate(posterior, [curves] if isinstance(curves, Curve) else curves, x)
    bands = [evidence.low_median_high(draws, probability) for draws in chosen]
    axes = panels(ax, len(chosen))
    data, central = evidence.histogram(posterior), central_points(posterior, 200)[[0, -1]]
    for panel, draws, quantiles in zip(axes, chosen, bands, strict=True):
        earlier = panel.get_ylim() if panel.lines else ()
        points, to_scale = draws["x"].values, draws.name == "density"
        if histogram:
            _draw_histogram(panel, posterior, data, to_scale)
        low, median, high = quantiles
        style.band(panel, points, low, high, color, label=f"{100 * probability:g}% band")
        panel.plot(points, median, color=color, label="median")
        # A well at a wall must not hide behind the axis.
        margin = 0.025 * np.ptp(points)
        panel.set_xlim(points[0] - margin, points[-1] + margin)
        informed = (points >= central[0]) & (points <= central[1])
        _limit(panel, str(draws.name), quantiles[:, informed] if informed.any() else quantiles)
        if earlier:
            both = *earlier, *panel.get_ylim()
            panel.set_ylim(min(y for y in both if y > 0 or panel.get_yscale() != "log"), max(both))
        if draws.name == "drift":
            panel.axhline(0, color=style.GREY, linewidth=0.6, zorder=1)
        style.label_axes(
            panel, style.state_label(posterior), style.quantity_label(posterior, draws)
        )
        if draws.name in evidence.KINETIC_CURVES and not posterior.diagnostics.sigma2_identified:
            style.warn(panel, "not identified" if draws.name == "drift" else "a lower bound only")
    untitled = next((panel for panel in axes if not panel.get_title("left")), axes[0])
    if untitled.get_legend() is None:
        style.legend_above(untitled)
    return figure_of(axes[0])


def plot_curve(posterior: Posterior, curve: Curve, ax: Any = None, **options: Any) -> Figure:
    """One curve in one Axes, with the options of `plot_fit`."""
    return plot_fit(posterior, ax, curves=[curve], **options)


def _evaluate(
    posterior: Posterior, curves: Sequence[Curve], x: ArrayLike | None
) -> list[xr.DataArray]:
    few = evidence.thinned(posterior)
    x = np.linspace(*posterior.visited, _POINTS) if x is None else x
    chosen = [
        one if isinstance(one, xr.DataArray) else getattr(few, one_of(one, "curve", CURVES))(x)
        for one in curves
    ]
    if not chosen:
        raise InputError(f"curves is empty; choose from {', '.join(map(repr, CURVES))}.")
    for draws in chosen:
        if draws.dims != ("chain", "draw", "x") or draws.sizes["x"] < 2:
            raise InputError(
                "A curve needs the dimensions (chain, draw, x) and at least two points, but "
                f"{draws.name} has {dict(draws.sizes)}. Give an array of points as x."
            )
    return [draws.sortby("x") for draws in chosen]


def _draw_histogram(
    ax: Axes, posterior: Posterior, data: evidence.Histogram, under_density: bool
) -> None:
    biased = evidence.is_biased(posterior)
    heights, transform = data.density, ax.transData
    if biased or not under_density:
        heights, transform = _BACKDROP * heights / heights.max(), ax.get_xaxis_transform()
    ax.stairs(
        heights,
        data.edges,
        fill=True,
        color=style.PALE_GREY,
        linewidth=0,
        transform=transform,
        zorder=0,
        label="biased data" if biased else "data",
    )


def _limit(ax: Axes, name: str, quantiles: np.ndarray) -> None:
    """Fit the y-limits to the band where the data hold it, and let it run off elsewhere."""
    finite = quantiles[:, np.isfinite(quantiles).all(axis=0)]
    if not finite.size:
        return
    low, median, high = finite
    reach = _MOST_WIDTHS * np.median(high - low)
    shown = np.r_[np.maximum(low, median - reach), np.minimum(high, median + reach)]
    if name in ("sigma2", "diffusivity"):
        style.scale_positive(ax, shown)
    elif name in ("density", "forecast"):
        ax.set_ylim(0, 1.15 * high.max() or 1)
    else:
        shown = np.r_[shown, 0] if name == "drift" else shown
        margin = 0.15 * np.ptp(shown) or 1
        ax.set_ylim(shown.min() - margin, shown.max() + margin)
