"""The forward filter, which integrates out Gaussian measurement error on a grid of states."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from diffbayes.arrays import AnyArray
from diffbayes.generator.spectral import Modes


class States(NamedTuple):
    """A quadrature grid for the hidden state.

    Attributes:
        elements: The finite elements at the nodes, with shape (nodes, elements).
        floor: The density of an unexplained move to each node.
        walls: The ends of the interval, or None on a circle.
    """

    nodes: np.ndarray
    weights: np.ndarray
    elements: np.ndarray
    floor: AnyArray
    walls: np.ndarray | None


class Segments(NamedTuple):
    """Stretches of observations, filtered side by side. Shapes are (length, segments).

    Attributes:
        steps: The time to the next observation. The last axis is 1 when all are equal.
        spacing: The grid's spacing at each observation.
        counted: 0 for padding and for observations that only set the filter going.
        stationary: Shape (segments,): 1 to start in μ, 0 to start from a flat density.
    """

    values: np.ndarray
    steps: np.ndarray
    spacing: np.ndarray
    counted: np.ndarray
    stationary: np.ndarray


def forward_filter(
    modes: Modes, states: States, log_mu: Array, variance: Array, segments: Segments
) -> tuple[Array, Array]:
    """Each observation's predictive density, and the predicted mass at each node before it."""
    mu = modes.density(log_mu)
    to_modes = states.elements @ modes.vectors
    to_nodes = (to_modes * mu[:, None]).T
    weights = jnp.asarray(states.weights)

    def advance(predicted: Array, row: tuple[AnyArray, ...]) -> tuple[Array, tuple[Array, Array]]:
        value, step, spacing = row
        joint = predicted * _emission(states, value, variance, spacing)
        # The sharpened emission has small negative lobes.
        density = jnp.maximum(joint.sum(axis=1), states.floor.min() * 1e-6)
        moved = jnp.maximum(((joint @ to_modes) * modes.decay(step)) @ to_nodes, 0)
        # Too coarse a mesh would otherwise create mass, and an optimiser would climb that.
        mass = jnp.maximum(moved @ weights, density / 2)
        return moved / mass[:, None] + states.floor, (density, predicted * weights)

    first = jnp.where(segments.stationary[:, None] > 0, mu / (mu @ weights), 1.0)
    return jax.lax.scan(advance, first, (segments.values, segments.steps, segments.spacing))[1]


# Its many intermediate arrays are quicker to compute again than to store.
@partial(jax.checkpoint, prevent_cse=False)
def _emission(states: States, value: Array, variance: Array, spacing: Array) -> Array:
    """Quadrature weights for ∫ N(value - x; variance) f(x) dx, with shape (segments, nodes).

    A Gaussian narrower than the grid is widened until the grid sees it. Hermite terms then take
    the added variance out again, so the rule holds down to a variance of zero.
    """
    offset = value[:, None] - states.nodes
    if states.walls is None:
        offset -= jnp.round(offset)
    widened = ((0.9 * spacing) ** 8 + variance**4) ** 0.25
    excess = (0.5 - variance / (2 * widened))[:, None]
    square = offset**2 / widened[:, None]
    second = square - 1
    fourth = (square - 6) * square + 3
    sixth = ((square - 15) * square + 45) * square - 15
    sharpen = 1 - excess * (second - excess / 2 * (fourth - excess / 3 * sixth))
    weights = jnp.exp(-jnp.minimum(square, 200.0) / 2) * sharpen * states.weights
    # Walls cut the widened Gaussian wrongly; its true mass is known.
    mass = jnp.ones_like(value)
    if states.walls is not None:
        sd = jnp.sqrt(jnp.maximum(variance, (0.01 * spacing) ** 2))
        mass = ndtr((states.walls[1] - value) / sd) - ndtr((states.walls[0] - value) / sd)
    return weights * (mass / weights.sum(axis=1))[:, None]
