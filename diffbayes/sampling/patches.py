"""Raising the stand-in where draws have shown it to be far too low.

An outlying transition may be a jump or a large step, so the likelihood is a mixture, with a
shoulder that no quadratic has. Each patch adds one such component, from one heavy draw.
"""

from typing import NamedTuple

import numpy as np

from diffbayes.arrays import AnyArray

_SLOTS = 12
_UNUSED = -100.0
# A patch rises this much further than at the draw that it was made for.
_HEADROOM = 3.0


class Patches(NamedTuple):
    """log(1 + Σ exp(u)), where each u is a plane that levels off at its ceiling."""

    slopes: np.ndarray
    offsets: np.ndarray
    ceilings: np.ndarray

    @staticmethod
    def none(size: int) -> "Patches":
        return Patches(np.zeros((_SLOTS, size)), np.zeros(_SLOTS), np.full(_SLOTS, _UNUSED))

    def __call__(self, coefficients: AnyArray) -> AnyArray:
        xp = coefficients.__array_namespace__()
        return xp.log1p(self._filled(coefficients) @ xp.exp(self.ceilings))

    def gradients(self, rows: np.ndarray) -> np.ndarray:
        filled = self._filled(rows)
        shares = filled * (1 - filled) * np.exp(self.ceilings - self(rows)[:, None])
        return shares @ self.slopes

    def with_tangent(self, row: np.ndarray, excess: float, gradient: np.ndarray) -> "Patches":
        """With a patch that adds `excess`, and its `gradient`, at `row`. It takes a free slot."""
        slot, height = self.ceilings.argmin(), np.log(np.expm1(excess))
        slopes, offsets, ceilings = (array.copy() for array in self)
        slopes[slot] = gradient / -np.expm1(-excess)
        offsets[slot], ceilings[slot] = height - slopes[slot] @ row, height + _HEADROOM
        return Patches(slopes, offsets, ceilings)

    def _filled(self, coefficients: AnyArray) -> AnyArray:
        """Each exp(u), as a share of its ceiling."""
        xp = coefficients.__array_namespace__()
        below = self.ceilings - self.offsets - coefficients @ self.slopes.T
        return 1 / (1 + xp.exp(xp.minimum(below, 300.0)))


def add_patches(
    patches: Patches,
    rows: np.ndarray,
    log_weights: np.ndarray,
    heavy: np.ndarray,
    gradients: np.ndarray,
) -> tuple[Patches, float]:
    """The patches that help most, and the efficiency that the weights would then have had.

    Args:
        rows, log_weights: Draws made with `patches`.
        heavy: The indices of those to try a patch at.
        gradients: There, that of the log-likelihood less the unpatched stand-in.
    """
    before, log_weights = patches(rows), log_weights - np.median(log_weights)
    weights, excess = np.exp(np.minimum(log_weights, 100)), np.minimum(log_weights + before, 100)

    def efficiency(trial: Patches) -> float:
        ratio = np.exp(trial(rows) - before)
        return np.nan_to_num(weights.sum() ** 2 / ((weights**2 / ratio).sum() * ratio.sum()))

    tangents = [
        (rows[k], excess[k], g) for k, g in zip(heavy, gradients, strict=True) if excess[k] > 1
    ]
    while tangents and patches.ceilings.min() == _UNUSED:
        best = max((patches.with_tangent(*tangent) for tangent in tangents), key=efficiency)
        if efficiency(best) < 1.05 * efficiency(patches):
            break
        patches = best
    return patches, efficiency(patches)
