"""A diffusion on [0, 1] of smoothness exactly s, for the contraction study.

Every wavelet coefficient has the largest size that Assumption 4 of Nickl and Söhl (2017) allows,
and a random sign. So no level is smoother than s says.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.interpolate import CubicSpline

import diffbayes as db
from diffbayes.bases.daubechies import DaubechiesBasis, order_for
from diffbayes.bases.splines import SplineWavelets

# Wide enough that level 5 holds some wavelets for s = 3 too.
INTERIOR = (0.05, 0.95)
FINEST_LEVEL = 9
GRID = np.linspace(0, 1, 2 ** (FINEST_LEVEL + 5) + 1)


def model(s: float, bound: float, interior: bool = True, seed: int = 0) -> db.Diffusion:
    """`bound` is the paper's B. `interior` chooses the basis, as for `WaveletPrior.paper`."""
    functions, level = wavelets(s, interior)
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (2, len(level)))
    sizes = bound * 2.0 ** (-level * (s + 0.5)) / level**2
    log_precision = _interpolated(functions @ (signs[0] * sizes))
    return db.Diffusion(
        sigma2=lambda x: jnp.exp(-log_precision(x)),
        log_density=_interpolated(functions @ (signs[1] * sizes / 2.0**level)),
        domain=(0, 1),
    )


def wavelets(s: float, interior: bool) -> tuple[np.ndarray, np.ndarray]:
    """The orthonormal functions on `GRID`, one a column, and the level of each."""
    if interior:
        daubechies = DaubechiesBasis(order_for(s), INTERIOR, FINEST_LEVEL)
        return daubechies(GRID), daubechies.levels
    splines = SplineWavelets(2**FINEST_LEVEL)
    return splines(GRID), np.maximum(np.floor(np.log2(splines.ranks)), 1)


def _interpolated(values: np.ndarray) -> Callable[[Array], Array]:
    """Cubic pieces, since the drift needs the slope."""
    pieces = CubicSpline(GRID, values).c

    def curve(x: Array) -> Array:
        cell = jnp.clip(jnp.floor(x / GRID[1]).astype(int), 0, len(GRID) - 2)
        return jnp.polyval(jnp.asarray(pieces)[:, cell], x - cell * GRID[1])

    return curve
