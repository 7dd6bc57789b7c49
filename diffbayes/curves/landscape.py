"""Curves in the unit coordinate, and the lengths on which they vary."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import gaussian_filter1d

from diffbayes.bases.grading import Grading
from diffbayes.curves.walls import INSIDE, Walls
from diffbayes.data.frame import Frame
from diffbayes.likelihood.layout import Stretch

if TYPE_CHECKING:
    from diffbayes.curves.base import Curves

# A step reaches this many of its sds, beyond where the drift carries it.
_REACH = 8.0
_TABLE = 512
# Further below its peak than this many kT, μ would underflow in a matrix.
DEEPEST = 600.0


@dataclass(frozen=True, eq=False)
class Landscape:
    """Every draw of some curves, with the domain mapped onto [0, 1] and time left as it is.

    Attributes:
        bias: A potential in kT, as a function of the unit coordinate.
        ends: The stretch that is covered, if not all. On a circle it is an arc, and may pass 1.
    """

    curves: Curves
    bias: Callable[[np.ndarray], np.ndarray] | None = None
    ends: tuple[float, float] | None = None

    @cached_property
    def frame(self) -> Frame:
        return Frame(*self.curves.domain, self.curves.periodic, 1.0)

    def log_sigma2(self, t: np.ndarray) -> np.ndarray:
        """Shape (draws, points), like `log_mu`."""
        return self.curves._log_sigma2(self._x(t)) - self.frame.log_sigma2_unit

    def log_mu(self, t: np.ndarray) -> np.ndarray:
        log_mu = self.curves._log_density(self._x(t))
        return log_mu if self.bias is None else log_mu - self.bias(t)

    @cached_property
    def stretch(self) -> Stretch:
        """Its `step` is the typical σ."""
        on_circle = self.frame.periodic
        nodes = (self.curves._nodes(_TABLE) - self.frame.low) / self.frame.width
        widths = np.gradient(nodes) * _TABLE / self.curves.resolution * 2

        def step(t: np.ndarray) -> np.ndarray:
            return np.exp(self._typical.log_sigma2(t)[0] / 2)

        def detail(t: np.ndarray) -> np.ndarray:
            return np.interp(t % 1.0 if on_circle else t, nodes, widths)

        whole = on_circle and self.ends is None
        return Stretch(*(self.ends or (0.0, 1.0)), whole, on_circle, step, detail)

    @cached_property
    def walls(self) -> Walls:
        return Walls(np.zeros_like if self.frame.periodic else lambda t: self._typical.log_mu(t)[0])

    def within(self, low: float, high: float) -> Landscape:
        """The part between two points, or as much of it as there is."""
        stretch = self.stretch
        if stretch.periodic:
            return self if high - low >= 1 else replace(self, ends=(low, high))
        return replace(self, ends=(max(low, stretch.low), min(high, stretch.high)))

    def height(self, t: np.ndarray) -> float:
        """How far the highest of some points lies above the lowest free energy, in kT."""
        table, _, log_mu = self._table
        return float(log_mu.max() - np.interp(t, table, log_mu).min())

    def below(self, height: float, starts: np.ndarray | None = None) -> Landscape:
        """Without the far ends, where the free energy is more than `height` above its lowest.

        With `starts`, it is the lowest on the way out from them.
        """
        if self.stretch.periodic:
            return self
        t, _, log_mu = self._table
        if starts is not None:
            t = np.sort(np.r_[t, starts.min(), starts.max()])
            log_mu = self._typical.log_mu(t)[0]
        first, last = (
            (log_mu.argmax(),) * 2
            if starts is None
            else np.searchsorted(t, (starts.min(), starts.max()))
        )

        def kept(outwards: np.ndarray) -> int:
            return int(np.flatnonzero(outwards >= np.maximum.accumulate(outwards) - height)[-1])

        padded = np.r_[-np.inf, t, np.inf]
        low, high = first - kept(log_mu[first::-1]), last + kept(log_mu[last:])
        part = self.within(padded[low], padded[high + 2])
        # In a domain far wider than μ, the table is too coarse to find the ends at one go.
        return part.below(height, starts) if high - low < _TABLE // 8 else part

    def around(self, low: float, high: float, duration: float, spread: float = 1.0) -> Landscape:
        """What is reached from [low, high] in `duration`, were σ larger by a factor `spread`."""
        t, log_sigma2, log_mu = self._table
        # In Y = ∫ dx/σ the diffusion is 1. Along its flow, the drift takes `delay` to pass a cell.
        drift = np.exp(log_sigma2 / 2) * np.gradient(log_mu / 2 + log_sigma2 / 4, t)
        cell = self.stretch.table().midpoints(_TABLE)[1] * np.exp(-log_sigma2 / 2)
        ends = []
        for start, sign in ((low, -1), (high, 1)):
            here = self.position(np.array(start))
            reach = _REACH * spread * np.sqrt(duration)
            distance = sign * (self.position(t) - here)
            if self.stretch.periodic:
                distance %= self.stretch.in_steps.length
            ahead = np.flatnonzero(distance > -cell)
            ahead = ahead[np.argsort(distance[ahead])]
            # The fastest drift within reach carries the path on, and brings more within reach.
            push = np.maximum.accumulate(np.maximum(sign * drift[ahead], 0)) * spread**2 * duration
            stops = np.flatnonzero(distance[ahead] > reach + push)
            ends.append(here + sign * (reach + push[stops[0] if len(stops) else -1]))
        return self.within(*self.point(np.array(ends)))

    def position(self, t: np.ndarray) -> np.ndarray:
        """Y = ∫ dx/σ. On the whole circle it goes on past the seam."""
        grading = self.stretch.in_steps
        turns = np.floor(t) if self.stretch.periodic else 0.0
        return grading.length * (turns + grading.inverse(t - turns))

    def point(self, position: np.ndarray) -> np.ndarray:
        """The inverse of `position`. It stops at the ends of an interval."""
        grading = self.stretch.in_steps
        fraction = position / grading.length
        if self.stretch.periodic:
            return np.floor(fraction) + grading(fraction % 1.0)
        return np.where(fraction >= 1, grading.high, grading(np.clip(fraction, 0, 1)))

    def mesh(self, duration: float, steepness: float = 0.5) -> Grading:
        """Graded to resolve a step of this duration, the curves' bends, and their slopes."""
        t, log_sigma2, log_mu = self._table
        squared = np.exp(-log_sigma2) / duration + (2.0 * self.stretch.detail(t)) ** -2
        for curve, weight in ((log_mu, steepness), (log_sigma2, 1.0)):
            slope = np.gradient(curve, t)
            squared += weight**2 * (slope**2 + np.abs(np.gradient(slope, t)))
        mode = "wrap" if self.stretch.periodic else "nearest"
        log_scale = gaussian_filter1d(-np.log(squared) / 2, 6, mode=mode)
        stretch = self.stretch
        return Grading(lambda x: np.exp(np.interp(x, t, log_scale)), stretch.low, stretch.high)

    @cached_property
    def _typical(self) -> Landscape:
        return replace(self, curves=self.curves._typical)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        t = self.stretch.table().midpoints(_TABLE)[0]
        return t, self._typical.log_sigma2(t)[0], self._typical.log_mu(t)[0]

    def _x(self, t: np.ndarray) -> np.ndarray:
        inside = t % 1.0 if self.frame.periodic else np.clip(t, INSIDE, 1 - INSIDE)
        return self.frame.from_unit(inside)
