"""One pass over the data, after which the likelihood costs the same at any n.

log p is smooth in a transition's two ends. So its sum over transitions is a weighted sum over a
grid, whose weights add up the interpolation weights of every transition. The largest moves stay
out of the grid, since log p is neither smooth nor accurate around them.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from diffbayes.bases.lagrange import interpolation
from diffbayes.data.transitions import Pairs, Transitions
from diffbayes.likelihood.layout import Stretch

# Lengths counted in steps: of the zone in which a wall is felt, and of the longest gridded move.
_WALL_ZONE = 4.0
_LONGEST_MOVE = 6.0
_MOST_TAILS = 2048


class Summary(NamedTuple):
    """Transitions for the mesh, on grids and one by one, and those for the expansion."""

    grid_steps: np.ndarray
    grid_weights: np.ndarray
    pairs: Pairs
    short: Pairs


class _Grid:
    """Interpolation weights of pairs of coordinates, summed."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, periodic: bool = False):
        self.axes, self.periodic = (rows, columns), periodic
        self.weights = np.zeros((len(rows), len(columns)))

    def add(self, *coordinates: np.ndarray) -> None:
        if len(coordinates[0]):
            rows, columns = (
                interpolation(axis, x, periodic=self.periodic).matrix(len(axis))
                for axis, x in zip(self.axes, coordinates, strict=True)
            )
            self.weights += (rows.T.tocsr() @ columns).toarray()

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        row, column = np.nonzero(self.weights)
        return self.axes[0][row], self.axes[1][column], self.weights[row, column]


class _ShortGrids:
    """Short steps of one duration, gridded by midpoint and move, or by both ends near a wall.

    Lengths are counted in steps, so the number of nodes does not grow as steps shrink.
    """

    def __init__(self, stretch: Stretch, duration: float, fineness: float):
        self.stretch, self.duration = stretch, duration
        self.length = stretch.in_steps.length / np.sqrt(duration)
        self.zone = 0.0 if stretch.periodic else _WALL_ZONE
        table = stretch.table()
        spread = stretch.in_steps.inverse(table.nodes(int(1.5 * fineness * table.length)))
        moves = np.linspace(-_LONGEST_MOVE, _LONGEST_MOVE, int(17 * fineness))
        self.inner = _Grid(self.zone + spread * (self.length - 2 * self.zone), moves)
        near = np.linspace(0, _WALL_ZONE + _LONGEST_MOVE / 2, int(20 * fineness))
        self.walls = _Grid(near, near), _Grid(near, near)

    def add(self, pairs: Pairs) -> Pairs:
        """Take the pairs that fit on the grids, and return the rest."""
        start, end = (self.length * self.stretch.in_steps.inverse(x) for x in pairs[:2])
        if self.stretch.periodic:
            end -= self.length * np.round((end - start) / self.length)
        middle, move = (start + end) / 2, end - start
        if self.stretch.periodic:
            middle %= self.length
        fits = np.abs(move) <= _LONGEST_MOVE
        low, high = fits & (middle < self.zone), fits & (middle > self.length - self.zone)
        inner = fits & ~low & ~high
        self.inner.add(middle[inner], move[inner])
        self.walls[0].add(start[low], end[low])
        self.walls[1].add(self.length - start[high], self.length - end[high])
        return pairs.select(~fits)

    def pairs(self) -> Pairs:
        middle, move, weights = self.inner.entries()
        low, high = (wall.entries() for wall in self.walls)
        ends = np.array(
            [np.r_[middle + sign * move / 2, low[k], self.length - high[k]]
             for k, sign in enumerate((-1, 1))]
        ) / self.length  # fmt: skip
        start, end = self.stretch.in_steps(ends % 1.0 if self.stretch.periodic else ends)
        weights = np.r_[weights, low[2], high[2]]
        return Pairs(start, end, np.full(len(weights), self.duration), weights)


def compress(
    data: Transitions, stretch: Stretch, nodes: np.ndarray, shortest: float, fineness: float
) -> Summary:
    """Summarise the transitions. Those shorter than `shortest` are left to the expansion."""
    steps, counts = data.common_steps
    grids = {s: _Grid(nodes, nodes, stretch.periodic) for s in steps[counts >= 48] if s >= shortest}
    # Short steps are cheap one by one, so a fine resolution grids them only when they are many.
    many = counts >= min(3000 * fineness**5, 100_000)
    shorts = {s: _ShortGrids(stretch, s, fineness) for s in steps[many] if s < shortest}
    size = _move_sizes(stretch)
    tail_share = _tail_count(size(stretch.place_pairs(data.sample)), data, fineness) / data.count
    exact, seen = [], 0
    for chunk in data.chunks():
        pairs = stretch.place_pairs(chunk)
        single = np.ones(pairs.size, dtype=bool)
        bulk = single.copy()
        tails = round((seen + pairs.size) * tail_share) - round(seen * tail_share)
        seen += pairs.size
        if tails:
            bulk[np.argpartition(size(pairs), -tails)[-tails:]] = False
        for step in [*grids, *shorts]:
            chosen = bulk & single & (np.abs(pairs.steps - step) <= 1e-6 * step)
            single &= ~chosen
            if step in grids:
                grids[step].add(pairs.start[chosen], pairs.end[chosen])
            else:
                exact.append(shorts[step].add(pairs.select(chosen)))
        exact.append(pairs.select(single))
    weights = np.array([grid.weights for grid in grids.values()]).reshape(-1, *2 * nodes.shape)
    rest = _split([*exact, *(short.pairs() for short in shorts.values())], shortest)
    return Summary(np.array(list(grids)), weights, *rest)


def uncompressed(data: Transitions, stretch: Stretch, shortest: float) -> Summary:
    """One term for each transition."""
    pairs = _split(map(stretch.place_pairs, data.chunks()), shortest)
    return Summary(np.empty(0), np.empty((0, 0, 0)), *pairs)


def _split(parts: Iterable[Pairs], shortest: float) -> tuple[Pairs, Pairs]:
    pairs = Pairs.join(parts)
    return pairs.select(pairs.steps >= shortest), pairs.select(pairs.steps < shortest)


def _move_sizes(stretch: Stretch) -> Callable[[Pairs], np.ndarray]:
    """A function that gives each pair's move, roughly, in sds of its own step."""
    cells = np.linspace(stretch.low, stretch.high, 4097)
    table = stretch.in_steps.length * stretch.in_steps.inverse(cells)
    slopes, scale = np.diff(table, append=table[-1]), 4096 / (stretch.high - stretch.low)

    def position(x: np.ndarray) -> np.ndarray:
        place = (x - stretch.low) * scale
        cell = place.astype(np.intp)
        return table[cell] + slopes[cell] * (place - cell)

    def size(pairs: Pairs) -> np.ndarray:
        move = np.abs(position(pairs.end) - position(pairs.start))
        if stretch.periodic:
            move = np.minimum(move, table[-1] - move)
        return move / np.sqrt(pairs.steps)

    return size


def _tail_count(sizes: np.ndarray, data: Transitions, fineness: float) -> int:
    """A few for Gaussian steps. Heavy tails get more, up to a bound."""
    scale = data.count / len(sizes)
    heavy = np.mean(sizes > 4.5) > 1e-3
    count = max(30 * fineness, fineness * scale * np.sum(sizes > 3.0) if heavy else 0)
    return int(min(count, _MOST_TAILS, data.count))
