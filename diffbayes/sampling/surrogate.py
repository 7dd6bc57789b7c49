"""A stand-in for the log-likelihood, fitted to its gradients at earlier draws.

It is a quadratic, plus bounded polynomials in the local values and slopes of the two curves,
which is where the likelihood departs from one. Its gradient costs microseconds.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve, solve_triangular

from diffbayes.arrays import AnyArray
from diffbayes.priors.expansion import Expansion
from diffbayes.sampling.mode import covariance_root
from diffbayes.sampling.target import Quadratic

_PLACES = 20
# The polynomials level off this many sds out, where no draws have informed them.
_REACH = 4.5
# Together they add no more than this, or many small errors would make a false mode.
_MOST_GAIN = 15.0


class Surrogate(NamedTuple):
    """A quadratic, and one ridge for each direction.

    With z = offset · direction, a ridge is (a z² + b z³ + c z⁴) / (1 + (z / 4.5)⁴). `strengths`
    has the rows a, b and c.
    """

    quadratic: Quadratic
    directions: np.ndarray
    strengths: np.ndarray

    def __call__(self, coefficients: AnyArray) -> AnyArray:
        z = (coefficients - self.quadratic.center) @ self.directions.T
        second, third, fourth = self.strengths
        square = z * z
        ridges = square * (second + z * (third + z * fourth)) / (1 + square * square / _REACH**4)
        total = ridges.sum(axis=-1)
        gain = total * (total > 0) / _MOST_GAIN
        return self.quadratic(coefficients) + total / (1 + gain * gain) ** 0.5


class SurrogateFitter:
    """Fits for one expansion, to data that lie at `seen` in the unit coordinate."""

    def __init__(self, expansion: Expansion, size: int, seen: np.ndarray):
        ends = expansion.warp(np.clip([seen.min(), seen.max()], 0, 1))
        t = expansion.warp.inverse(np.linspace(ends[0], ends[1], _PLACES))
        function, curve = expansion.terms

        def rows(features: np.ndarray, which: int) -> np.ndarray:
            own = features[:, function] * (curve == which)
            return np.pad(own, [(0, 0), (0, size - expansion.size)])

        features = expansion.features(t)
        average = expansion.features(np.clip(seen[:: len(seen) // 200 + 1], 0, 1)).mean(axis=0)
        self._local = (
            rows(features, 0),
            rows(features - average, 1),
            rows(expansion.feature_slopes(t), 1),
        )
        # The level of σ², and the last coefficient, which may be the noise.
        self._global = np.vstack([rows(average[None], 0), np.eye(size)[-1]])

    def plain(self, quadratic: Quadratic, precision: np.ndarray) -> Surrogate:
        """With no ridges, but of the same shape, so that compiled code serves both."""
        count = 5 * _PLACES + len(self._global) + _negative_count(len(precision))
        return Surrogate(
            _bounded(quadratic, precision), np.zeros((count, len(precision))), np.zeros((3, count))
        )

    def fit(
        self,
        before: Surrogate,
        precision: np.ndarray,
        draws: np.ndarray,
        values: np.ndarray,
        gradients: np.ndarray,
    ) -> Surrogate:
        """A few wild gradients can spoil a fit. So fits without them compete, on the values."""
        quadratic = before.quadratic
        root = covariance_root(quadratic.information, precision)
        excess = gradients - quadratic.gradient + (draws - quadratic.center) @ quadratic.information
        sizes = np.linalg.norm(excess @ root, axis=1)
        tamest = np.argsort(sizes)[: np.isfinite(sizes).sum()]
        candidates = [before]
        for share in (1.0, 0.95, 0.8):
            if len(kept := tamest[: int(share * len(tamest))]) > len(precision):
                lesson = draws[kept], excess[kept] @ root
                with suppress(np.linalg.LinAlgError):  # chains that are stuck teach nothing
                    candidates.append(self._least_squares(quadratic, precision, root, *lesson))

        return min(candidates, key=lambda candidate: misfit(values - candidate(draws)))

    def _least_squares(
        self,
        before: Quadratic,
        precision: np.ndarray,
        root: np.ndarray,
        draws: np.ndarray,
        excess: np.ndarray,
    ) -> Surrogate:
        """`excess` is what `before` leaves of the gradients, whitened by `root`."""
        inverse = solve_triangular(root, np.eye(len(root)), check_finite=False)
        center = draws.mean(axis=0)
        offsets = (draws - center) @ inverse.T

        level, height, slope = (_standardised(rows @ root, offsets) for rows in self._local)
        both = [level, height, slope, level + slope, level - slope, self._global @ root]
        directions = _standardised(np.vstack(both), offsets)
        strengths, explained = _fit_ridges(directions, offsets, excess)
        remainder = excess - explained

        change = _fit_hessian(offsets, remainder - remainder.mean(axis=0))
        values, vectors = np.linalg.eigh(root.T @ before.information @ root - change)
        gradient = before.gradient - (center - before.center) @ before.information
        quadratic = Quadratic(
            center,
            gradient + remainder.mean(axis=0) @ inverse,
            inverse.T @ (vectors * np.maximum(values, 0)) @ vectors.T @ inverse,
        )
        # Negative curvature would make the target improper, so it becomes bounded ridges.
        count = _negative_count(len(values))
        bent = _standardised(vectors.T[:count], offsets)
        second = -np.minimum(values[:count], 0) / (2 * (bent**2).sum(axis=1))
        return Surrogate(
            _bounded(quadratic, precision),
            np.vstack([directions, bent]) @ inverse,
            np.hstack(
                [np.pad(strengths, [(1, 0), (0, 0)]), np.pad(second[None], [(0, 2), (0, 0)])]
            ),
        )


def misfit(log_weights: np.ndarray) -> float:
    """Too low a stand-in gives a large weight, which is worse than a small one."""
    error = np.nan_to_num(log_weights, nan=-1e300)
    return float(np.mean(np.clip(error - np.median(error), -3, 10) ** 2))


def _fit_ridges(
    directions: np.ndarray, offsets: np.ndarray, gradients: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cubic and quartic strengths, from the gradients' curved part, and what they explain."""
    z = (offsets @ directions.T)[:, None, :]
    powers, damping = np.array([[3], [4]]), (z * z / _REACH**2) ** 2
    shapes = np.concatenate([z * z, z * z * z], axis=1)
    slopes = (shapes * (powers + (powers - 4) * damping) / (1 + damping) ** 2).reshape(len(z), -1)
    twice = np.vstack([directions, directions])
    linear = np.linalg.qr(np.column_stack([np.ones(len(z)), offsets]))[0]
    curved = slopes - linear @ (linear.T @ slopes)
    normal = (curved.T @ curved) * (twice @ twice.T)
    normal += np.diag(0.03 * np.diag(normal) + 1e-6)
    strengths = solve(normal, ((curved.T @ gradients) * twice).sum(axis=1), assume_a="pos")
    return strengths.reshape(2, -1), (slopes * strengths) @ twice


def _fit_hessian(offsets: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Each entry is estimated twice. The estimate from the quieter gradient counts for more."""
    gram = offsets.T @ offsets + 0.005 * len(offsets) * np.eye(offsets.shape[1])
    slopes = solve(gram, offsets.T @ gradients, assume_a="pos")
    misfit = gradients - offsets @ slopes
    variances, axes = np.linalg.eigh(misfit.T @ misfit)
    trust = 1 / (variances + 1e-6 * variances[-1] + 1e-100)
    weighted = axes.T @ slopes @ axes * trust
    return axes @ ((weighted + weighted.T) / (trust + trust[:, None])) @ axes.T


def _standardised(directions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return directions / ((offsets @ directions.T).std(axis=0)[:, None] + 1e-100)


def _negative_count(size: int) -> int:
    return min(size, 10)


def _bounded(quadratic: Quadratic, precision: np.ndarray) -> Quadratic:
    """Give a curvature to directions that have only a slope: the prior's tails cannot hold one."""
    sd = precision**-0.5
    values, vectors = np.linalg.eigh(sd[:, None] * quadratic.information * sd)
    missing = np.maximum(((sd * quadratic.gradient) @ vectors) ** 2 / 8 - values, 0)
    added = (vectors * missing) @ vectors.T / sd[:, None] / sd
    return quadratic._replace(information=quadratic.information + added)
