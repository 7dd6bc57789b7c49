"""The internal units: the domain is [0, 1], and a typical step lasts 1."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from diffbayes.data.series import Series
from diffbayes.errors import InputError

CHUNK = 1 << 16
_EXTREMES = 6


@dataclass(frozen=True)
class Frame:
    """The domain and the unit of time, both in the user's units."""

    low: float
    high: float
    periodic: bool
    step: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def to_unit(self, x: np.ndarray) -> np.ndarray:
        t = (np.asarray(x, dtype=np.float64) - self.low) / self.width
        return t - np.floor(t) if self.periodic else t

    def from_unit(self, t: np.ndarray) -> np.ndarray:
        return self.low + self.width * t

    @property
    def log_sigma2_unit(self) -> float:
        """log of the internal unit of σ², in the user's units."""
        return float(2 * np.log(self.width) - np.log(self.step))


def observed_chunks(series: Sequence[Series]) -> Iterator[np.ndarray]:
    """Every value that is not missing, a bounded number at a time."""
    for one in series:
        for start in range(0, len(one), CHUNK):
            values = np.asarray(one.values[start : start + CHUNK], dtype=np.float64)
            missing = np.isnan(values)
            yield values[~missing] if missing.any() else values


def extremes(series: Sequence[Series]) -> tuple[np.ndarray, np.ndarray]:
    """The few smallest and the few largest values, both in increasing order."""
    lowest, highest = np.full(_EXTREMES, np.inf), np.full(_EXTREMES, -np.inf)
    for values in observed_chunks(series):
        lowest = np.sort(np.r_[lowest, values[values < lowest[-1]]])[:_EXTREMES]
        highest = np.sort(np.r_[highest, values[values > highest[0]]])[-_EXTREMES:]
    return lowest, highest


def choose_domain(
    lowest: np.ndarray, highest: np.ndarray, domain: tuple[float, float] | None, periodic: bool
) -> tuple[float, float]:
    """Check a given domain against the data's extremes, or place walls just outside them.

    The margin is about the distance at which the next extreme would be expected. So a true wall
    is found, and where there is none the wall touches only a few observations.
    """
    low, high = float(lowest[0]), float(highest[-1])
    if domain is None:
        least = 1e-6 * (high - low)
        margins = [1.5 * np.ptp(ends) / (_EXTREMES - 1) + least for ends in (lowest, highest)]
        return low - float(margins[0]), high + float(margins[1])
    # Files hold a few digits, so a value on a wall may be printed just beyond it.
    slack = 1e-4 * (domain[1] - domain[0])
    if not periodic and (low < domain[0] - slack or high > domain[1] + slack):
        raise InputError(
            f"The values run from {low:g} to {high:g}, outside the domain "
            f"({domain[0]:g}, {domain[1]:g}). Widen the domain, leave it out, "
            "or set periodic if the values are angles."
        )
    return domain


def typical_step(series: Sequence[Series]) -> float:
    """The median time from one row to the next."""
    steps, counts = [], []
    for one in series:
        if len(one) > 1:
            step = one.dt if one.times is None else np.median(np.diff(one.times[:CHUNK]))
            steps.append(step)
            counts.append(len(one))
    return float(np.quantile(np.array(steps), 0.5, weights=counts, method="inverted_cdf"))
