"""Posterior draws as curves in the user's units."""

from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from diffbayes.bases.splines import gauss_points
from diffbayes.curves.base import Curves
from diffbayes.curves.quadrature import chunks
from diffbayes.data.observations import Observations
from diffbayes.priors.expansion import multipliers
from diffbayes.results.diagnostics import Diagnostics
from diffbayes.results.draws import Draws
from diffbayes.runtime import numerics


class ExpandedCurves(Curves):
    """Curves given by coefficients, shaped (..., coefficients), on the domain of some data."""

    def __init__(self, draws: Draws, observations: Observations, coefficients: np.ndarray):
        self.draws, self.observations = draws, observations
        self._frame, self._expansion = observations.frame, draws.expansion
        self.domain, self.periodic = (self._frame.low, self._frame.high), self._frame.periodic
        self.name, self.time_unit = observations.series[0].name, observations.series[0].time_unit
        self.batch_shape, self.resolution = coefficients.shape[:-1], 2 * self._expansion.cells
        both = multipliers(coefficients.reshape(-1, coefficients.shape[-1]), self._expansion.layout)
        self._sigma2_terms, self._density_terms = np.ascontiguousarray(both.transpose(1, 0, 2))

    @cached_property
    def visited(self) -> tuple[float, float]:  # type: ignore[override]
        spans = np.array([window.span for window in self.observations.windows])
        if self.periodic and len(spans) > 1:
            return self.domain
        if self.periodic and spans.max() > 1:
            # An arc across the seam keeps going past the end of the domain.
            low, high = self._frame.from_unit(spans[0])
            return self.domain if np.ptp(spans) > 0.85 else (float(low), float(high))
        ends = self._frame.from_unit(np.array([spans.min(), spans.max()]))
        low, high = np.clip(ends, *self.domain)
        return float(low), float(high)

    def _log_sigma2(self, x: np.ndarray) -> np.ndarray:
        return self._sigma2_terms @ self._features(x).T + self._frame.log_sigma2_unit

    def _log_density(self, x: np.ndarray) -> np.ndarray:
        return self._density_terms @ self._features(x).T - self._log_mass

    def _drift(self, x: np.ndarray) -> np.ndarray:
        slopes = self._expansion.feature_slopes(self._unit(x)) / (2 * self._frame.width)
        return np.exp(self._log_sigma2(x)) * ((self._sigma2_terms + self._density_terms) @ slopes.T)

    def _nodes(self, cells: int) -> np.ndarray:
        inner = self._frame.from_unit(self._expansion.warp.inverse(np.arange(1, cells) / cells))
        return np.r_[self.domain[0], inner, self.domain[1]]

    def _unit(self, x: np.ndarray) -> np.ndarray:
        return np.clip(self._frame.to_unit(x), 0, 1)

    def _features(self, x: np.ndarray) -> np.ndarray:
        return self._expansion.features(self._unit(x))

    @cached_property
    @numerics()  # it is kept, so its last digit must not depend on the first caller's threads
    def _log_mass(self) -> np.ndarray:
        edges = self._expansion.warp.inverse(np.linspace(0, 1, self.resolution + 1))
        t, weights = gauss_points(edges, 6)
        features, mass = self._expansion.features(t).T, np.empty((self._draws, 1))
        for part in chunks(self._draws, len(t)):
            log_mu = self._density_terms[part] @ features
            peak = log_mu.max(axis=1)
            mass[part, 0] = peak + np.log(np.exp(log_mu - peak[:, None]) @ weights)
        return mass + np.log(self._frame.width)


class Posterior(ExpandedCurves):
    """All draws of a fit.

    Attributes:
        observations: The data; past two million values, evenly spread stretches of them.
        diagnostics: Whether the computation was right.
        settings: The options, as `fit(data, **settings)` takes them.
    """

    def __init__(
        self,
        draws: Draws,
        observations: Observations,
        diagnostics: Diagnostics,
        settings: dict[str, Any],
    ):
        super().__init__(draws, observations, draws.parameters["coefficients"].values)
        self.diagnostics, self.settings = diagnostics, settings

    @property
    def dt(self) -> float:
        """The model's step: the typical time between rows, times the lag."""
        return self._frame.step

    @property
    def noise(self) -> xr.DataArray | None:
        """The sd of the measurement error, if the model has one."""
        return self.draws.parameters.get("noise")

    @cached_property
    def _typical(self) -> ExpandedCurves:
        return self._one(self.draws.parameters["coefficients"].values.mean(axis=(0, 1)))

    def _one(self, coefficients: np.ndarray) -> ExpandedCurves:
        return ExpandedCurves(self.draws, self.observations, coefficients)
