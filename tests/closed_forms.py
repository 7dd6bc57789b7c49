"""Diffusions whose transition laws SciPy knows."""

from functools import cache

import numpy as np
from scipy import stats

import diffbayes as db


@cache
def ou(wall=40.0):
    """Its stationary law is standard normal, and it relaxes at rate 1."""
    return db.Diffusion(lambda x: 2, lambda x: -x, (-wall, 2 * wall))


def ou_law(dt, x):
    return stats.norm(x * np.exp(-dt), np.sqrt(-np.expm1(-2 * dt)))


@cache
def cir(inflow):
    """Near 0 its density goes as x^(4 inflow - 1)."""
    return db.Diffusion(lambda x: x / 2, lambda x: inflow - x, (0, 25))


def cir_law(dt, x, inflow):
    scale = -np.expm1(-dt) / 8
    return stats.ncx2(8 * inflow, x * np.exp(-dt) / scale, scale=scale)


def relative_error(density, truth):
    """The largest, wherever the truth exceeds 1e-3 of its peak along the last axis."""
    density, truth = np.broadcast_arrays(density, truth)
    counted = truth > 1e-3 * truth.max(axis=-1, keepdims=True)
    return np.abs(density[counted] / truth[counted] - 1).max()
