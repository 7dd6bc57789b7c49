"""The law of the state some time after a known start, for every draw at once.

exp(-h M⁻¹K) is a polynomial in (M + γK)⁻¹M, up to 1e-8. The matrices of all draws form one banded
matrix, so a single factorisation and a few dozen solves serve them all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.integrate import cumulative_simpson
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.blas import dsbmv

from diffbayes.bases.splines import DEGREE, spline_design
from diffbayes.generator.spectral import build_elements
from diffbayes.results.landscape import Landscape
from diffbayes.results.quadrature import chunks

if TYPE_CHECKING:
    from diffbayes.results.curves import Curves

# h / γ. With r = 1 / (1 + γλ), the polynomial approximates exp(-hλ) / r on [0, 1].
_RATIO = 16.0
_TERMS = Chebyshev.interpolate(lambda r: np.exp(_RATIO * (1 - 1 / r)) / r, 22, domain=(0, 1)).coef
# A path is taken never to climb this many kT above its start.
_HEIGHT = 25.0


class Forecast:
    """Positions are in the user's units."""

    def __init__(self, curves: Curves, x0: float, horizon: float):
        whole = Landscape(curves)
        self.frame, self.x0 = whole.frame, x0
        start = np.clip(self.frame.to_unit(np.array([x0])), 0, 1)
        log_sigma = whole.log_sigma2(start) / 2
        slow, fast = np.exp(np.quantile(log_sigma, [0.01, 0.99]) - log_sigma.mean())
        self.landscape = whole.below(whole.height(start) + _HEIGHT).around(
            start[0], start[0], horizon, fast
        )
        self.mesh = self.landscape.mesh(horizon * slow**2, steepness=0.25)
        self.breaks = self.mesh.nodes(int(np.clip(1.7 * self.mesh.length, 16, 600)))
        self.periodic = self.landscape.stretch.periodic

        t, (weights, values, slopes) = build_elements(self.breaks, self.periodic)
        log_mu = self.landscape.log_mu(t)
        self.peak = log_mu.max(axis=1, keepdims=True)
        weights = weights * self._mu(log_mu)
        flux = weights * np.exp(self.landscape.log_sigma2(t)) * (horizon / _RATIO / 2)
        # Folding a circle in two makes its matrices banded.
        count = values.shape[1]
        order = np.arange(count)
        if self.periodic:
            order = np.stack([order, order[::-1]], axis=1).ravel()[:count]
        width = DEGREE * (2 if self.periodic else 1)
        products = [_bands(factor[:, order], width) for factor in (values, slopes)]
        source = spline_design(self.breaks, start, self.periodic)[0, order]
        self.solution = np.empty((len(weights), count))
        for part in chunks(len(weights), 8 * count * width):
            mass, stiffness = (
                (w[part] @ p).reshape(-1, width + 1).T
                for w, p in zip((weights, flux), products, strict=True)
            )
            self.solution[part, order] = _evolve(mass, stiffness, source)

    def grid(self, points: int) -> np.ndarray:
        return self.frame.from_unit(self.mesh.nodes(points - 1))

    def density(self, x: np.ndarray) -> np.ndarray:
        t, (low, high) = self.frame.to_unit(x), self.breaks[[0, -1]]
        if self.frame.periodic:
            t = t - np.round(t - (low + high) / 2)
        placed = np.clip(t, low, high)
        inside = np.abs(placed - t) < 1e-9
        ratio = self.solution @ spline_design(self.breaks, placed, self.periodic).T
        mu = self._mu(self.landscape.log_mu(placed))
        return np.maximum(ratio, 0) * mu * (inside / self.frame.width)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        x = self.grid(801)
        if self.periodic:
            x = self.x0 + self.frame.width * np.linspace(-0.5, 0.5, 801)
        parts = chunks(len(x), len(self.solution))
        mean = np.concatenate([self.density(x[part]).mean(axis=0) for part in parts])
        mass = np.maximum.accumulate(cumulative_simpson(mean, x=x, initial=0))
        return np.interp(levels * mass[-1], mass, x)

    def _mu(self, log_mu: np.ndarray) -> np.ndarray:
        return np.exp(np.maximum(log_mu - self.peak, -300.0))


def _bands(factor: np.ndarray, width: int) -> np.ndarray:
    """Weights times this give Σ weight × factor factorᵀ, in LAPACK's lower band storage."""
    padded = np.pad(factor, [(0, 0), (0, width)])
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, width + 1, axis=1)
    return (factor[:, :, None] * neighbours).reshape(len(factor), -1)


def _evolve(mass: np.ndarray, stiffness: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Sum the Chebyshev series, for blocks that stand end to end."""
    shifted = mass + stiffness
    shifted[0] *= 1 + 1e-14
    factor = cholesky_banded(shifted, lower=True, check_finite=False), True

    def argument(vector: np.ndarray) -> np.ndarray:
        weighted = dsbmv(len(mass) - 1, 2.0, mass, vector, lower=1)
        return cho_solve_banded(factor, weighted, check_finite=False) - vector

    before = cho_solve_banded(factor, np.tile(source, mass.shape[1] // len(source)))
    current = argument(before)
    total = _TERMS[0] * before + _TERMS[1] * current
    for term in _TERMS[2:]:
        before, current = current, 2 * argument(current) - before
        total += term * current
    return total.reshape(-1, len(source))
