"""A quadratic stand-in for the log-likelihood, and the weights that correct draws made with it.

A gradient of the stand-in costs microseconds. Each draw then needs one value of the exact
likelihood, and is repeated in proportion to its weight. This is the importance Markov chain of
Andral, Douc, Marival and Robert (2024), whose target is the exact posterior.
"""

import numpy as np
from scipy.linalg import solve_triangular

from diffbayes.sampling.mode import covariance_root, positive_part
from diffbayes.sampling.target import Likelihood, Quadratic


def averaged(
    likelihood: Likelihood,
    previous: Quadratic,
    center: np.ndarray,
    precision: np.ndarray,
    rng: np.random.Generator,
) -> Quadratic:
    """The slope and curvature averaged over the posterior, by a spherical cubature rule."""
    size = len(center)
    root = covariance_root(previous.information, precision)
    rotation = np.linalg.qr(rng.standard_normal((size, size)))[0]
    offsets = np.sqrt(size) * rotation @ root.T
    gradients = likelihood.gradients(np.vstack([center + offsets, center - offsets]))
    if not np.isfinite(gradients).all():
        return previous
    whitened = rotation.T @ (gradients[size:] - gradients[:size]) @ root / (2 * np.sqrt(size))
    inverse = solve_triangular(root, np.eye(size), check_finite=False)
    information = inverse.T @ positive_part(whitened) @ inverse
    return Quadratic(center, gradients.mean(axis=0), information)


def bounded(quadratic: Quadratic, precision: np.ndarray) -> Quadratic:
    """Give a curvature to directions that have only a slope: the prior's tails cannot hold one."""
    sd = precision**-0.5
    values, vectors = np.linalg.eigh(sd[:, None] * quadratic.information * sd)
    missing = np.maximum(((sd * quadratic.gradient) @ vectors) ** 2 / 8 - values, 0)
    added = (vectors * missing) @ vectors.T / sd[:, None] / sd
    return quadratic._replace(information=quadratic.information + added)


def efficiency(log_weights: np.ndarray) -> float:
    """The weights' effective sample size, as a share of their number."""
    if not np.isfinite(log_weights.max(axis=-1)).all():
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / np.mean(weights**2))


def resample(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Indices (chains, draws) that repeat each draw in proportion to its weight, in order."""
    mass = np.cumsum(np.exp(log_weights - log_weights.max(axis=1, keepdims=True)), axis=1)
    draws = mass.shape[1]
    return np.array(
        [np.searchsorted(row, (np.arange(draws) + rng.random()) * row[-1] / draws) for row in mass]
    )
