"""The matrix exponential of a finite-element generator, through its modes.

With M = ∫ μ φφᵀ and K = ∫ (σ² μ / 2) φ'φ'ᵀ, the modes solve K V = M V Λ and Vᵀ M V = I. Then

    p(Δ, x, y) = μ(y) φ(x)ᵀ exp(-Δ M⁻¹K) M⁻¹ φ(y) = μ(y) φ(x)ᵀ V exp(-Δ Λ) Vᵀ φ(y).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from diffbayes.arrays import AnyArray
from diffbayes.bases.splines import gauss_points, spline_design

# Rates are kept this far apart, relative to their size and to 1 / (the longest step).
_LEAST_GAP = 1e-9
# Below this log density, relative to the peak, the mass matrix would underflow.
_DEEPEST = -300.0


class Elements(NamedTuple):
    """Quadrature weights (points,), and the elements and their slopes (points, elements)."""

    weights: np.ndarray
    values: np.ndarray
    slopes: np.ndarray


class Modes(NamedTuple):
    """Decay rates, and modes orthonormal under μ = exp(log_mu - peak)."""

    rates: Array
    vectors: Array
    peak: Array

    def density(self, log_mu: Array) -> Array:
        return _density(log_mu, self.peak)

    def decay(self, steps: Array) -> Array:
        """exp(-Δ λ), with a last axis of modes."""
        # The bound keeps out subnormal numbers, which are slow.
        return jnp.exp(-jnp.minimum(steps[..., None] * self.rates, 100.0))


def build_elements(breaks: np.ndarray, periodic: bool) -> tuple[np.ndarray, Elements]:
    """The points at which the curves are needed, and the elements there."""
    x, weights = gauss_points(breaks)
    values, slopes = (spline_design(breaks, x, periodic, order) for order in (0, 1))
    return x, Elements(weights, values, slopes)


def generator_modes(
    elements: Elements, log_sigma2: Array, log_mu: Array, longest_step: AnyArray
) -> Modes:
    """Assemble the generator from its curves at the quadrature points, and diagonalise it."""
    peak = jax.lax.stop_gradient(log_mu.max())
    weight = elements.weights * _density(log_mu, peak)
    mass = elements.values.T @ (weight[:, None] * elements.values)
    flux = weight * jnp.exp(log_sigma2) / 2
    stiffness = elements.slopes.T @ (flux[:, None] * elements.slopes)
    return Modes(*_diagonalise(mass, stiffness, 1 / longest_step), peak)


def pair_density(
    modes: Modes, start: AnyArray, end: AnyArray, log_mu_end: Array, steps: AnyArray
) -> Array:
    """p for each pair, given the elements at its two ends as (pairs, elements)."""
    terms = (start @ modes.vectors) * modes.decay(steps) * (end @ modes.vectors)
    return terms.sum(axis=-1) * modes.density(log_mu_end)


def chain_density(modes: Modes, points: AnyArray, log_mu_end: Array, steps: AnyArray) -> Array:
    """p from each point to the next, in half the work of as many pairs."""
    values = points @ modes.vectors
    return (values[:-1] * modes.decay(steps) * values[1:]).sum(axis=-1) * modes.density(log_mu_end)


def matrix_density(
    modes: Modes, start: AnyArray, end: AnyArray, log_mu_end: Array, steps: AnyArray
) -> Array:
    """p from every start to every end, with shape (steps, starts, ends)."""
    decayed = (start @ modes.vectors) * modes.decay(steps)[:, None, :]
    return decayed @ (modes.density(log_mu_end)[:, None] * (end @ modes.vectors)).T


def _density(log_mu: Array, peak: Array) -> Array:
    return jnp.exp(jnp.maximum(log_mu - peak, _DEEPEST))


@jax.custom_jvp
def _diagonalise(mass: Array, stiffness: Array, slow_rate: Array) -> tuple[Array, Array]:
    """Rates and modes, with equal rates moved just apart.

    The derivative of a matrix function has the divided differences (f_i - f_j) / (λ_i - λ_j).
    The chain rule forms just those from the rule below, so a least gap makes it right at close
    and at equal rates. It serves matrix functions only: one mode alone has no such derivative.
    """
    identity = jnp.eye(len(mass))
    # Where μ falls steeply across an element, rounding alone could make the mass indefinite.
    factor = jnp.linalg.cholesky(mass * (1 + 1e-14 * identity))
    inverse = solve_triangular(factor, identity, lower=True)
    rates, rotation = jnp.linalg.eigh(inverse @ stiffness @ inverse.T)
    # The first rate is zero: the process keeps its mass.
    rates = jnp.maximum(rates, 0).at[0].set(0)
    below = jnp.tril(jnp.ones_like(identity))
    room = (below - identity) @ (_LEAST_GAP * (rates + slow_rate))
    spread = jnp.where(below > 0, rates - room, -jnp.inf).max(axis=1) + room
    return spread, inverse.T @ rotation


@_diagonalise.defjvp
def _diagonalise_jvp(
    primals: tuple[Array, Array, Array], tangents: tuple[Array, Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    rates, vectors = _diagonalise(*primals)
    mass, stiffness = (vectors.T @ tangent @ vectors for tangent in tangents[:2])
    diagonal = jnp.eye(len(rates))
    change = stiffness - mass * rates
    inverse_gaps = (1 - diagonal) / (rates - rates[:, None] + diagonal)
    mixing = change * inverse_gaps - diagonal * mass / 2
    return (rates, vectors), ((change * diagonal).sum(axis=0), vectors @ mixing)
