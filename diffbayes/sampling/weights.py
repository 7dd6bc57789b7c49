"""The weights that turn draws made with a stand-in into draws of the exact posterior.

Each draw needs one value of the exact likelihood, and is repeated in proportion to its weight.
This is the importance Markov chain of Andral, Douc, Marival and Robert (2024).
"""

import numpy as np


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
