"""Paths, by inverting the exact transition distribution one step at a time."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.bases.lagrange import interpolation
from diffbayes.bases.splines import spline_design
from diffbayes.curves.landscape import Landscape
from diffbayes.curves.propagator import Propagator, Tile
from diffbayes.likelihood.layout import round_size

_BLOCK = 1 << 12


def stationary_point(landscape: Landscape, rng: np.random.Generator) -> float:
    edges = landscape.walls.crowd(landscape.mesh(np.inf).nodes(16_000))
    t, weights = landscape.walls.gauss_points(edges, 1)
    log_mu = landscape.log_mu(t)[0]
    mass = np.r_[0, np.cumsum(np.exp(log_mu - log_mu.max()) * weights)]
    return float(np.interp(rng.random() * mass[-1], mass, edges))


def simulate_path(
    propagator: Propagator, start: float, steps: int, rng: np.random.Generator, compiled: bool
) -> np.ndarray:
    """`steps + 1` values in the unit coordinate. Compiled, it needs float64 in JAX."""

    @cache
    def prepared(index: int) -> tuple[np.ndarray, Any, np.ndarray]:
        nodes, table = _tabulate(propagator.tile(index))
        core = np.interp(propagator.core(index), nodes, np.arange(len(nodes)))
        return nodes, jax.device_put(table) if compiled else table, core + np.array([-1e-6, 1e-6])

    walk = _compiled_walk if compiled else _walk
    path, done = np.full(steps + 1, start), 0
    while done < steps:
        here = propagator.landscape.stretch.place(path[done])
        nodes, table, core = prepared(int(propagator.tile_of(here)))
        numbers = np.arange(len(nodes))
        first = np.interp(here, nodes, numbers)
        count, places = walk(table, core, first, rng.random(_BLOCK), min(steps - done, _BLOCK))
        count = int(count)
        path[done + 1 : done + 1 + count] = np.interp(np.asarray(places)[:count], numbers, nodes)
        done += count
    return path


def _tabulate(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, at least six to a step, and the distribution function from each node at each."""
    nodes = tile.landscape.mesh(tile.duration).nodes(round_size(3 * len(tile.breaks), 512) - 1)
    nodes = tile.landscape.walls.crowd(nodes)
    known, integrals = tile.integrals
    upto = interpolation(known, nodes).matrix(len(known)) @ integrals.T
    table = spline_design(tile.breaks, nodes, tile.periodic) @ tile.kernel @ upto.T
    return nodes, table / table[:, -1:]


@jax.jit
def _compiled_walk(
    table: Array, core: Array, first: Array, uniform: Array, most: Array
) -> tuple[Array, Array]:
    """Steps until the path leaves `core`. Places are fractional node numbers."""

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, place, places = state
        place = _step(table, place, uniform[count])
        return count + 1, place, places.at[count].set(place)

    def goes_on(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] < most) & (state[1] >= core[0]) & (state[1] <= core[1])

    count, _, places = jax.lax.while_loop(goes_on, step, (jnp.zeros((), int), first, uniform * 0))
    return count, places


def _walk(table: Any, core: Any, first: Any, uniform: Any, most: Any) -> tuple[Any, Any]:
    """The same without JAX, and several hundred times slower."""
    places = [first]
    while len(places) <= most and core[0] <= places[-1] <= core[1]:
        places.append(_step(table, places[-1], uniform[len(places) - 1]))
    return len(places) - 1, places[1:]


def _step(table: Any, place: Any, uniform: Any) -> Any:
    """The quantile `uniform` of the next place. Takes NumPy or JAX arrays."""
    xp, size, flat = table.__array_namespace__(), len(table), table.ravel()
    row = xp.clip(place.astype(int) - 1, 0, size - 4)
    s = place - row
    weights = (-(s - 1) * (s - 2) * (s - 3) / 6, s * (s - 2) * (s - 3) / 2,
               -s * (s - 1) * (s - 3) / 2, s * (s - 1) * (s - 2) / 6)  # fmt: skip

    def distribution(node: Any) -> Any:
        return sum(weights[k] * flat[(row + k) * size + node] for k in range(4))

    def halve(_: Any, bracket: tuple[Any, Any]) -> tuple[Any, Any]:
        middle = (bracket[0] + bracket[1]) // 2
        below = distribution(middle) < uniform
        return xp.where(below, middle, bracket[0]), xp.where(below, bracket[1], middle)

    bracket = 0 * row, 0 * row + size - 1
    if xp is np:
        while bracket[1] - bracket[0] > 1:
            bracket = halve(0, bracket)
    else:
        bracket = jax.lax.fori_loop(0, size.bit_length(), halve, bracket)
    cell = bracket[0]
    centre = xp.clip(cell, 1, size - 3)
    a, b, c, d = (distribution(centre + k) for k in (-1, 0, 1, 2))
    low = distribution(cell)
    mass = xp.maximum(distribution(cell + 1) - low, 1e-300)
    share = xp.clip((uniform - low) / mass, 0, 1)
    # Within the cell the density is linear.
    tilt = xp.clip((a - b - c + d) / (4 * mass), -0.99, 0.99)
    return cell + 2 * share / (1 - tilt + xp.sqrt((1 - tilt) ** 2 + 4 * tilt * share))
