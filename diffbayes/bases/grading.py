"""Nodes whose spacing follows a local length scale."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicHermiteSpline


class Grading:
    """A smooth map from [0, 1] onto [low, high], whose slope is proportional to `scale(x)`.

    Attributes:
        length: The interval's length, counted in local scales.
    """

    def __init__(self, scale: Callable[[np.ndarray], np.ndarray], low: float, high: float):
        self.low, self.high = low, high
        x = np.linspace(low, high, 513)
        # Each round tabulates on the nodes of the last, so that thin layers are found.
        for _ in range(3):
            table = x
            at_nodes, between = scale(table), scale((table[1:] + table[:-1]) / 2)
            cells = np.diff(table) * (1 / at_nodes[1:] + 4 / between + 1 / at_nodes[:-1]) / 6
            position = np.r_[0, np.cumsum(cells)]
            x = np.interp(np.linspace(0, position[-1], 513), position, table)
        self.length = float(position[-1])
        self._table = position / self.length, table, at_nodes * self.length
        self._map = CubicHermiteSpline(*self._table)

    def __call__(self, fraction: np.ndarray) -> np.ndarray:
        return self._map(fraction)

    @cached_property
    def inverse(self) -> Callable[[np.ndarray], np.ndarray]:
        fraction, x, slope = self._table
        return CubicHermiteSpline(x, fraction, 1 / slope)

    def nodes(self, cells: int) -> np.ndarray:
        """The `cells + 1` ends of the cells."""
        return np.r_[self.low, self._map(np.arange(1, cells) / cells), self.high]

    def midpoints(self, cells: int) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights of the midpoint rule in the graded coordinate."""
        position = (np.arange(cells) + 0.5) / cells
        return self._map(position), self._map(position, 1) / cells
