"""Gauss quadrature along an arc, on cells short enough for exponentials of the curves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import legendre

if TYPE_CHECKING:
    from diffbayes.curves.base import Curves

# The most values (draws times points) that one evaluation of a curve returns.
CHUNK_VALUES = 2**19
# Four Gauss points integrate an exponential that changes by e² to 1e-7, and nested ones to 2e-5.
_CHANGE_PER_CELL = 2.0
_MOST_PIECES = 256
_NEGLIGIBLE_LOG_MASS = 30.0


@dataclass(frozen=True, eq=False)
class Mesh:
    """Cells over which neither log μ nor log(σ² μ) changes much, in any draw.

    Attributes:
        edges: Increasing, from end to end of the domain.
        probes: The coarser points at which the curves were inspected.
        lowest, highest: The range of log μ over draws, at the probes.
    """

    edges: np.ndarray
    probes: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    def arc(self, start: float, end: float) -> np.ndarray:
        """Cell edges from `start` to `end`, which on a circle may lie turns outside it."""
        period = self.edges[-1] - self.edges[0]
        turns = (self.edges[:-1] + period * np.arange(-1, 4)[:, None]).ravel()
        inner = turns[(turns > min(start, end)) & (turns < max(start, end))]
        return np.concatenate([[start], inner if start < end else inner[::-1], [end]])

    def end_of_mass(self, start: float, wall: float) -> float:
        """The point between `start` and `wall` beyond which the mass no longer counts."""
        between = np.flatnonzero(np.sign(self.probes - start) == np.sign(wall - start))
        if wall < start:
            between = between[::-1]
        if wall == start or between.size == 0:
            return wall
        counts = self.highest[between] >= self.lowest[between].max() - _NEGLIGIBLE_LOG_MASS
        last = np.flatnonzero(counts).max(initial=0)
        return float(self.probes[between[min(int(last) + 1, between.size - 1)]])


def build_mesh(curves: Curves) -> Mesh:
    """Split the cells of `curves` where they are steep or sharply bent."""
    # A known diffusion may have features finer than its stated resolution, and is cheap.
    probes = curves._nodes(curves.resolution * (8 if curves._draws == 1 else 1))
    log_density = curves._log_density(probes)
    change = np.zeros(len(probes) - 1)
    with np.errstate(invalid="ignore"):  # μ or σ² may vanish at a wall
        for exponent in (log_density, log_density + curves._log_sigma2(probes)):
            steps = np.diff(exponent, axis=1)
            bend = np.pad(np.abs(np.diff(steps, axis=1)).max(axis=0), 1)
            bend = np.maximum(bend[:-1], bend[1:])
            change = np.maximum(change, np.abs(steps).max(axis=0) + np.sqrt(bend))
    pieces = np.ceil(np.nan_to_num(change, nan=np.inf) / _CHANGE_PER_CELL)
    index = np.concatenate([[0], np.cumsum(np.clip(pieces, 1, _MOST_PIECES))])
    edges = np.interp(np.arange(index[-1] + 1), index, probes)
    return Mesh(edges, probes, log_density.min(axis=0), log_density.max(axis=0))


@dataclass(frozen=True)
class GaussRule:
    """The Gauss–Legendre rule with `order` points on a cell of unit width."""

    order: int

    @cached_property
    def points(self) -> np.ndarray:
        return (legendre.leggauss(self.order)[0] + 1) / 2

    @cached_property
    def weights(self) -> np.ndarray:
        return legendre.leggauss(self.order)[1] / 2

    @cached_property
    def _cardinal(self) -> np.ndarray:
        """Legendre coefficients, by column, of the polynomials that are 1 at one point only."""
        return np.linalg.inv(legendre.legvander(2 * self.points - 1, self.order - 1))

    def interpolation(self, at: np.ndarray) -> np.ndarray:
        """Weights (*at.shape, order) that give the interpolant at `at`."""
        return legendre.legvander(2 * at - 1, self.order - 1) @ self._cardinal

    def partial_weights(self, upto: np.ndarray) -> np.ndarray:
        """Weights (order, len(upto)) that integrate the interpolant from 0 to each of `upto`."""
        return legendre.legval(2 * upto - 1, legendre.legint(self._cardinal, lbnd=-1)) / 2

    def on(self, edges: np.ndarray) -> np.ndarray:
        """The points of every cell, in the order of `edges`."""
        return (edges[:-1, None] + np.diff(edges)[:, None] * self.points).ravel()


def chunks(count: int, values_each: int) -> Iterator[slice]:
    """Slices of `count` items, each holding about CHUNK_VALUES values at most."""
    size = max(1, CHUNK_VALUES // values_each)
    for first in range(0, count, size):
        yield slice(first, min(first + size, count))
