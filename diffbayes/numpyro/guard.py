"""A penalty that leads a sampler back to where the mesh is right.

The mesh is sized by the data. Under curves far from the data it gives a plateau, in two ways:
every move falls to the floor under the density, or every step fills the meshed stretch. The true
likelihood is negligible at both. The penalty slopes away from them, and is exactly zero elsewhere.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.likelihood.assembly import Part
from diffbayes.likelihood.terms import CurveFunction, Sites

_MOST_MOVES = 128
_EXIT_POINTS = 24
# The mean of log(1 + a move's cost in nats). True curves give about 1/3; σ too low by 2.5 gives 1.
_MOST_SURPRISE = 1.0
# Below this cost in nats, a third of all steps would end beyond every observation.
_LEAST_EXIT_COST = 0.5
# Steep enough to outweigh the ripples of an unresolved density.
_STIFFNESS = 10.0


class Guard(NamedTuple):
    """Places at which to try the curves.

    Attributes:
        moves: The start, middle and end of some observed moves, as (3, moves).
        squares: Those moves, squared, over their durations.
        exits: From the data's median to each end of the mesh, as (2, points).
        spacing: Of each exit's points.
        open_ends: 1 for an end that is no wall of the domain, else 0.
    """

    moves: Sites
    squares: np.ndarray
    exits: Sites
    spacing: np.ndarray
    open_ends: np.ndarray

    def penalty(self, curves: CurveFunction) -> Array:
        """For each transition."""
        log_sigma2, log_mu = self.moves.evaluate(curves)
        # Reversibility bounds a move's probability by its length and its climb, at any step.
        climb = log_mu[0] - log_mu[2]
        length = self.squares * _reciprocal(log_sigma2.max(axis=0))
        cost = jnp.maximum(jnp.maximum((length + climb) / 2, climb), 0)
        surprise = jnp.maximum(jnp.log1p(cost).mean() - _MOST_SURPRISE, 0)

        typical = log_mu[0].mean()
        log_sigma2, log_mu = self.exits.evaluate(curves)
        distance = self.spacing * _reciprocal(log_sigma2 / 2).sum(axis=1)
        cost = distance**2 / 2 + jnp.maximum(typical - log_mu.min(axis=1), 0)
        ease = jnp.maximum(jnp.log(_LEAST_EXIT_COST / cost), 0)
        return _STIFFNESS * surprise**2 + self.open_ends @ ease**2


def build_guard(part: Part) -> Guard:
    data, stretch = part.window.data, part.stretch
    pairs = data.sample.select(slice(None, None, -(-data.sample.size // _MOST_MOVES)))
    move = data.displacement(pairs)
    median = np.median(stretch.place(pairs.start))
    spacing = (np.array([stretch.low, stretch.high]) - median) / _EXIT_POINTS
    walls = np.array([stretch.low == 0, stretch.high == 1])
    return Guard(
        part.sites(pairs.start + move * np.array([[0.0], [0.5], [1.0]])),
        move**2 / pairs.steps,
        part.sites(median + spacing[:, None] * (np.arange(_EXIT_POINTS) + 0.5)),
        np.maximum(np.abs(spacing), 1e-12),
        1.0 - walls,
    )


def _reciprocal(logarithm: Array) -> Array:
    return jnp.exp(-jnp.clip(logarithm, -200, 200))
