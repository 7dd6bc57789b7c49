"""Everything that was observed: series, their biases, and how they are to be read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.interpolate import PchipInterpolator

from diffbayes.data.bias import Harmonic
from diffbayes.data.frame import Frame
from diffbayes.data.series import Series
from diffbayes.data.transitions import Transitions, thin
from diffbayes.errors import InputError

Bias = Callable[[np.ndarray], np.ndarray]

# A fit keeps this many values for its plots and checks.
MOST_KEPT = 2**21
_BLOCKS = 32
_TABLE_POINTS = 8193


@dataclass(frozen=True, eq=False)
class TabulatedBias:
    """A potential in kT at even points of `domain`. A saved fit holds this in place of code."""

    domain: tuple[float, float]
    energies: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._curve(x)

    @cached_property
    def _curve(self) -> PchipInterpolator:
        return PchipInterpolator(np.linspace(*self.domain, len(self.energies)), self.energies)


@dataclass(frozen=True, eq=False)
class Observations:
    """Series in the user's units.

    Attributes:
        biases: The static potential of each series, or None.
        lag: Transitions join rows this far apart.
        stationary: Whether each series starts in μ. Otherwise its start is conditioned on.
    """

    series: tuple[Series, ...]
    biases: tuple[Bias | None, ...]
    frame: Frame
    lag: int
    stationary: bool

    @cached_property
    def windows(self) -> list[Transitions]:
        """The transitions under each bias, from every offset of the lag. None is empty."""
        groups: dict[object, tuple[Bias | None, list[Series]]] = {}
        for series, bias in zip(self.series, self.biases, strict=True):
            key = bias if isinstance(bias, Harmonic) else id(bias)
            runs = groups.setdefault(key, (bias, []))[1]
            runs.extend(
                thin(series, self.lag, offset) for offset in range(min(self.lag, len(series)))
            )
        windows = [
            Transitions(self.frame, tuple(runs), bias and partial(self._unit_energy, bias))
            for bias, runs in groups.values()
        ]
        return [window for window in windows if window.count]

    @property
    def count(self) -> int:
        return sum(window.count for window in self.windows)

    @property
    def weighted_count(self) -> float:
        """Transitions from all offsets of the lag overlap, and count as one offset's."""
        return self.count / self.lag

    def thinned(self, multiple: int) -> "Observations":
        """Steps `multiple` times the model's, from each first value only, so that none overlap."""
        series = tuple(
            thin(one, multiple * self.lag, int(np.argmin(np.isnan(one.values))) if len(one) else 0)
            for one in self.series
        )
        return replace(self, series=series, lag=1)

    def energy(self, bias: Bias, x: np.ndarray) -> np.ndarray:
        """The potential in kT at points of the domain."""
        if isinstance(bias, Harmonic):
            return bias.energy(x, self.frame.width if self.frame.periodic else None)
        energy = np.asarray(bias(x), dtype=np.float64)
        if energy.shape not in (x.shape, ()) or not np.isfinite(energy).all():
            raise InputError(
                "A bias must map an array of positions to finite energies in kT, of the same "
                f"shape, throughout the domain ({self.frame.low:g}, {self.frame.high:g})."
            )
        return np.broadcast_to(energy, x.shape)

    def record(self, most: int = MOST_KEPT) -> "Observations":
        """A copy that depends on none of the caller's arrays or code.

        Past `most` values it holds evenly spread stretches of each series.
        """
        share = most / sum(map(len, self.series))
        domain = self.frame.low, self.frame.high
        points = np.linspace(*domain, _TABLE_POINTS)
        tables: dict[int, Bias] = {}
        series, biases = [], []
        for one, bias in zip(self.series, self.biases, strict=True):
            if bias is not None and not isinstance(bias, Harmonic):
                if id(bias) not in tables:
                    tables[id(bias)] = TabulatedBias(domain, np.array(self.energy(bias, points)))
                bias = tables[id(bias)]
            for rows in _stretches(len(one), share):
                times = None if one.times is None else np.array(one.times[rows])
                values = np.array(one.values[rows], dtype=np.float64)
                series.append(replace(one, values=values, times=times, notes=()))
                biases.append(bias)
        return replace(self, series=tuple(series), biases=tuple(biases))

    def _unit_energy(self, bias: Bias, t: np.ndarray) -> np.ndarray:
        return self.energy(bias, self.frame.from_unit(t))


def _stretches(length: int, share: float) -> list[slice]:
    if share >= 1:
        return [slice(None)]
    blocks = int(np.clip(length * share // 10_000, 1, _BLOCKS))
    size = max(int(length * share / blocks), 2)
    return [slice(k * length // blocks, k * length // blocks + size) for k in range(blocks)]
