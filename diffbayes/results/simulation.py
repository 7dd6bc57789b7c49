"""Paths, by inverting the exact transition distribution one step at a time."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.bases.lagrange import interpolation
from diffbayes.bases.splines import spline_design
from diffbayes.likelihood.layout import round_size
from diffbayes.results.landscape import Landscape
from diffbayes.results.propagator import Propagator, Tile

_BLOCK = 1 << 12


def stationary_point(landscape: Landscape, rng: np.random.Generator) -> float:
    edges = landscape.mesh(np.inf).nodes(20_000)
    log_mu = landscape.log_mu((edges[1:] + edges[:-1]) / 2)[0]
    mass = np.r_[0, np.cumsum(np.exp(log_mu - log_mu.max()) * np.diff(edges))]
    return float(np.interp(rng.random() * mass[-1], mass, edges))


def simulate_path(
    propagator: Propagator, start: float, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """`steps + 1` values in the unit coordinate. Needs float64 in JAX."""

    @cache
    def prepared(index: int) -> tuple[np.ndarray, Array, np.ndarray]:
        nodes, table = _tabulate(propagator.tile(index))
        core = np.interp(propagator.core(index), nodes, np.arange(len(nodes)))
        return nodes, jax.device_put(table), core + np.array([-1e-6, 1e-6])

    path, done = np.full(steps + 1, start), 0
    while done < steps:
        here = propagator.landscape.stretch.place(path[done])
        nodes, table, core = prepared(int(propagator.tile_of(here)))
        numbers = np.arange(len(nodes))
        first = np.interp(here, nodes, numbers)
        count, places = _walk(table, core, first, rng.random(_BLOCK), min(steps - done, _BLOCK))
        count = int(count)
        path[done + 1 : done + 1 + count] = np.interp(np.asarray(places)[:count], numbers, nodes)
        done += count
    return path


def _tabulate(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, at least six to a step, and the distribution function from each node at each."""
    nodes = tile.landscape.mesh(tile.duration).nodes(round_size(3 * len(tile.breaks), 512) - 1)
    known, integrals = tile.integrals
    upto = interpolation(known, nodes).matrix(len(known)) @ integrals.T
    table = spline_design(tile.breaks, nodes, tile.periodic) @ tile.kernel @ upto.T
    return nodes, table / table[:, -1:]


@jax.jit
def _walk(
    table: Array, core: Array, first: Array, uniform: Array, most: Array
) -> tuple[Array, Array]:
    """Steps until the path leaves `core`. Places are fractional node numbers."""
    size, flat = len(table), table.ravel()

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, place, places = state
        row = jnp.clip(place.astype(int) - 1, 0, size - 4)
        s = place - row
        weights = jnp.stack(
            [-(s - 1) * (s - 2) * (s - 3), 3 * s * (s - 2) * (s - 3),
             -3 * s * (s - 1) * (s - 3), s * (s - 1) * (s - 2)]
        ) / 6  # fmt: skip

        def distribution(node: Array) -> Array:
            return sum(weights[k] * flat[(row + k) * size + node] for k in range(4))  # type: ignore[return-value]

        def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (bracket[0] + bracket[1]) // 2
            below = distribution(middle) < uniform[count]
            return jnp.where(below, middle, bracket[0]), jnp.where(below, bracket[1], middle)

        cell = jax.lax.fori_loop(0, size.bit_length(), halve, (0 * row, 0 * row + size - 1))[0]
        centre = jnp.clip(cell, 1, size - 3)
        a, b, c, d = (distribution(centre + k) for k in (-1, 0, 1, 2))
        low = distribution(cell)
        mass = jnp.maximum(distribution(cell + 1) - low, 1e-300)
        share = jnp.clip((uniform[count] - low) / mass, 0, 1)
        # Within the cell the density is linear.
        tilt = jnp.clip((a - b - c + d) / (4 * mass), -0.99, 0.99)
        place = cell + 2 * share / (1 - tilt + jnp.sqrt((1 - tilt) ** 2 + 4 * tilt * share))
        return count + 1, place, places.at[count].set(place)

    def goes_on(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] < most) & (state[1] >= core[0]) & (state[1] <= core[1])

    count, _, places = jax.lax.while_loop(goes_on, step, (jnp.zeros((), int), first, uniform * 0))
    return count, places
