"""The spectral estimator of Gobet, Hoffmann and Reiß, as in Nickl and Söhl (2017), section 4.3."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline

from diffbayes.curves.quadrature import GaussRule
from diffbayes.errors import InputError

_CHUNK = 2**15
_MOST_DIMENSIONS = 200
_HIGHEST_SMOOTHNESS = 8


@dataclass(frozen=True, eq=False)
class SpectralEstimate:
    """b and σ² from the slowest eigenpair of the transition operator and the density.

    The formulas divide by u' and μ, so they are meant for the well-visited interior. Near a wall,
    where u' vanishes, and in the tails they are erratic, and σ² can be negative.

    Attributes:
        domain: The walls. Outside them the curves are NaN.
        dt: The sampling step.
        eigenvalue: κ, the second largest eigenvalue of the transition operator.
        eigenfunction: Its eigenfunction u.
        density: The stationary density μ.
    """

    domain: tuple[float, float]
    dt: float
    eigenvalue: float
    eigenfunction: BSpline
    density: BSpline

    def sigma2(self, x: ArrayLike) -> np.ndarray:
        """σ² at `x`, with the shape of `x` (equation 21)."""
        points = self._inside(x)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = self._flux(points) / (self.eigenfunction(points, 1) * self.density(points))
        return 2 * math.log(self.eigenvalue) / self.dt * ratio

    def drift(self, x: ArrayLike) -> np.ndarray:
        """b at `x`, with the shape of `x` (equation 22, which is L u = u log κ / dt solved)."""
        points = self._inside(x)
        u, slope, bend = (self.eigenfunction(points, order) for order in range(3))
        with np.errstate(divide="ignore", invalid="ignore"):
            return (
                math.log(self.eigenvalue) / self.dt * u - self.sigma2(points) * bend / 2
            ) / slope

    def _inside(self, x: ArrayLike) -> np.ndarray:
        points = _numbers(x).astype(np.float64)
        return np.where((points >= self.domain[0]) & (points <= self.domain[1]), points, np.nan)

    def _flux(self, x: np.ndarray) -> np.ndarray:
        """∫ u μ from the lower wall to x. The rule is exact between knots."""
        knots = np.union1d(self.eigenfunction.t, self.density.t)
        rule = GaussRule((self.eigenfunction.k + self.density.k) // 2 + 1)

        def integral(start: np.ndarray, end: np.ndarray) -> np.ndarray:
            y = start[..., None] + (end - start)[..., None] * rule.points
            return (self.eigenfunction(y) * self.density(y)) @ rule.weights * (end - start)

        at_knots = np.concatenate([[0.0], np.cumsum(integral(knots[:-1], knots[1:]))])
        cell = np.searchsorted(knots[1:-1], x)
        return at_knots[cell] + integral(knots[cell], x)


def spectral_estimate(
    x: ArrayLike,
    dt: float,
    domain: tuple[float, float] | None = None,
    *,
    smoothness: float = 2.0,
    dimension: int | None = None,
) -> SpectralEstimate:
    """Estimate b and σ² of a reflected diffusion from evenly spaced values, with no prior.

    The approximation spaces are splines on even knots. Time is linear in len(x), and the memory
    used does not grow with it.

    Args:
        x: The series, 1-D. NaN marks a missing value, which takes part in no transition.
        dt: The sampling step.
        domain: The walls. None takes the range of the data.
        smoothness: The s of the rates n^(-s/(2s+3)) for σ² and n^(-(s-1)/(2s+3)) for b. The
            eigenfunction gets n^(1/(2s+3)) cells, and the density about n^(1/(2s+1)).
        dimension: The dimension of the eigenfunction's space, in place of that rule.
    """
    values = _numbers(x)
    if values.ndim != 1:
        raise InputError(f"x must be one series, 1-D, but has shape {values.shape}.")
    if not isinstance(dt, Real) or not 0 < dt < math.inf:
        raise InputError(f"dt must be a positive number, not {dt!r}.")
    if not isinstance(smoothness, Real) or not 1 < smoothness <= _HIGHEST_SMOOTHNESS:
        raise InputError(
            f"smoothness must be above 1 and at most {_HIGHEST_SMOOTHNESS}, not {smoothness!r}."
        )
    transitions, least, greatest = _survey(values)
    domain = _checked_domain(domain, least, greatest)
    degree = max(3, math.ceil(smoothness))  # u has s + 1 derivatives
    if dimension is None:
        dimension = degree + max(1, round(transitions ** (1 / (2 * smoothness + 3))))
    if not isinstance(dimension, Integral) or not degree < dimension <= _MOST_DIMENSIONS:
        raise InputError(
            f"dimension must be a whole number from {degree + 1} to {_MOST_DIMENSIONS}, "
            f"not {dimension!r}."
        )
    if transitions < 2 * dimension:
        raise InputError(
            f"x has {transitions} pairs of successive values, too few for dimension {dimension}. "
            f"Give at least {2 * dimension}."
        )
    cells = int(dimension) - degree
    knots = _knots(domain, cells, degree)
    density_cells = max(cells, round(transitions ** (1 / (2 * smoothness + 1))))
    density = _projected_density(values, _knots(domain, density_cells, degree), degree)
    eigenvalue, coefficients = _slowest_eigenpair(*_pair_moments(values, knots, degree))
    if not 0 < eigenvalue < 1 - 1e-12:
        raise InputError(
            f"The slowest eigenvalue of the transitions is {eigenvalue:.3g}, and a diffusion has "
            "one between 0 and 1. Successive values are unrelated, or never pass between parts "
            "of the range: change the sampling step, or give a longer series."
        )
    # u is centred under the pairs, μ under all values. The flux must end at zero on both walls.
    rule, edges = GaussRule(degree + 1), np.union1d(knots, density.t)
    points = rule.on(edges)
    mass = density(points) * np.outer(np.diff(edges), rule.weights).ravel()
    coefficients -= BSpline(knots, coefficients, degree)(points) @ mass
    eigenfunction = BSpline(knots, coefficients, degree)
    return SpectralEstimate(domain, float(dt), eigenvalue, eigenfunction, density)


def _numbers(x: ArrayLike) -> np.ndarray:
    """`x` as an array, without copying one that is numeric already."""
    try:
        values = np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else np.asarray(x)
        return values if values.dtype.kind in "fiu" else values.astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError("x must hold real numbers, with NaN for a missing one.") from None


def _overlapping_chunks(values: np.ndarray) -> Iterator[np.ndarray]:
    """Pieces that hold every pair of successive values once."""
    for first in range(0, len(values) - 1, _CHUNK):
        yield np.asarray(values[first : first + _CHUNK + 1], dtype=np.float64)


def _survey(values: np.ndarray) -> tuple[int, float, float]:
    """The number of transitions, and the least and greatest value."""
    transitions, least, greatest = 0, math.inf, -math.inf
    for chunk in _overlapping_chunks(values):
        if np.isinf(chunk).any():
            raise InputError("x has infinite values. Replace them with NaN to leave them out.")
        seen = ~np.isnan(chunk)
        transitions += int(np.count_nonzero(seen[:-1] & seen[1:]))
        least, greatest = chunk[seen].min(initial=least), chunk[seen].max(initial=greatest)
    if transitions == 0:
        raise InputError("x has no two successive values, so it holds no transition.")
    if least == greatest:
        raise InputError(f"x is constant at {least:g}, so it says nothing of a diffusion.")
    return transitions, float(least), float(greatest)


def _checked_domain(
    domain: tuple[float, float] | None, least: float, greatest: float
) -> tuple[float, float]:
    if domain is None:
        return least, greatest
    try:
        low, high = (float(end) for end in domain)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(f"domain must be two finite numbers (low, high), not {domain!r}.")
    if least < low or greatest > high:
        raise InputError(
            f"x runs from {least:g} to {greatest:g}, outside the domain [{low:g}, {high:g}]. "
            "Widen the domain, or leave it out."
        )
    return low, high


def _knots(domain: tuple[float, float], cells: int, degree: int) -> np.ndarray:
    return np.pad(np.linspace(*domain, cells + 1), degree, mode="edge")


def _design(x: np.ndarray, knots: np.ndarray, degree: int) -> np.ndarray:
    """Every B-spline at `x`, shape (len(x), dimension). A missing value has a row of zeros."""
    missing = np.isnan(x)
    inside = np.where(missing, knots[0], x)
    # The range is checked already; SciPy's own check, which extrapolation skips, is slow.
    design = BSpline.design_matrix(inside, knots, degree, extrapolate=True).toarray()
    design[missing] = 0.0
    return design


def _pair_moments(
    values: np.ndarray, knots: np.ndarray, degree: int
) -> tuple[np.ndarray, np.ndarray]:
    """The symmetrised transition matrix P and the Gram matrix G, up to one common factor."""
    dimension = len(knots) - degree - 1
    transition, gram = np.zeros((2, dimension, dimension))
    for chunk in _overlapping_chunks(values):
        design = _design(chunk, knots, degree)
        pairs = np.pad(~np.isnan(chunk[:-1] + chunk[1:]), 1).astype(float)
        transition += design[:-1].T @ design[1:]
        gram += design.T @ (design * (pairs[:-1] + pairs[1:])[:, None])
    return transition + transition.T, gram


def _slowest_eigenpair(transition: np.ndarray, gram: np.ndarray) -> tuple[float, np.ndarray]:
    """The second largest solution of P u = κ G u."""
    # Splines where no value fell make G singular; the problem is solved in the span of the rest.
    spread, directions = np.linalg.eigh(gram)
    informed = spread > 1e-10 * spread[-1]
    if informed.sum() < 4:
        raise InputError(
            "x takes too few distinct values in this domain to shape an eigenfunction. "
            "Narrow the domain, or give the series before rounding."
        )
    whiten = directions[:, informed] / np.sqrt(spread[informed])
    eigenvalues, vectors = np.linalg.eigh(whiten.T @ transition @ whiten)
    return float(eigenvalues[-2]), whiten @ vectors[:, -2]


def _projected_density(values: np.ndarray, knots: np.ndarray, degree: int) -> BSpline:
    """The L² projection of the empirical measure (equation 30)."""
    totals = np.zeros(len(knots) - degree - 1)
    for first in range(0, len(values), _CHUNK):
        chunk = np.asarray(values[first : first + _CHUNK], dtype=np.float64)
        totals += np.ones(len(chunk)) @ _design(chunk, knots, degree)
    rule, edges = GaussRule(degree + 1), np.unique(knots)
    design = _design(rule.on(edges), knots, degree)
    overlap = design.T @ (design * np.outer(np.diff(edges), rule.weights).reshape(-1, 1))
    return BSpline(knots, np.linalg.solve(overlap, totals / totals.sum()), degree)
