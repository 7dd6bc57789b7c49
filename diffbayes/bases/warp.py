"""Monotone maps of [0, 1] that give skewed, heavy-tailed or narrow data an even resolution."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

# The share of a circle's wavelets that an arc of data gets. Over a wider gap, curves run wild.
_ARC_SHARE = 0.6


@dataclass(frozen=True)
class Warp:
    """arsinh((t - center) / width), scaled to map [0, 1] onto itself.

    It is linear within `width` of `center` and logarithmic beyond, so one family holds the
    identity, shifted logarithms and a symmetric squeeze of both tails.
    """

    center: float = 0.5
    width: float = 1e6
    # The prior is centred on these powers of the slope, for σ⁻² and μ. Here they are Jacobians.
    powers: ClassVar[tuple[int, int]] = (2, 1)

    @property
    def is_identity(self) -> bool:
        return self == Warp()

    def __call__(self, t: np.ndarray) -> np.ndarray:
        start, span = self._ends()
        return (np.arcsinh((t - self.center) / self.width) - start) / span

    def inverse(self, w: np.ndarray) -> np.ndarray:
        start, span = self._ends()
        return self.center + self.width * np.sinh(start + span * w)

    def slope(self, t: np.ndarray) -> np.ndarray:
        return 1 / (np.hypot(t - self.center, self.width) * self._ends()[1])

    def log_slope_derivative(self, t: np.ndarray) -> np.ndarray:
        return (self.center - t) / ((t - self.center) ** 2 + self.width**2)

    def _ends(self) -> tuple[float, float]:
        start, end = np.arcsinh((np.array([0.0, 1.0]) - self.center) / self.width)
        return start, end - start


class CircleWarp(Warp):
    """A Möbius map of the circle, which magnifies the arc about `center` by 1 / `width`."""

    # With Jacobians, σ² would be huge off the arc, and μ would keep a share of its mass there.
    powers: ClassVar[tuple[int, int]] = (0, 3)

    def __call__(self, t: np.ndarray) -> np.ndarray:
        return self._magnify(t, self.width) - self._magnify(np.zeros(()), self.width)

    def inverse(self, w: np.ndarray) -> np.ndarray:
        return self._magnify(w + self._magnify(np.zeros(()), self.width), 1 / self.width)

    def slope(self, t: np.ndarray) -> np.ndarray:
        angle = np.pi * (t - self.center)
        return self.width / ((self.width * np.cos(angle)) ** 2 + np.sin(angle) ** 2)

    def log_slope_derivative(self, t: np.ndarray) -> np.ndarray:
        bend = np.pi * np.sin(2 * np.pi * (t - self.center)) * (self.width - 1 / self.width)
        return bend * self.slope(t)

    def _magnify(self, t: np.ndarray, width: float) -> np.ndarray:
        turns = np.round(t - self.center)
        angle = np.pi * (t - self.center - turns)
        return self.center + turns + np.arctan2(np.sin(angle), width * np.cos(angle)) / np.pi


def focus_on_arc(values: np.ndarray) -> Warp:
    """The identity, unless the values keep to an arc, which is then magnified."""
    ordered = np.sort(values)
    gaps = np.diff(ordered, prepend=ordered[-1] - 1)
    half = (1 - gaps.max()) / 2 + 1e-9
    if half > _ARC_SHARE / 2 - 0.05:
        return Warp()
    center = (ordered[gaps.argmax()] + half) % 1.0
    return CircleWarp(float(center), float(np.tan(np.pi * half) / np.tan(_ARC_SHARE * np.pi / 2)))


def focus(values: np.ndarray) -> Warp:
    """The identity, unless the values fill only a small part of the domain."""
    low, middle, high = np.quantile(values, [0.0, 0.5, 1.0])
    return Warp() if high - low > 1 / 3 else Warp(float(middle), float(high - low) / 2 + 1e-9)


def choose_warp(start: np.ndarray, end: np.ndarray) -> Warp:
    """The warp under which steps from `start` to `end` are most alike in size.

    This is Box and Cox's criterion, with Laplace errors about a piecewise-linear regression.
    The identity stands unless another warp is clearly better.
    """
    stride = -(-len(start) // 2000)
    start, end = start[::stride], end[::stride]
    default = focus(end)
    if len(start) < 100:
        return default
    knots = np.unique(np.quantile(start, np.linspace(0, 1, 7)))
    hats = np.stack([np.interp(start, knots, row) for row in np.eye(len(knots))], axis=1)
    regress = np.linalg.pinv(hats)

    def score(warp: Warp) -> float:
        # Regressing the increment leaves nothing of the warp's own curvature at small steps.
        increment = warp(end) - warp(start)
        residual = np.abs(increment - hats @ (regress @ increment))
        spread = np.minimum(residual, np.quantile(residual, 0.98)).mean()
        return float(np.log(warp.slope(end)).mean() - np.log(spread + 1e-300))

    centers = [0.0, 1.0, *np.quantile(end, [0.1, 0.3, 0.5, 0.7, 0.9])]
    widths = np.ptp(end) * np.array([0.003, 0.01, 0.03, 0.1, 0.3])
    # A width far below the way to the data would spend the coordinate on empty space.
    least = [np.quantile(np.abs(end - center), 0.01) / 2 for center in centers]
    options = [(c, max(w, low)) for c, low in zip(centers, least, strict=True) for w in widths]
    best = max((Warp(*map(float, option)) for option in options), key=score)
    return best if score(best) - score(default) > 0.03 + 5 / len(start) else default
