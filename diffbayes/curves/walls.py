"""Walls at which the density is a power of the distance, as in the CIR model.

Points are in the unit coordinate. The curves are never asked for within `INSIDE` of a wall.
"""

from collections.abc import Callable

import numpy as np

from diffbayes.bases.splines import DEGREE, gauss_points

INSIDE = 1e-9
# The nodes from this one to a singular wall give way to a geometric series that joins on smoothly.
_JOIN = 5


class Walls:
    """Quadrature that allows for the singular ones.

    Attributes:
        powers: For each wall, the a in μ ∝ distance^a.
    """

    def __init__(self, log_mu: Callable[[np.ndarray], np.ndarray]):
        near, far = log_mu(np.array([1, -1, 4, -4]) * INSIDE % 1.0).reshape(2, 2)
        self.powers = (far - near) / np.log(4)

    @property
    def slivers(self) -> np.ndarray:
        """For each wall, the mass within `INSIDE` of it, over μ at that distance."""
        return INSIDE / (1 + self.powers)

    def crowd(self, nodes: np.ndarray) -> np.ndarray:
        """`nodes`, closing in on each singular wall that they reach."""
        low, high = self._reached(nodes)
        if low:
            nodes = np.r_[_series(nodes[_JOIN]), nodes[_JOIN + 1 :]]
        if high:
            nodes = np.r_[nodes[: -_JOIN - 1], 1 - _series(1 - nodes[-_JOIN - 1])[::-1]]
        return nodes

    def gauss_points(
        self, nodes: np.ndarray, order: int = DEGREE + 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points and weights for integrals against μ, on nodes that `crowd` gave."""
        t, weights = gauss_points(nodes, order)
        for reached, cell, sliver in zip(
            self._reached(nodes),
            weights.reshape(-1, order)[:: len(nodes) - 2],
            self.slivers,
            strict=True,
        ):
            if reached:
                cell *= sliver / cell.sum()
        return t, weights

    def element_points(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Likewise, for the finite elements on `breaks`."""
        return self.gauss_points(np.union1d(breaks, self.crowd(breaks)))

    def _reached(self, nodes: np.ndarray) -> np.ndarray:
        # Gauss quadrature copes with high powers.
        singular = (np.abs(self.powers) > 1e-4) & (self.powers < 2)
        room = np.array([nodes[1], 1 - nodes[-2]]) > INSIDE / 2
        return singular & room & (nodes[[0, -1]] == (0, 1))


def _series(distance: float) -> np.ndarray:
    return np.r_[0, np.geomspace(INSIDE, distance, int(_JOIN * np.log(distance / INSIDE)) + 2)]
