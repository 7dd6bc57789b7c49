"""Minima and maxima of many curves that are tabulated on one grid.

Each row is read as a circle. A row of an interval ends in an infinite value, which no path crosses.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

_STENCIL = 5


class Minima(NamedTuple):
    """Every local minimum of every row, by row and then by column.

    Attributes:
        row, column: Where it is.
        prominence: The least rise on a way to a lower minimum. For the lowest, the row's range.
    """

    row: np.ndarray
    column: np.ndarray
    prominence: np.ndarray


def find_minima(values: np.ndarray) -> Minima:
    """The minima of `values` (rows, points)."""
    rows, points = values.shape
    is_minimum = (values < np.roll(values, 1, axis=1)) & (values <= np.roll(values, -1, axis=1))
    is_minimum[np.arange(rows), values.argmin(axis=1)] = True  # a constant row has none otherwise
    row, column = np.nonzero(is_minimum)
    bottom = values[row, column]
    first = np.searchsorted(row, np.arange(rows))
    last = np.append(first[1:], len(row)) - 1
    following, preceding = np.arange(len(row)) + 1, np.arange(len(row)) - 1
    following[last], preceding[first] = first, last

    # The maximum from each minimum to the following one. The head of a row closes its last gap.
    starts = np.insert(row * points + column, first, np.arange(rows) * points)
    pieces, heads = np.maximum.reduceat(values.ravel(), starts), first + np.arange(rows)
    peak = np.delete(pieces, heads)
    peak[last] = np.maximum(peak[last], pieces[heads])

    upward = _lowest_pass(bottom, peak, following)
    downward = _lowest_pass(bottom, peak[preceding], preceding)
    level = np.minimum(upward, downward)
    highest = np.max(values, axis=1, where=np.isfinite(values), initial=-np.inf)
    prominence = np.minimum(level, highest[row]) - bottom
    return Minima(row, column, prominence)


def _lowest_pass(bottom: np.ndarray, peak: np.ndarray, neighbour: np.ndarray) -> np.ndarray:
    """The highest value met when walking from each minimum to a lower one; inf if none is."""
    level = np.full(len(bottom), -np.inf)
    walker = at = np.arange(len(bottom))
    while len(walker):
        level[walker] = np.maximum(level[walker], peak[at])
        at = neighbour[at]
        level[walker[at == walker]] = np.inf
        lower = (bottom[at] < bottom[walker]) | ((bottom[at] == bottom[walker]) & (at <= walker))
        walker, at = walker[~lower], at[~lower]
    return level


def highest_between(values: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """For each row, the column of the maximum from `start` to `end`, which may pass the end."""
    columns = np.arange(start.min(), end.max() + 1)
    between = (columns >= start[:, None]) & (columns <= end[:, None])
    section = values.take(columns, axis=1, mode="wrap")
    return columns[np.where(between, section, -np.inf).argmax(axis=1)]


def refine_minima(
    values: np.ndarray, grid: np.ndarray, column: np.ndarray, period: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and values of the minima next to `column` (rows, count), by local quartics."""
    points = len(grid)

    def position(index: np.ndarray) -> np.ndarray:
        return grid[index % points] + (period or 0.0) * (index // points)

    def clip(index: np.ndarray, room: int = 1) -> np.ndarray:
        return index if period else np.clip(index, 0, points - room)

    used, which = np.unique(column, return_inverse=True)
    stencil = clip(used - _STENCIL // 2, _STENCIL)[:, None] + np.arange(_STENCIL)
    scale = position(stencil[:, -1]) - position(stencil[:, 0])
    offsets = (position(stencil) - position(used)[:, None]) / scale[:, None]
    fit = np.linalg.inv(polynomial.polyvander(offsets, _STENCIL - 1))
    nearby = values[np.arange(len(values))[:, None, None], stencil[which] % points]
    coefficients = np.einsum("rcij,rcj->irc", fit[which], nearby)
    slope, bend = polynomial.polyder(coefficients), polynomial.polyder(coefficients, 2)

    origin, scale = position(column), scale[which]
    low, high = ((position(clip(column + side)) - origin) / scale for side in (-1, 1))
    offset = np.zeros(column.shape)
    for _ in range(4):
        curvature = polynomial.polyval(offset, bend, tensor=False)
        movable = curvature > 0  # a minimum against a wall need not be convex, and then stays
        step = polynomial.polyval(offset, slope, tensor=False) / np.where(
            movable, curvature, np.inf
        )
        offset = np.clip(offset - step, low, high)
    return origin + offset * scale, polynomial.polyval(offset, coefficients, tensor=False)
