"""The law of the state some time after a known start, for every draw at once.

exp(-h M⁻¹K) is a polynomial in (M + γK)⁻¹M, up to 1e-8. The matrices of all draws form one banded
matrix, so a single factorisation and a few dozen solves serve them all. On a long way downhill that
error is magnified, so the horizon is then covered in slices.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.interpolate import CubicSpline
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.linalg.blas import dsbmv

from diffbayes.bases.splines import DEGREE, spline_design
from diffbayes.curves.landscape import DEEPEST, Landscape
from diffbayes.curves.quadrature import chunks
from diffbayes.errors import InputError

if TYPE_CHECKING:
    from diffbayes.curves.base import Curves

# h / γ. With r = 1 / (1 + γλ), the polynomial approximates exp(-hλ) / r on [0, 1].
_RATIO = 16.0
_TERMS = Chebyshev.interpolate(lambda r: np.exp(_RATIO * (1 - 1 / r)) / r, 22, domain=(0, 1)).coef
# A path is taken never to climb this many kT above its start.
_HEIGHT = 25.0
# From a start this many kT up, errors in the well swamp the answer unless elements span under 1 kT.
_LONG_FALL = 10.0
_MOST_ELEMENTS = 900
# A slice is taken when the last term of its series moves less probability than this.
_LAST_TERM = 1e-6
_MOST_SLICES = 400


class Forecast:
    """Positions are in the user's units."""

    def __init__(self, curves: Curves, x0: float, horizon: float):
        whole = Landscape(curves)
        self.frame, self.x0 = whole.frame, x0
        start = np.clip(self.frame.to_unit(np.array([x0])), 0, 1)
        log_sigma = whole.log_sigma2(start) / 2
        slow, fast = np.exp(np.quantile(log_sigma, [0.01, 0.99]) - log_sigma.mean())
        self.landscape = whole.below(_HEIGHT, start).around(start[0], start[0], horizon, fast)
        # One diffusion can afford a finer mesh than thousands of draws.
        fineness = 1.7 if curves.batch_shape else 3.0
        fall = self.landscape.height(start)
        steepness = (1.3 if fall > _LONG_FALL else 0.45) / fineness
        needed = fineness * self.landscape.mesh(horizon, steepness).length
        if needed > _MOST_ELEMENTS or fall + _HEIGHT > DEEPEST:
            raise _too_steep(x0)
        self.mesh = self.landscape.mesh(horizon * slow**2, steepness)
        self.breaks = self.mesh.nodes(int(np.clip(fineness * self.mesh.length, 16, _MOST_ELEMENTS)))
        self.periodic = self.landscape.stretch.periodic

        t, weights = self.landscape.walls.element_points(self.breaks)
        values, slopes = (spline_design(self.breaks, t, self.periodic, order) for order in (0, 1))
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
            if (solution := _evolve(mass, stiffness, source)) is None:
                raise _too_steep(x0)
            self.solution[part, order] = solution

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
        walls = self.landscape.walls
        nodes = walls.crowd(self.mesh.nodes(max(256, len(self.breaks))))
        if self.periodic:
            nodes = (self.x0 - self.frame.low) / self.frame.width + np.linspace(-0.5, 0.5, 801)
        t, weights = walls.gauss_points(nodes, 2)
        x = self.frame.from_unit(t)
        parts = chunks(len(x), len(self.solution))
        mean = np.concatenate([self.density(x[part]).mean(axis=0) for part in parts])
        mass = np.r_[0, np.cumsum(mean * weights)[1::2]]
        # Against the node's number, the mass is smooth even where the density is singular.
        numbers = np.arange(len(nodes))
        fine = np.linspace(0, numbers[-1], 32 * len(nodes))
        t, mass = np.maximum.accumulate(CubicSpline(numbers, np.c_[nodes, mass])(fine)).T
        return self.frame.from_unit(np.interp(levels * mass[-1], mass, t).clip(*nodes[[0, -1]]))

    def _mu(self, log_mu: np.ndarray) -> np.ndarray:
        return np.exp(np.maximum(log_mu - self.peak, -DEEPEST))


def _bands(factor: np.ndarray, width: int) -> np.ndarray:
    """Weights times this give Σ weight × factor factorᵀ, in LAPACK's lower band storage."""
    padded = np.pad(factor, [(0, 0), (0, width)])
    neighbours = np.lib.stride_tricks.sliding_window_view(padded, width + 1, axis=1)
    return (factor[:, :, None] * neighbours).reshape(len(factor), -1)


def _too_steep(x0: float) -> InputError:
    return InputError(
        f"From x0 = {x0:g} the free energy changes by too many kT for a forecast this long. "
        "Take a shorter horizon, or start nearer to where the density is."
    )


def _evolve(mass: np.ndarray, stiffness: np.ndarray, source: np.ndarray) -> np.ndarray | None:
    """Coefficients at the horizon, for blocks that stand end to end. None if slices run out."""

    def times_mass(vector: np.ndarray) -> np.ndarray:
        return dsbmv(len(mass) - 1, 1.0, mass, vector, lower=1)

    load = np.tile(source, mass.shape[1] // len(source))
    element_mass = times_mass(np.ones(len(load)))
    left = share = 1.0
    for _ in range(_MOST_SLICES):
        total, last = _series(mass, share * stiffness, load)
        moved = np.abs(last * element_mass).reshape(-1, len(source)).sum(axis=1)
        if not moved.mean() < _LAST_TERM:
            share /= 4
        elif share == left:
            return total.reshape(-1, len(source))
        else:
            load, left = times_mass(total), left - share
            share = min(2 * share, left)
    return None


def _series(
    mass: np.ndarray, stiffness: np.ndarray, load: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sum of the Chebyshev series, and its last term."""
    shifted = mass + stiffness
    shifted[0] *= 1 + 1e-14
    factor = cholesky_banded(shifted, lower=True, check_finite=False), True

    def argument(vector: np.ndarray) -> np.ndarray:
        weighted = dsbmv(len(mass) - 1, 2.0, mass, vector, lower=1)
        return cho_solve_banded(factor, weighted, check_finite=False) - vector

    before = cho_solve_banded(factor, load)
    current = argument(before)
    total = _TERMS[0] * before + _TERMS[1] * current
    for term in _TERMS[2:]:
        before, current = current, 2 * argument(current) - before
        total += term * current
    return total, _TERMS[-1] * current
