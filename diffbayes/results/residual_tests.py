"""Tests of residuals. Each gives an effect, and how many sds of chance that effect is."""

from typing import NamedTuple

import numpy as np
from scipy.special import kolmogorov, ndtr, ndtri, pdtrc

from diffbayes.results.residuals import Residuals

# About one true diffusion in 700 passes this on any one test.
SIGNIFICANT = 3.2
JUMP = 4.0
# Residuals are cut here, so that jumps do not pass for other faults.
_CLIP = 3.0
_CLIPPED_VARIANCE = 0.99501


class Finding(NamedTuple):
    """`matters` is the least effect worth an objection, however much data there is."""

    effect: float
    sds: float
    matters: float

    @property
    def fails(self) -> bool:
        return abs(self.sds) > SIGNIFICANT and abs(self.effect) > self.matters


def uniformity(residuals: Residuals) -> Finding:
    """Kolmogorov's distance."""
    size = len(residuals.z)
    distance = np.abs(ndtr(np.sort(residuals.z)) - (np.arange(size) + 0.5) / size).max()
    return Finding(distance, _as_sds(kolmogorov(distance * np.sqrt(size))), 0.01)


def jumps(residuals: Residuals) -> Finding:
    """The share of residuals that are large beside those of their own period."""
    period = (residuals.progress * np.clip(len(residuals.z) // 500, 1, 8)).astype(int)
    squares = np.bincount(period, clipped(residuals) ** 2) / np.maximum(np.bincount(period), 1)
    count = np.sum(np.abs(residuals.z) > JUMP * np.sqrt(np.maximum(squares, 1))[period])
    chance = pdtrc(count - 1, 2 * ndtr(-JUMP) * len(period)) if count else 1.0
    return Finding(count / len(period), _as_sds(chance), 3e-4)


def memory(residuals: Residuals, of_size: bool = False) -> Finding:
    """The correlation of successive residuals, or of their sizes, given the present value."""
    z = np.abs(clipped(residuals)) if of_size else clipped(residuals)
    now = np.flatnonzero(residuals.follows)
    return _partial_correlation(z[now], z[now - 1], residuals.start[now], 0.05 if of_size else 0.02)


def change(residuals: Residuals, of_size: bool = False) -> Finding:
    """The correlation of residuals, or of their sizes, with being late in the data."""
    z = np.abs(clipped(residuals)) if of_size else clipped(residuals)
    return _partial_correlation(z, np.sign(residuals.progress - 0.5), residuals.start, 0.025)


def spread(residuals: Residuals) -> Finding:
    """The variance of the residuals, less 1."""
    excess = np.mean(clipped(residuals) ** 2) / _CLIPPED_VARIANCE - 1
    return Finding(excess, excess / np.sqrt(2 / len(residuals.z)), 0.05)


def persistence(residuals: Residuals) -> Finding:
    """The correlation of residuals with the start: positive if the data relax too slowly."""
    start = residuals.start
    return _partial_correlation(clipped(residuals), start, np.zeros_like(start), 0.04)


def _partial_correlation(a: np.ndarray, b: np.ndarray, x: np.ndarray, matters: float) -> Finding:
    """What `x` explains is taken out, since the fit has already used it."""
    if len(a) < 20:
        return Finding(0.0, 0.0, matters)
    knots = np.unique(np.quantile(x, np.linspace(0, 1, int(np.clip(len(x) // 100, 2, 12)))))
    hats = np.array([np.interp(x, knots, row) for row in np.eye(len(knots))])
    both = np.array([a, b])
    a, b = both - (both @ hats.T) @ np.linalg.pinv(hats @ hats.T) @ hats
    products = a * b
    correlation = products.sum() / np.sqrt((a @ a) * (b @ b) + 1e-300)
    return Finding(correlation, products.sum() / np.sqrt(products @ products + 1e-300), matters)


def clipped(residuals: Residuals) -> np.ndarray:
    return np.clip(residuals.z, -_CLIP, _CLIP)


def _as_sds(probability: float) -> float:
    """The normal deviate with this two-sided tail probability."""
    return abs(float(ndtri(max(probability, 1e-300) / 2)))
