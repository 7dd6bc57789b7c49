"""Series as transitions in internal units, each at its true step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from diffbayes.data.frame import CHUNK, Frame
from diffbayes.data.series import Series

_SAMPLE = 50_000
_MOST_COMMON_STEPS = 16


class Pairs(NamedTuple):
    """Transitions from `start` to `end` in a time of `steps`, each counted `weights` times."""

    start: np.ndarray
    end: np.ndarray
    steps: np.ndarray
    weights: np.ndarray

    @property
    def size(self) -> int:
        return len(self.start)

    def select(self, which: np.ndarray | slice) -> "Pairs":
        return Pairs(*(column[which] for column in self))

    def linked(self) -> "Pairs":
        """With pairs of no weight put in, so that each begins where the last one ended."""
        gaps = np.flatnonzero(self.start[1:] != self.end[:-1]) + 1
        links = self.end[gaps - 1], self.start[gaps], self.steps[gaps], np.zeros(len(gaps))
        return Pairs(*(np.insert(old, gaps, new) for old, new in zip(self, links, strict=True)))

    @staticmethod
    def join(parts: Iterable["Pairs"]) -> "Pairs":
        empty = Pairs(*np.empty((4, 0)))
        return Pairs(*map(np.concatenate, zip(empty, *parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Transitions:
    """The runs that share one generator.

    Attributes:
        bias: Their static potential in kT, as a function of the internal coordinate.
    """

    frame: Frame
    runs: tuple[Series, ...]
    bias: Callable[[np.ndarray], np.ndarray] | None = None

    def observations(self, run: Series) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Values and the steps between them, in pieces that share their end points."""
        value, time = np.empty(0), np.empty(0)
        unit = (1.0 if run.dt is None else run.dt) / self.frame.step
        for start in range(0, len(run), CHUNK):
            values = self.frame.to_unit(run.values[start : start + CHUNK])
            rows = slice(start, start + len(values))
            times = np.arange(rows.start, rows.stop) if run.times is None else run.times[rows]
            seen = ~np.isnan(values)
            value = np.concatenate([value[-1:], values[seen]])
            time = np.concatenate([time[-1:], times[seen]])
            yield value, np.diff(time) * unit

    def chunks(self) -> Iterator[Pairs]:
        """Every transition, a bounded number at a time. None joins two runs."""
        waiting: list[Pairs] = []
        size = 0
        for run in self.runs:
            for values, steps in self.observations(run):
                waiting.append(Pairs(values[:-1], values[1:], steps, np.ones(len(steps))))
                size += len(steps)
                if size >= CHUNK // 2:
                    yield Pairs.join(waiting)
                    waiting, size = [], 0
        if size:
            yield Pairs.join(waiting)

    @property
    def count(self) -> int:
        return self._survey[0]

    @property
    def sample(self) -> Pairs:
        """All transitions, or an even selection of them, in order."""
        return self._survey[1]

    @property
    def span(self) -> tuple[float, float]:
        """The shortest stretch that holds every value. On a circle it may pass 1."""
        return self._survey[2]

    @cached_property
    def starts(self) -> np.ndarray:
        """The first value of each run."""
        firsts = (next((v[0] for v, _ in self.observations(r) if len(v)), None) for r in self.runs)
        return np.array([value for value in firsts if value is not None])

    @cached_property
    def common_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The most frequent steps, and about how often each occurs. These can be summarised."""
        steps = self.sample.steps
        _, first, counts = np.unique(np.log(steps).round(6), return_index=True, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MOST_COMMON_STEPS]
        common = common[counts[common] > 1]
        return steps[first[common]], counts[common] * self.count / len(steps)

    @property
    def uneven_count(self) -> int:
        """About how many transitions have none of the common steps."""
        return round(self.count - self.common_steps[1].sum())

    def displacement(self, pairs: Pairs) -> np.ndarray:
        """How far each pair moves; on a circle, along the shortest arc."""
        move = pairs.end - pairs.start
        return move - np.round(move) if self.frame.periodic else move

    @cached_property
    def _survey(self) -> tuple[int, Pairs, tuple[float, float]]:
        stride = -(-sum(map(len, self.runs)) // _SAMPLE) or 1
        count, kept, low, high = 0, [], np.inf, -np.inf
        occupied = np.zeros(1024, dtype=bool)
        for pairs in self.chunks():
            kept.append(pairs.select(np.arange(-count % stride, pairs.size, stride)))
            count += pairs.size
            for values in pairs[:2]:
                low, high = min(low, values.min()), max(high, values.max())
                if self.frame.periodic:
                    occupied[(values * 1024).astype(int) % 1024] = True
        if occupied.any():
            cells = np.flatnonzero(occupied)
            gaps = np.diff(cells, prepend=cells[-1] - 1024)
            low = cells[gaps.argmax()] / 1024
            high = low + (1025 - gaps.max()) / 1024
        sample = Pairs.join(kept)
        # Values that differ by float error alone are ties, as in a difference of rounded columns.
        sample = sample._replace(start=sample.start.round(11), end=sample.end.round(11))
        return count, sample, (float(low), float(high))


def thin(series: Series, lag: int, offset: int) -> Series:
    """Every `lag`-th row, from row `offset`."""
    return replace(
        series,
        values=series.values[offset::lag],
        dt=None if series.dt is None else series.dt * lag,
        times=None if series.times is None else series.times[offset::lag],
    )
