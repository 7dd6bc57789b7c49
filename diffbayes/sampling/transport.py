"""A change of variables under which the posterior is close to a standard normal.

Given the hyperparameters, the coefficients are whitened by the likelihood's curvature and the
prior's. So a coefficient is centred as far as the data inform it, and no funnel forms. The
Jacobian is part of the density, so the posterior is exact whatever the map.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from diffbayes.priors.coefficients import CoefficientPrior, shouldered_log_density

# Stretches the tails of proposals for the hyperparameters, whose posterior is skewed.
_TAILS = 0.05


class Whitening(NamedTuple):
    """From a position to coefficients, for one value of the hyperparameters.

    Attributes:
        log_constant: The part of the log prior density that depends on them alone.
    """

    hyper: Array
    bound: Array
    mean: Array
    root: Array
    sharpness: np.ndarray
    log_constant: Array

    def __call__(self, position: Array) -> tuple[Array, Array]:
        """The coefficients, and the log prior density of the position."""
        unit = self.mean + self.root @ position
        local = len(unit) - len(self.sharpness)
        log_density = self.log_constant + shouldered_log_density(unit[:local]).sum()
        if len(self.sharpness):
            softness = jnp.linalg.norm(self.root[local:], axis=1) / 2.7
            clipped, log_slope = _soft_clip(unit[local:], softness)
            log_density += (log_slope - (self.sharpness * clipped) ** 2 / 2).sum()
            unit = jnp.concatenate([unit[:local], clipped])
        return self.bound * unit, log_density


class Transport(NamedTuple):
    """What is known of the posterior's shape.

    Attributes:
        information, linear: The natural parameters of a Gaussian close to the likelihood.
        unit_precision: That of a Gaussian close to the prior of each coefficient over its bound.
        hyper_mean, hyper_root: The mean of the hyperparameters, and a root of their covariance.
    """

    prior: CoefficientPrior
    information: np.ndarray
    linear: np.ndarray
    unit_precision: np.ndarray
    hyper_mean: np.ndarray
    hyper_root: np.ndarray

    def whitening(self, latent: Array) -> Whitening:
        """The map at one latent value of the hyperparameters, itself about standard normal."""
        hyper = self.hyper_mean + self.hyper_root @ (latent + _TAILS * latent**3)
        bound = self.prior.bounds(hyper)
        identity = jnp.eye(len(bound))
        scaled = bound[:, None] * self.information * bound * (1 + 1e-13 * identity)
        factor = jnp.linalg.cholesky(
            scaled + identity * self.unit_precision, symmetrize_input=False
        )
        root = solve_triangular(factor, identity, lower=True).T
        log_constant = (
            jnp.log(1 + 3 * _TAILS * latent**2).sum()
            - hyper @ hyper / 2
            - jnp.log((factor * identity).sum(axis=0)).sum()
        )
        mean = root @ ((bound * self.linear) @ root)
        return Whitening(hyper, bound, mean, root, self.prior.sharpness, log_constant)


def _soft_clip(x: Array, softness: Array) -> tuple[Array, Array]:
    """x clipped smoothly to (-1, 1), and the log of its slope."""
    inside, outside = (x + 1) / softness, (x - 1) / softness
    low, high = (jnp.log(1 + jnp.exp(-jnp.abs(side))) for side in (inside, outside))
    clipped = jnp.clip(x, -1, 1) + softness * (low - high)
    log_slope = jnp.minimum(inside, 0) - jnp.maximum(outside, 0) - low - high
    return clipped, log_slope + jnp.log(1 - jnp.exp(-2 / softness))
