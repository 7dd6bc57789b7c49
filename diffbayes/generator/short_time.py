"""The transition density for steps too small for a mesh to resolve.

In Y = ∫ dx/σ the process has unit diffusion and density m = μσ. Its kernel is √(m₁/m₀) times
that of ∂²/2 - V, with V = (√m)''/(2√m): a Gaussian times the mean of exp(-∫V) over a Brownian
bridge, which is expanded here to third order in the step. A wall adds its image.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfc

from diffbayes.bases import lagrange
from diffbayes.bases.stencil import Stencil


class ShortSteps(NamedTuple):
    """Pairs, placed on a table of nodes.

    Attributes:
        turns: On a circle, how often each pair's shortest arc passes the seam. Otherwise None.
        correction: 1 to use the third-order terms, 0 to leave them out.
    """

    derivative: Stencil
    integral: Stencil
    start: Stencil
    end: Stencil
    steps: np.ndarray
    turns: np.ndarray | None
    correction: np.ndarray


def build_short_steps(
    breaks: np.ndarray,
    periodic: bool,
    start: np.ndarray,
    end: np.ndarray,
    steps: np.ndarray,
    correction: bool = True,
) -> tuple[np.ndarray, ShortSteps]:
    """The points at which the curves are needed, and the pairs placed among them."""
    nodes = breaks[:-1] if periodic else breaks
    turns = None
    if periodic:
        start, end = (nodes[0] + (x - nodes[0]) % 1.0 for x in (start, end))
        turns = -np.round(end - start)

    def place(x: np.ndarray) -> Stencil:
        index, weights = lagrange.interpolation(nodes, x, 4, periodic)
        if periodic:
            # Y does not repeat round the circle, so the table is extended instead of wrapped.
            unwrapped = np.searchsorted(nodes, x)[:, None] + np.arange(-2, 2)
            index = (unwrapped + 2).astype(np.int32)
        return Stencil(index, weights)

    return nodes, ShortSteps(
        lagrange.differentiation(nodes, periodic),
        lagrange.integration(nodes, periodic),
        place(start),
        place(end),
        steps,
        turns,
        np.asarray(float(correction)),
    )


def short_density(pairs: ShortSteps, log_sigma2: Array, log_mu: Array) -> Array:
    """p for each pair, from the curves at the table's nodes."""
    sigma = jnp.exp(log_sigma2 / 2)

    def slope(values: Array) -> Array:
        return sigma * _apply(pairs.derivative, values)

    position = jnp.pad(jnp.cumsum(_apply(pairs.integral, 1 / sigma)), (1, 0))
    length = position[-1]
    log_root = log_mu / 2 + log_sigma2 / 4
    drift = slope(log_root)
    potential = (drift**2 + slope(drift)) / 2
    force = slope(potential)
    columns = [position[: len(sigma)], log_root, potential, force**2, slope(force), log_sigma2]
    table = jnp.stack(columns, axis=1)
    if pairs.turns is not None:
        turn = jnp.zeros(len(columns)).at[0].set(length)
        table = jnp.concatenate([table[-2:] - turn, table, table[:2] + turn])

    start, end = _apply(pairs.start, table).T, _apply(pairs.end, table).T
    step, mean = pairs.steps, (start + end) / 2
    distance = end[0] - start[0]
    if pairs.turns is not None:
        distance += pairs.turns * length
    first = -step * mean[2]
    third = step * (distance**2 - step) * mean[4] / 12 + step**3 * mean[3] / 24
    # Where the series fails it must err downwards, or an optimiser would climb its error.
    failure = 4 * (jnp.maximum(first, 0) ** 4 + third**2)
    exponent = end[1] - start[1] + first + pairs.correction * third - failure
    exponent = jnp.minimum(exponent, jnp.minimum(distance**2 / (2 * step) + 1, 300.0))
    kernel = _gaussian(distance, step)
    if pairs.turns is None:
        low = mean[0] < length / 2
        via_wall = 2 * jnp.where(low, mean[0], length - mean[0])
        inward = jnp.where(low, drift[0], -drift[-1])
        # The image takes the drift at the wall to hold throughout. Where it does not, it too
        # must err downwards.
        mismatch = step * (jnp.where(low, potential[0], potential[-1]) - mean[2])
        trust = 1 / (1 + mismatch**2 + (step * inward**2) ** 4)
        kernel += _image(via_wall, inward, step) * trust
    return kernel * jnp.exp(exponent - end[5] / 2)


def _apply(stencil: Stencil, values: Array) -> Array:
    weights = jnp.expand_dims(stencil.weights, range(2, values.ndim + 1))
    return (weights * values.at[stencil.index].get(mode="promise_in_bounds")).sum(axis=1)


def _gaussian(distance: Array, step: Array | np.ndarray) -> Array:
    return jnp.exp(-jnp.minimum(distance**2 / (2 * step), 600.0)) / jnp.sqrt(2 * jnp.pi * step)


def _image(distance: Array, inward_drift: Array, step: Array | np.ndarray) -> Array:
    """What reflection adds. It is exact for a constant drift."""
    growth = jnp.exp(jnp.minimum(inward_drift * (distance + inward_drift * step / 2), 50.0))
    tail = erfc((distance + inward_drift * step) / jnp.sqrt(2 * step))
    return _gaussian(distance, step) - inward_drift * growth * tail
