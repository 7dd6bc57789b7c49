"""A likelihood whose evidence on σ² is discounted, while that on μ counts in full."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from diffbayes.arrays import AnyArray
from diffbayes.sampling.target import Likelihood


class Tempered(NamedTuple):
    """powers[0] ℓ(σ², μ) + powers[1] ℓ(σ² at the anchor, μ), with ℓ the exact log-likelihood.

    Attributes:
        free: 1 for the coefficients of μ, and 0 for the rest.
    """

    exact: Likelihood
    powers: np.ndarray
    anchor: np.ndarray
    free: np.ndarray

    def __call__(self, coefficients: Array) -> Array:
        return self.powers @ jax.lax.map(self.exact.__call__, self._both(coefficients))

    @property
    def log_share(self) -> np.ndarray:
        return self.exact.log_share

    def with_share(self, log_share: float) -> "Tempered":
        return self._replace(exact=self.exact.with_share(log_share))

    def starts_only(self) -> Likelihood | None:
        return self.exact.starts_only()

    def unexplained(self, coefficients: np.ndarray) -> float:
        return self.exact.unexplained(coefficients)

    def value_and_gradient(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = self.values_and_gradients(coefficients[None])
        return float(values[0]), gradients[0]

    def values_and_gradients(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        both = self._both(rows)[: np.count_nonzero(self.powers)]
        values, gradients = self.exact.values_and_gradients(np.vstack(both))
        powers, gradients = self.powers[: len(both)], gradients.reshape(both.shape)
        gradients[1:] *= self.free
        return powers @ values.reshape(len(both), -1), np.tensordot(powers, gradients, 1)

    def values(self, rows: np.ndarray) -> np.ndarray:
        return self.powers @ self.exact.values(np.vstack(self._both(rows))).reshape(2, -1)

    def _both(self, coefficients: AnyArray) -> AnyArray:
        anchored = self.anchor + self.free * (coefficients - self.anchor)
        return coefficients.__array_namespace__().stack([coefficients, anchored])


AnyLikelihood = Likelihood | Tempered
