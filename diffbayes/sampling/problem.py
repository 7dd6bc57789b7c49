"""Observations and a prior, joined into a likelihood of coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import jax
import numpy as np

from diffbayes.bases.warp import Warp, choose_warp, focus, focus_on_arc
from diffbayes.data.observations import Observations
from diffbayes.data.profile import rounding_profile, step_profile
from diffbayes.data.transitions import Pairs
from diffbayes.likelihood.assembly import Discretisation, Experiment, Window
from diffbayes.priors.coefficients import CoefficientPrior
from diffbayes.priors.expansion import Expansion
from diffbayes.priors.wavelet import DEFAULT_LEVELS, MOST_LEVELS, PaperPrior, WaveletPrior
from diffbayes.sampling.target import Likelihood


@dataclass(frozen=True, eq=False)
class Measurement:
    """Observations with their measurement error: none, a known sd, or "infer"."""

    observations: Observations
    noise: float | Literal["infer"] | None

    @cached_property
    def windows(self) -> list[Window]:
        noisy = bool(self.noise)
        return [
            Window(data, step_profile(data), None if noisy else rounding_profile(data), noisy)
            for data in self.observations.windows
        ]

    @cached_property
    def sample(self) -> Pairs:
        return Pairs.join(window.data.sample for window in self.windows)

    @cached_property
    def noise_terms(self) -> np.ndarray:
        """(a, b), for a noise variance of a + b u in internal units. u is uniform on [-1, 1]."""
        if self.noise == "infer":
            # Noise adds twice its variance to a squared increment, which bounds it.
            moves = np.concatenate([w.data.displacement(w.data.sample) for w in self.windows])
            return np.full(2, 0.3 * np.mean(moves**2))
        return np.array([((self.noise or 0.0) / self.observations.frame.width) ** 2, 0.0])

    def experiment(self, expansion: Expansion) -> Experiment:
        observations = self.observations
        return Experiment(
            self.windows,
            expansion.features,
            expansion.detail,
            observations.stationary,
            # Every offset of the lag is used, and together they count as one.
            weight=1 / observations.lag,
        )

    def likelihood(
        self, expansion: Expansion, discretisation: Discretisation, log_share: float
    ) -> Likelihood:
        arrays = discretisation.terms(), expansion.layout, np.array(log_share), self.noise_terms
        return jax.device_put(Likelihood(*arrays))


@dataclass(frozen=True, eq=False)
class Problem(Measurement):
    """What is to be fitted.

    Attributes:
        dispersion: The evidence on σ² is divided by this. None is 1, until it has been measured.
    """

    prior: WaveletPrior | PaperPrior
    dispersion: float | None = None

    @property
    def chooses_levels(self) -> bool:
        return isinstance(self.prior, WaveletPrior) and self.prior.levels is None

    @property
    def first_levels(self) -> int:
        """Data in a small part of the domain need finer cells to have a few of their own."""
        return min(max(DEFAULT_LEVELS, int(np.ceil(np.log2(5 / self.coverage)))), self.most_levels)

    @cached_property
    def most_levels(self) -> int:
        """No cell is narrower than the rounding, or the curves would grow a comb on its lattice."""
        cells = 2.0**MOST_LEVELS
        for window in self.windows:
            if window.rounding is not None:
                t = np.quantile(window.data.sample.end, np.linspace(0.02, 0.98, 25))
                cells = min(cells, 1 / np.max(window.rounding(t) * self._warp.slope(t)))
        return max(int(np.log2(cells)), 2)

    @cached_property
    def coverage(self) -> float:
        """The share of the wavelets' coordinate that the data occupy."""
        spans = self._warp(np.array([window.data.span for window in self.windows]))
        if self.observations.frame.periodic:
            return min(float(np.ptp(spans, axis=1).sum()), 1.0)
        return float(np.ptp(spans))

    def model(self, levels: int) -> tuple[Expansion, CoefficientPrior]:
        """The curves' expansion and the prior. An inferred noise is the last coefficient."""
        frame = self.observations.frame
        if isinstance(self.prior, PaperPrior):
            expansion, prior = self.prior.arrays(frame, self.observations.count)
        else:
            count = self.observations.weighted_count
            expansion, prior = self.prior.arrays(frame, self._warp, self._log_scale, levels, count)
        return expansion, prior.with_uniform() if self.noise == "infer" else prior

    @cached_property
    def _warp(self) -> Warp:
        allowed = isinstance(self.prior, WaveletPrior) and self.prior.warp
        # Under a bias, the steps and their spread tell of the bias and not of the process.
        biased = any(bias is not None for bias in self.observations.biases)
        if not allowed:
            return Warp()
        if self.observations.frame.periodic:
            return focus_on_arc(self.sample.end)
        return focus(self.sample.end) if biased else choose_warp(self.sample.start, self.sample.end)

    @cached_property
    def _log_scale(self) -> float:
        """The typical log σ² in the warped coordinate, going by the increments."""
        logs = []
        for window in self.windows:
            ends = window.data.sample.end
            ends = ends[:: -(-len(ends) // 500)]
            stretch = self._warp.slope(ends) ** self._warp.powers[0]
            logs.append(np.log(window.step(ends) ** 2 * stretch).mean())
        return float(np.mean(logs))
