"""What the raw increments say before any fit: the local step, its duration, and the rounding."""

from dataclasses import dataclass

import numpy as np

from diffbayes.data.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Profile:
    """A positive function of the internal coordinate: a kernel average of its logarithm.

    It is smooth, so that meshes graded by it keep their order of accuracy.
    """

    knots: np.ndarray
    logs: np.ndarray
    periodic: bool

    def __call__(self, t: np.ndarray) -> np.ndarray:
        if len(self.knots) == 1:
            return np.full(np.shape(t), np.exp(self.logs[0]))
        offset = np.asarray(t)[..., None] - self.knots
        if self.periodic:
            offset = np.sin(np.pi * offset) / np.pi
        weights = (1 + (offset / np.gradient(self.knots)) ** 2 / 3) ** -3
        return np.exp(weights @ self.logs / weights.sum(axis=-1))


def step_profile(data: Transitions) -> Profile:
    """The sd of an increment over a unit step, by position, leaving out jumps."""
    pairs = data.sample
    # Long steps saturate, so they would understate the short ones.
    pairs = pairs.select(pairs.steps <= 2.5 * np.median(pairs.steps))
    squares = np.tile(data.displacement(pairs) ** 2 / pairs.steps, 2)
    place = np.r_[pairs.start, pairs.end]
    overall = max(_trimmed_mean(squares), 1e-14)
    knots, logs = [], []
    for members in _bins(place):
        knots.append(place[members].mean())
        logs.append(np.log(max(_trimmed_mean(squares[members]), 1e-6 * overall)) / 2)
    return Profile(np.array(knots), np.array(logs), data.frame.periodic)


def duration_profile(data: Transitions) -> Profile:
    """The shortest step, by position. In an ice core, say, sampling depends on the state."""
    pairs = data.sample
    place, steps = np.r_[pairs.start, pairs.end], np.tile(pairs.steps, 2)
    knots, least = np.transpose([(place[own].mean(), steps[own].min()) for own in _bins(place)])
    return Profile(knots, np.log(least), data.frame.periodic)


def rounding_profile(data: Transitions) -> Profile | None:
    """The spacing of the lattice that values were rounded to, or None when it does not matter.

    It depends on position, since a logarithm may have been taken after rounding.
    """
    pairs = data.sample
    if np.mean(pairs.start == pairs.end) < 0.01:
        return None
    levels, counts = np.unique(pairs.end, return_counts=True)
    # On a lattice the path returns to earlier values. A stuck sensor only repeats the last one.
    arrivals = pairs.end[pairs.start != pairs.end]
    if len(levels) < 2 or len(np.unique(arrivals)) > 0.9 * len(arrivals):
        return None
    gaps, place = np.diff(levels), (levels[1:] + levels[:-1]) / 2
    weights = np.minimum(counts[1:], counts[:-1]) ** 2
    groups = np.array_split(np.arange(len(gaps)), int(np.clip(len(gaps) // 12, 1, 12)))
    sizes = [np.quantile(gaps[g], 0.5, weights=weights[g], method="inverted_cdf") for g in groups]
    return Profile(np.array([place[g].mean() for g in groups]), np.log(sizes), data.frame.periodic)


def _bins(place: np.ndarray) -> list[np.ndarray]:
    """Up to 16 groups of neighbours: narrow where data are dense, and never nearly empty."""
    order = np.argsort(place)
    ordered = place[order]
    # Tied values share a rank, so that no two bins have the same centre.
    rank = np.searchsorted(ordered, ordered) / len(place)
    position = rank + (ordered - ordered[0]) / (np.ptp(ordered) or 1.0)
    cuts = [0]
    for cut in np.searchsorted(position, np.arange(1, 16) / 8):
        if cut - cuts[-1] >= 80 and len(place) - cut >= 80:
            cuts.append(int(cut))
    return np.split(order, cuts[1:])


def _trimmed_mean(squares: np.ndarray) -> float:
    mean = squares.mean()
    for _ in range(2):
        mean = squares[squares <= 16 * mean].mean() or mean
    return float(mean)
