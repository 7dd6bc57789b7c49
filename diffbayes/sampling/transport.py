"""A change of variables under which the posterior is close to a standard normal.

Given the hyperparameters and the less informed coefficients, each coefficient is roughly a
Gaussian cut off at its bounds. The map shifts and scales it as that Gaussian, then clips it softly
at the bounds. So a coefficient is centred as far as the data inform it, and no funnel forms.
The Jacobian is part of the density, so the posterior is exact whatever the map.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import block_diag

from diffbayes.priors.coefficients import HYPERPARAMETERS, CoefficientPrior
from diffbayes.sampling.mode import Laplace, covariance_root, hyper_loss


class Stage(NamedTuple):
    """Coefficients that are mapped together, after those of all earlier stages.

    Attributes:
        information, linear: The natural parameters of what the data say about each one.
        coupling: Shape (stage, earlier): how the earlier coefficients lower `linear`.
    """

    information: np.ndarray
    linear: np.ndarray
    coupling: np.ndarray


class Transport(NamedTuple):
    """From a position to hyperparameters and coefficients.

    Attributes:
        prior: With its coefficients in the order of the stages.
        restore: The permutation from that order to the usual one.
        shift, mixing: The affine map that is applied to a position first.
    """

    prior: CoefficientPrior
    stages: tuple[Stage, ...]
    restore: np.ndarray
    shift: np.ndarray
    mixing: np.ndarray

    def __call__(self, position: Array) -> tuple[Array, Array, Array]:
        """Hyperparameters, coefficients, and the log prior density of the position."""
        hyper, free = jnp.split(self.shift + self.mixing @ position, [HYPERPARAMETERS])
        bound = self.prior.bounds(hyper)
        information = jnp.concatenate([stage.information for stage in self.stages])
        # The sd of the uncut Gaussian, as a fraction of the bound.
        sd = (information * bound**2 + self.prior.unit_precision) ** -0.5
        slope, softness, gain = sd * jnp.sqrt(1 + 2.5 * sd**2), sd / 2, bound * sd**2
        units, log_slopes = [], []
        coefficients = jnp.zeros(0)
        for stage in self.stages:
            own = slice(len(coefficients), len(coefficients) + len(stage.linear))
            mean = gain[own] * (stage.linear - stage.coupling @ coefficients)
            unit, log_slope = _soft_clip(mean + slope[own] * free[own], softness[own])
            coefficients = jnp.concatenate([coefficients, bound[own] * unit])
            units.append(unit)
            log_slopes.append(log_slope)
        log_density = (
            jnp.concatenate(log_slopes)
            + jnp.log(slope * (1 - jnp.exp(-2 / softness)))
            - (self.prior.sharpness * jnp.concatenate(units)) ** 2 / 2
        )
        return hyper, coefficients[self.restore], log_density.sum() - hyper @ hyper / 2

    def log_density(self, position: Array, likelihood: Callable[[Array], Any]) -> Array:
        _, coefficients, log_prior = self(position)
        return log_prior + likelihood(coefficients)


def _soft_clip(x: Array, softness: Array) -> tuple[Array, Array]:
    """x clipped smoothly to (-1, 1), and the part of its log slope that depends on x."""
    inside, outside = (x + 1) / softness, (x - 1) / softness
    low, high = 1 + jnp.exp(-jnp.abs(inside)), 1 + jnp.exp(-jnp.abs(outside))
    low, high = jnp.log(low), jnp.log(high)
    clipped = jnp.clip(x, -1, 1) + softness * (low - high)
    return clipped, jnp.minimum(inside, 0) - jnp.maximum(outside, 0) - low - high


def build_transport(prior: CoefficientPrior, laplace: Laplace) -> Transport:
    quadratic, size = laplace.quadratic, len(laplace.precision)
    order = np.argsort(np.diag(quadratic.information) / laplace.precision, kind="stable")
    information = quadratic.information[np.ix_(order, order)]
    linear, precision = quadratic.linear[order], laplace.precision[order]
    cuts = sorted({0, size // 2, 3 * size // 4, size})
    stages, roots = [], []
    for first, last in zip(cuts, cuts[1:], strict=False):
        # Later stages are integrated out, and earlier ones are given.
        root = covariance_root(information[first:, first:], precision[first:])
        covariance = root[: last - first] @ root.T
        variance = np.diag(covariance)
        regression = covariance / variance[:, None]
        stages.append(
            Stage(
                np.maximum(1 / variance - precision[first:last], 0),
                regression @ linear[first:],
                regression @ information[first:, :first],
            )
        )
        correlation = covariance[:, : last - first] / np.sqrt(variance * variance[:, None])
        roots.append(np.linalg.cholesky(correlation + 1e-12 * np.eye(last - first)))
    ordered = CoefficientPrior(*(array[order] for array in prior[:5]), *prior[5:])
    shift = np.r_[laplace.hyper, np.zeros(size)]
    mixing = block_diag(_hyper_root(prior, laplace), *roots)
    return Transport(ordered, tuple(stages), np.argsort(order), shift, mixing)


def _hyper_root(prior: CoefficientPrior, laplace: Laplace) -> np.ndarray:
    """A root of the hyperparameters' covariance, from secants over their likely range."""
    nudges = 0.2 * np.eye(HYPERPARAMETERS)
    up, down = (
        np.array([hyper_loss(hyper, laplace.quadratic, prior)[1] for hyper in points])
        for points in (laplace.hyper + nudges, laplace.hyper - nudges)
    )
    curvature = (up - down) / 0.4
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return vectors / np.sqrt(np.maximum(values, 1.0))
