"""The log-likelihood as a function of the coefficients, and its compiled evaluation."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.cores import available_cores
from diffbayes.likelihood.pointwise import log_densities
from diffbayes.likelihood.terms import CurveFunction, Terms, log_likelihood
from diffbayes.priors.expansion import multipliers
from diffbayes.runtime import QUICK_COMPILER, on_accelerator, parallel_map


def curve_function(coefficients: Array, layout: np.ndarray) -> CurveFunction:
    columns = multipliers(coefficients, layout).T

    def curves(features: np.ndarray) -> tuple[Array, Array]:
        both = features @ columns
        return both[..., 0], both[..., 1]

    return curves


@jax.jit(compiler_options=QUICK_COMPILER)
def transition_logs(
    terms: Terms, coefficients: Array, layout: np.ndarray, share: Array, variance: Array
) -> Array:
    """log p of each transition of a batch."""
    return log_densities(terms, curve_function(coefficients, layout), share, variance)


class Likelihood(NamedTuple):
    """The exact log-likelihood.

    Attributes:
        log_share: The log probability of a move that the diffusion does not explain.
        noise: The noise variance is `noise[0] + noise[1] * coefficients[-1]`.
    """

    terms: Terms
    layout: np.ndarray
    log_share: np.ndarray
    noise: np.ndarray

    def __call__(self, coefficients: Array) -> Array:
        return log_likelihood(self.terms, *self.arguments(coefficients))

    def arguments(self, coefficients: Array) -> tuple[CurveFunction, Array, Array]:
        """The curves, the unexplained share and the noise variance."""
        # The prior keeps the variance positive. The mode search may pass a little below zero.
        variance = self.noise[0] + self.noise[1] * jnp.maximum(coefficients[-1], -1.3)
        return curve_function(coefficients, self.layout), jnp.exp(self.log_share), variance

    def with_share(self, log_share: float) -> "Likelihood":
        return self._replace(log_share=jax.device_put(np.array(log_share)))

    def starts_only(self) -> "Likelihood | None":
        """The term of the runs' starts, if they have one."""
        if self.terms.starts is None:
            return None
        return self._replace(terms=Terms(self.terms.weight, starts=self.terms.starts))

    def value_and_gradient(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        both = np.asarray(_with_gradient(self, coefficients))
        return float(both[0]), both[2:]

    def unexplained(self, coefficients: np.ndarray) -> float:
        """The expected number of unexplained moves: the derivative in `log_share`."""
        return max(float(_with_gradient(self, coefficients)[1]), 0.0)

    def values_and_gradients(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def several(part: np.ndarray) -> np.ndarray:
            if not on_accelerator():
                return np.array([_with_gradient(self, row) for row in part])
            batches = _batched(part, min(self._lanes, 256))
            return np.concatenate([_many_with_gradient(self, one) for one in batches])[: len(part)]

        threads = 1 if on_accelerator() else len(available_cores())
        parts = np.array_split(rows, min(len(rows), threads))
        both = np.concatenate(parallel_map(several, parts))
        return both[:, 0], both[:, 2:]

    def values(self, rows: np.ndarray) -> np.ndarray:
        """The log-likelihood of each row; -inf where it cannot be computed."""

        evaluate = _values_side_by_side if on_accelerator() else _values_in_turn

        def several(batches: np.ndarray) -> np.ndarray:
            return np.ravel([evaluate(self, batch) for batch in batches])

        batches = _batched(rows, self._lanes if on_accelerator() else 8)
        parts = parallel_map(several, np.array_split(batches, min(len(batches), 16)))
        values = np.concatenate(parts)[: len(rows)]
        return np.where(np.isfinite(values), values, -np.inf)

    @property
    def _lanes(self) -> int:
        """How many evaluations an accelerator takes at once, within about 2 GB."""
        numbers = sum(leaf.size for leaf in jax.tree.leaves(self.terms))
        if self.terms.filtered is not None:
            numbers += self.terms.filtered.segments.values.size * 32
        return int(np.clip(2 ** int(np.log2(3e7 / numbers)), 1, 512))


class Quadratic(NamedTuple):
    """A second-order stand-in for the log-likelihood, about `center`."""

    center: np.ndarray
    gradient: np.ndarray
    information: np.ndarray

    def __call__(self, coefficients: Array | np.ndarray) -> Array | np.ndarray:
        offset = coefficients - self.center
        return (offset * (self.gradient - offset @ self.information / 2)).sum(axis=-1)

    @property
    def linear(self) -> np.ndarray:
        """The gradient at zero."""
        return self.gradient + self.information @ self.center


def _value_and_slopes(likelihood: Likelihood, coefficients: Array) -> Array:
    """The value, its derivative in `log_share`, then its gradient, as one array to fetch."""

    def evaluate(log_share: np.ndarray, coefficients: Array) -> Array:
        return likelihood._replace(log_share=log_share)(coefficients)

    value, slopes = jax.value_and_grad(evaluate, (0, 1))(likelihood.log_share, coefficients)
    return jnp.hstack([value, *slopes])


_with_gradient = jax.jit(_value_and_slopes, compiler_options=QUICK_COMPILER)
_many_with_gradient = jax.jit(jax.vmap(_value_and_slopes, (None, 0)))


def _batched(rows: np.ndarray, size: int) -> np.ndarray:
    """Batches of one size, so that one compiled function serves any number of rows."""
    return np.pad(rows, [(0, -len(rows) % size), (0, 0)], "edge").reshape(-1, size, rows.shape[1])


@jax.jit(compiler_options=QUICK_COMPILER)
def _values_in_turn(likelihood: Likelihood, rows: Array) -> Array:
    return jax.lax.map(lambda row: likelihood(row), rows)


_values_side_by_side = jax.jit(jax.vmap(Likelihood.__call__, (None, 0)))
