"""From coefficients to the curves log σ² and log μ, in internal units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from diffbayes.bases.daubechies import DaubechiesBasis
from diffbayes.bases.splines import SplineWavelets
from diffbayes.bases.warp import Warp


@dataclass(frozen=True)
class Expansion:
    """Two wavelet series, for the process in the coordinate w = warp(t).

        log σ⁻² = Σ θ_k ψ_k(w) + 2 log w' - log_scale        log μ = Σ θ̄_k ψ_k(w) + log w'

    On a circle, the factors on log w' are 0 and 3.

    Attributes:
        precision_terms, density_terms: The ranges of basis functions that each series uses.
    """

    basis: SplineWavelets | DaubechiesBasis
    warp: Warp
    log_scale: float
    precision_terms: tuple[int, int]
    density_terms: tuple[int, int]

    @cached_property
    def terms(self) -> tuple[np.ndarray, np.ndarray]:
        """For each coefficient: its basis function, and its curve (0 for σ², 1 for μ)."""
        first, second = np.arange(*self.precision_terms), np.arange(*self.density_terms)
        return np.r_[first, second], np.repeat([0, 1], [len(first), len(second)])

    @property
    def size(self) -> int:
        return len(self.terms[0])

    @property
    def cells(self) -> int:
        """How many equal cells of w resolve the finest function."""
        if isinstance(self.basis, SplineWavelets):
            return self.basis.cells
        return 2 ** (int(self.basis.levels.max()) + 1)

    def features(self, t: np.ndarray) -> np.ndarray:
        """The basis at each point, then the fixed parts of log σ⁻² and log μ."""
        fixed = np.outer(np.log(self.warp.slope(t)), self.warp.powers) - [self.log_scale, 0]
        return np.column_stack([self.basis(self.warp(t)), fixed])

    def feature_slopes(self, t: np.ndarray) -> np.ndarray:
        change = self.warp.log_slope_derivative(t)
        basis = self.basis(self.warp(t), derivative=1) * self.warp.slope(t)[:, None]
        return np.column_stack([basis, np.outer(change, self.warp.powers)])

    def detail(self, t: np.ndarray) -> np.ndarray:
        """The width of the finest cell at each point."""
        return 1 / (self.cells * self.warp.slope(t))

    @cached_property
    def layout(self) -> np.ndarray:
        """Shape (2, features): where each feature's multiplier stands, for `multipliers`."""
        layout = np.full((2, self.basis.size + 2), -2)
        function, curve = self.terms
        layout[curve, function] = np.arange(self.size)
        layout[[0, 1], [-2, -1]] = -1
        return layout


def multipliers(coefficients: Any, layout: np.ndarray) -> Any:
    """Shape (..., 2, features): times the features, these give log σ² and log μ.

    Takes NumPy or JAX arrays. Entries past the curves' own coefficients are ignored.
    """
    xp = coefficients.__array_namespace__()
    constants = xp.broadcast_to(xp.asarray([0.0, 1.0]), (*coefficients.shape[:-1], 2))
    padded = xp.concat([coefficients, constants], axis=-1)
    return padded[..., layout] * xp.asarray([[-1.0], [1.0]])
