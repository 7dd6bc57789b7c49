"""The prior on the coefficients, as arrays.

Coefficient k is `bounds[k] * u_k`. The bounds depend on four standard normal hyperparameters: the
log bound and the smoothness of each of the two curves.

Under a shared bound, u_k lies on [-1, 1]. Under local bounds it is uniform on [-r_k, r_k], where
r_k is random and about 1. Integrating r_k out leaves a density proportional to
1 / (cosh 3u + cosh 3): flat, with shoulders that one large coefficient can pass. It is log-concave,
so that passing them makes no second mode.
"""

from typing import Any, NamedTuple

import numpy as np

HYPERPARAMETERS = 4
SHOULDER = 3.0
_LOCAL_PRECISION = 1.45


def shouldered_log_density(unit: Any) -> Any:
    """Of u under a local bound, which is the sum of a uniform and a logistic variable."""
    xp = unit.__array_namespace__()
    size = SHOULDER * xp.abs(unit)
    fall = xp.exp(-xp.minimum(size, 100.0))
    return np.log(np.sinh(SHOULDER)) - size - xp.log(1 + fall * (2 * np.cosh(SHOULDER) + fall))


class CoefficientPrior(NamedTuple):
    """Arrays of shape (coefficients,), or (2,) for one value a curve.

    Attributes:
        curve: Shape (coefficients, 2): which curve each coefficient belongs to.
        log_weight: The log of each weight at smoothness 0.
        log_rank: The log weight falls by this much for each unit of smoothness.
        wide: A part of the bound that no hyperparameter changes.
        sharpness: For as many of the last coefficients as lie on [-1, 1]: u has a density
            proportional to exp(-(sharpness u)² / 2), so 0 is uniform. The rest have local bounds.
    """

    curve: np.ndarray
    log_weight: np.ndarray
    log_rank: np.ndarray
    wide: np.ndarray
    sharpness: np.ndarray
    log_bound_mean: np.ndarray
    log_bound_sd: np.ndarray
    smoothness_low: np.ndarray
    smoothness_high: np.ndarray

    def hyperparameters(self, normal: Any) -> tuple[Any, Any]:
        """Log bound and smoothness of each curve. Takes NumPy or JAX arrays (..., 4)."""
        xp = normal.__array_namespace__()
        # Close to the normal distribution function, so the smoothness is close to uniform.
        fraction = (1 + xp.tanh(0.85 * normal[..., 2:])) / 2
        smoothness = self.smoothness_low + fraction * (self.smoothness_high - self.smoothness_low)
        return self.log_bound_mean + self.log_bound_sd * normal[..., :2], smoothness

    def bounds(self, normal: Any) -> Any:
        xp = normal.__array_namespace__()
        log_bound, smoothness = (
            (value[..., None, :] * self.curve).sum(axis=-1)
            for value in self.hyperparameters(normal)
        )
        log_scale = log_bound + self.log_weight - smoothness * self.log_rank
        return xp.sqrt(self.wide**2 + xp.exp(2 * log_scale))

    def precision(self, normal: np.ndarray) -> np.ndarray:
        """That of Gaussians which stand in for the coefficients."""
        return self.unit_precision / self.bounds(normal) ** 2

    @property
    def unit_precision(self) -> np.ndarray:
        """The precision of a Gaussian that stands in for u."""
        return np.r_[np.full(self.local, _LOCAL_PRECISION), (9 + self.sharpness**4) ** 0.5]

    @property
    def local(self) -> int:
        """How many of the first coefficients have local bounds."""
        return len(self.wide) - len(self.sharpness)

    def with_tame_sigma2(self) -> "CoefficientPrior":
        """For data that cannot teach σ²'s bound and smoothness, whose extremes are absurd."""
        most = np.array([0.5, np.inf])
        return self._replace(
            log_bound_sd=np.minimum(self.log_bound_sd, most),
            smoothness_high=np.minimum(self.smoothness_high, self.smoothness_low + most),
        )

    def with_uniform(self) -> "CoefficientPrior":
        """With one more coefficient, uniform on [-1, 1], that belongs to neither curve."""
        return self._replace(
            curve=np.vstack([self.curve, np.zeros(2)]),
            log_weight=np.r_[self.log_weight, -50.0],
            log_rank=np.r_[self.log_rank, 0.0],
            wide=np.r_[self.wide, 1.0],
            sharpness=np.r_[self.sharpness, 0.0],
        )
