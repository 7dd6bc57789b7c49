"""What figures and reports need to know of a fit, at a cost that does not grow with it."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from diffbayes.curves.base import Curves
from diffbayes.results.posterior import Posterior
from diffbayes.validation import tails

# These mean nothing when σ² has only a lower bound.
KINETIC_CURVES = ("drift", "sigma2", "diffusivity")
_FEWEST_BINS, _MOST_BINS = 12, 70


class Histogram(NamedTuple):
    density: np.ndarray
    edges: np.ndarray


def thinned(posterior: Posterior, most: int = 1000) -> Curves:
    """At most about `most` draws, evenly spread along every chain."""
    stride = -(-posterior._draws // most)
    if stride == 1:
        return posterior
    return posterior._one(posterior.draws.parameters["coefficients"].values[:, ::stride])


def low_median_high(draws: xr.DataArray, probability: float) -> np.ndarray:
    low, high = tails(probability)
    pooled = draws.values.reshape(-1, *draws.shape[2:])
    # Interpolation would turn an infinite time into NaN.
    return np.quantile(pooled, [low, 0.5, high], axis=0, method="nearest")


def is_biased(posterior: Posterior) -> bool:
    return any(bias is not None for bias in posterior.observations.biases)


def histogram(posterior: Posterior) -> Histogram:
    """Of all series together."""
    windows = posterior.observations.windows
    x = posterior.observations.frame.from_unit(np.concatenate([w.sample.end for w in windows]))
    weights = np.concatenate([np.full(w.sample.size, w.count / w.sample.size) for w in windows])
    low, high = posterior.visited
    if high > posterior.domain[1]:  # an arc across the seam
        x = x + (x < low) * posterior.observations.frame.width
    bins = int(np.clip(2.5 * len(x) ** (1 / 3), _FEWEST_BINS, _MOST_BINS))
    edges = np.linspace(low, high, bins + 1)
    levels = np.unique(x)
    if 1 < len(levels) < len(x) / 3:
        # Bins that held unequal numbers of rounded levels would look like a comb.
        spacing = np.median(np.diff(levels))
        width = spacing * np.ceil((high - low) / bins / spacing)
        edges = np.arange(levels[0] - spacing / 2, levels[-1] + width, width)
    return Histogram(
        *np.histogram(np.clip(x, *edges[[0, -1]]), edges, weights=weights, density=True)
    )
