"""Local polynomial interpolation on uneven nodes."""

import numpy as np

from diffbayes.bases.splines import gauss_points
from diffbayes.bases.stencil import Stencil


def interpolation(
    nodes: np.ndarray, x: np.ndarray, width: int = 6, periodic: bool = False
) -> Stencil:
    """Lagrange weights at `x`, from the `width` nearest nodes.

    Periodic nodes lie on a circle of length 1, and do not repeat the first at the end.
    """
    count = len(nodes)
    if periodic:
        x = nodes[0] + (x - nodes[0]) % 1.0
        nodes = np.r_[nodes[-width:] - 1, nodes, nodes[:width] + 1]
    windows = np.lib.stride_tricks.sliding_window_view(nodes, width)
    scale = 1 / (windows[:, :, None] - windows[:, None, :] + np.eye(width)).prod(axis=2)
    first = np.clip(np.searchsorted(nodes, x) - width // 2, 0, len(nodes) - width)
    offsets = x - windows.T.take(first, axis=1)
    weights = scale.T.take(first, axis=1)
    before, after = np.ones(len(x)), np.ones(len(x))
    for k in range(1, width):
        before *= offsets[k - 1]
        after *= offsets[-k]
        weights[k] *= before
        weights[-k - 1] *= after
    index = first.astype(np.int32)[:, None] + np.arange(width, dtype=np.int32)
    return Stencil((index - width) % count if periodic else index, weights.T)


def differentiation(nodes: np.ndarray, periodic: bool = False) -> Stencil:
    """The first derivative at every node, from seven nodes."""
    count, reach = len(nodes), np.arange(-3, 4)
    own = np.arange(count)
    place = (own if periodic else np.clip(own, 3, count - 4))[:, None] + reach
    offsets = nodes[place % count] + place // count - nodes[:, None]
    span = np.abs(offsets).max(axis=1, keepdims=True)
    powers = (offsets / span)[:, None, :] ** np.arange(7)[:, None]
    return Stencil(place % count, np.linalg.solve(powers, np.eye(7)[1]) / span)


def integration(nodes: np.ndarray, periodic: bool = False) -> Stencil:
    """The integral from each node to the next. On a circle, the last cell closes it."""
    breaks = np.r_[nodes, nodes[0] + 1] if periodic else nodes
    x, weights = gauss_points(breaks, 3)
    index, values = interpolation(nodes, x, periodic=periodic)
    return Stencil(index[::3], (weights[:, None] * values).reshape(-1, 3, 6).sum(axis=1))
