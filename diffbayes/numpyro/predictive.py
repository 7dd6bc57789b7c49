"""Paths of a diffusion whose parameters are traced.

The simulator chooses its mesh from the curves' values. So they are tabulated in JAX, and the
table is simulated on the host.
"""

import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.interpolate import CubicSpline

from diffbayes.curves.diffusion import Diffusion
from diffbayes.curves.functions import graded_edges
from diffbayes.errors import InputError

_CELLS = 2048


class _TabulatedDiffusion(Diffusion):
    """It makes no use of JAX, which can deadlock inside a callback."""

    _compiles = False

    def __init__(self, original: Diffusion, nodes: np.ndarray, table: np.ndarray):
        if not np.isfinite(table).all():
            raise InputError("A drawn diffusion is not finite everywhere. Narrow the domain.")
        self.domain, self.periodic = original.domain, original.periodic
        self._curves = CubicSpline(nodes, table, axis=1)

    def _log_sigma2(self, x: np.ndarray) -> np.ndarray:
        return self._curves(x)[:1]

    def _log_density(self, x: np.ndarray) -> np.ndarray:
        """Not normalised, which a simulation does not need."""
        return self._curves(x)[1:]


def draw_paths(
    diffusion: Diffusion, dt: float, n: int, x0: Any, key: Array, shape: tuple[int, ...]
) -> Array:
    nodes = graded_edges(diffusion.domain, _CELLS)

    def simulate(*arguments: Any) -> np.ndarray:
        table, start, seeds = (np.ascontiguousarray(a).view(np.float64) for a in arguments)
        first = None if x0 is None else start.item()
        try:
            tabulated = _TabulatedDiffusion(diffusion, nodes, table[..., 0])
            paths = [tabulated.simulate(n, dt, int(s), first) for s in seeds.view(np.uint64).flat]
        except InputError as error:
            # One wild draw of a vague prior should not cost all the others.
            warnings.warn(f"A drawn path is NaN. {error}", RuntimeWarning, stacklevel=1)
            paths = [np.full(n + 1, np.nan)] * len(seeds)
        return np.array(paths).view(np.uint32).reshape(*shape, n + 1, 2)

    # Numbers cross as pairs of words, since the callback's thread may not have float64 enabled.
    def words(value: Any) -> Array:
        exact = jax.lax.stop_gradient(jnp.asarray(value, dtype=jnp.float64))
        return jax.lax.bitcast_convert_type(exact, jnp.uint32)

    paths = jax.pure_callback(
        simulate,
        jax.ShapeDtypeStruct((*shape, n + 1, 2), jnp.uint32),
        words(jnp.stack(diffusion.traced(nodes))),
        words(0.0 if x0 is None else x0),
        jax.random.bits(key, (math.prod(shape), 2), jnp.uint32),
        vmap_method="sequential",
    )
    return jax.lax.bitcast_convert_type(paths, jnp.float64)
