"""The wavelet priors that users choose between, and their arrays for a given domain."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from diffbayes.bases import daubechies
from diffbayes.bases.splines import SplineWavelets
from diffbayes.bases.warp import Warp
from diffbayes.data.frame import Frame
from diffbayes.errors import InputError
from diffbayes.priors.coefficients import CoefficientPrior
from diffbayes.priors.expansion import Expansion
from diffbayes.validation import interval, one_of, positive_number, whole_number

Distribution = Literal["uniform", "truncated_normal"]

DEFAULT_LEVELS = 5
MOST_LEVELS = 7
_MOST_PAPER_LEVELS = 8
# The weight is 1 at this rank, so that the bound is the size of a typical feature.
_PIVOT_RANK = 6.0
# Lower ranks count as this one, or a high smoothness would give them bounds in the thousands.
_LEAST_RANK = 3.0
# The least smoothness of σ² and of μ, and the most of both. More makes bands too thin at small n.
_SMOOTHNESS = ((1.5, 2.0), 3.5)
_TRUNCATION_SDS = 3.0


@dataclass(frozen=True, kw_only=True)
class WaveletPrior:
    """Bounded wavelet coefficients for log σ⁻² and log μ, on the whole domain.

    A function of rank r has a coefficient within ±bound × (r/6)^-(s + 1/2) in log σ⁻², and
    ±bound × (r/6)^-(s + 3/2) in log μ. Each curve learns its own bound and smoothness s.

    Attributes:
        bound: Fixes the bound of both curves. None gives each a log-normal prior.
        s: Fixes the smoothness. None gives it a near-uniform prior: on [1.5, 3.5] for σ², and on
            [2, 3.5] for μ.
        levels: The finest splines have 2^levels cells. None starts at 5, and adds levels while
            the data inform the last one.
        distribution: "uniform", or "truncated_normal": a normal cut at three sds.
        typical_bound, bound_spread: The median and the log sd of the bound's prior. None is
            7 / √n, within [0.05, 0.3], so that bands allow for features which n values just miss.
        scale: The σ² that the prior is centred on. None takes it from the increments.
        wide: The bound of the constant of log σ⁻², and one added to the linear and quadratic
            terms of log μ. They free the level of σ² and a Gaussian μ from the learned bound.
        warp: Whether skewed, heavy-tailed or narrow data may go through a smooth warp first.
        local_bounds: Whether each uniform coefficient learns its own factor on a learned bound.
            Otherwise the one largest coefficient sets the bound of all, and sampling is slower.
    """

    bound: float | None = None
    s: float | None = None
    levels: int | None = None
    distribution: Distribution = "uniform"
    typical_bound: float | None = None
    bound_spread: float = 1.5
    scale: float | None = None
    wide: tuple[float, float] = (6.0, 30.0)
    warp: bool = True
    local_bounds: bool = True

    def __post_init__(self) -> None:
        for name in ("bound", "s", "scale", "typical_bound", "bound_spread"):
            if getattr(self, name) is not None or name == "bound_spread":
                object.__setattr__(self, name, positive_number(getattr(self, name), name))
        if self.levels is not None:
            object.__setattr__(self, "levels", whole_number(self.levels, "levels", 2, MOST_LEVELS))
        for name in ("warp", "local_bounds"):
            one_of(getattr(self, name), name, (True, False))
        _set_distribution(self)
        if np.shape(self.wide) != (2,):
            raise InputError(f"wide is {self.wide!r}; give two numbers, for σ² and for μ.")
        object.__setattr__(self, "wide", tuple(positive_number(w, "wide") for w in self.wide))

    @staticmethod
    def paper(
        s: float = 2,
        bound: float | None = None,
        levels: int | tuple[int, int] | None = None,
        interior: tuple[float, float] | None = (0.1, 0.9),
        distribution: Distribution = "uniform",
    ) -> "PaperPrior":
        """The prior of Nickl and Söhl (2017), section 2.3.2. See `PaperPrior`.

        The bound defaults to 1,000, since interior wavelets are fine and have tiny weights, and to
        10 for `interior=None`.
        """
        if bound is None:
            bound = 10.0 if interior is None else 1000.0
        return PaperPrior(
            s=s, bound=bound, levels=levels, interior=interior, distribution=distribution
        )

    def arrays(
        self, frame: Frame, warp: Warp, log_scale: float, levels: int, count: float
    ) -> tuple[Expansion, CoefficientPrior]:
        """The prior on one domain, for `count` transitions and what else the data suggest."""
        basis = SplineWavelets(2 ** (self.levels or levels), frame.periodic)
        if self.scale is not None:
            log_scale = float(np.log(self.scale)) - frame.log_sigma2_unit
        expansion = Expansion(basis, warp, log_scale, (0, basis.size), (1, basis.size))
        function, curve = expansion.terms
        # Wavelets at a wall are sharper than their rank says. μ is often steep there, so its
        # wavelets are held back half as much.
        ranks = np.maximum(basis.ranks[function], _LEAST_RANK)
        sharper = np.log(basis.wavenumbers / basis.ranks)[function]
        log_rank = np.log(ranks / _PIVOT_RANK) + sharper / (1 + curve)
        wide = np.zeros(expansion.size)
        wide[(curve == 0) & (function == 0)] = self.wide[0]
        wide[(curve == 1) & (function <= (3 if frame.periodic else 2))] = self.wide[1]
        if not (warp.is_identity or frame.periodic):
            # So that a constant σ² in x, or any power of x, is as free as one constant in w.
            wide[(curve == 0) & (function == 1)] = self.wide[0]
        sharpness = 0.0 if self.distribution == "uniform" else _TRUNCATION_SDS
        local = self.local_bounds and self.bound is None and self.distribution == "uniform"
        typical = self.typical_bound or np.clip(7 / np.sqrt(count), 0.05, 0.3)
        low, high = _SMOOTHNESS if self.s is None else (self.s, self.s)
        return expansion, CoefficientPrior(
            curve=np.eye(2)[curve],
            log_weight=np.where(function == 0, -50.0, -(0.5 + curve) * log_rank),
            log_rank=log_rank,
            wide=wide,
            sharpness=np.empty(0) if local else np.where(wide > 0, 0.0, sharpness),
            log_bound_mean=np.full(2, np.log(self.bound or typical)),
            log_bound_sd=np.full(2, 0.0 if self.bound else self.bound_spread),
            smoothness_low=np.full(2, low),
            smoothness_high=np.full(2, high),
        )


@dataclass(frozen=True, kw_only=True)
class PaperPrior:
    """The prior of Nickl and Söhl (2017), with the domain mapped onto [0, 1].

    Level l has the weight 2^(-l(s + 1/2)) / l² in log σ⁻², and 2^(-l(s + 3/2)) / l² in log μ.

    Attributes:
        bound: Coefficients lie within ±bound before weighting.
        levels: The last level of both series, or of each. None follows n, after Proposition 6.
        interior: (A, B) as fractions of the domain. Only Daubechies wavelets supported there are
            used, so σ = 1 and b = 0 near the walls. None puts the paper's weights on spline
            wavelets of the whole interval instead.
        distribution: "uniform", or "truncated_normal": a standard normal cut at ±bound.
    """

    s: float
    bound: float
    levels: int | tuple[int, int] | None
    interior: tuple[float, float] | None
    distribution: Distribution

    def __post_init__(self) -> None:
        for name in ("s", "bound"):
            object.__setattr__(self, name, positive_number(getattr(self, name), name))
        if self.s < 2:
            raise InputError(f"s is {self.s:g}; the paper's prior needs a smoothness of 2 or more.")
        _set_distribution(self)
        if self.levels is not None:
            both = self.levels if isinstance(self.levels, list | tuple) else 2 * [self.levels]
            if len(both) != 2:
                raise InputError(f"levels is {self.levels!r}; give one level, or one a curve.")
            checked = tuple(whole_number(last, "levels", 1, _MOST_PAPER_LEVELS) for last in both)
            object.__setattr__(self, "levels", checked)
        if self.interior is not None:
            object.__setattr__(self, "interior", interval(self.interior, "interior"))
            if self.interior[0] <= 0 or self.interior[1] >= 1:
                raise InputError(
                    f"interior is {self.interior}; give fractions of the domain, inside (0, 1)."
                )
            self._basis(100)

    def arrays(self, frame: Frame, count: int) -> tuple[Expansion, CoefficientPrior]:
        """The prior on one domain, for `count` transitions."""
        if frame.periodic:
            raise InputError(
                "The paper's prior is for an interval. Use WaveletPrior() on a circle."
            )
        basis, levels, last = self._basis(count)
        sizes = [int(np.sum(levels <= level)) for level in last]
        first = 1 if self.interior is None else 0
        expansion = Expansion(
            basis, Warp(), float(np.log(frame.step)), (0, sizes[0]), (first, sizes[1])
        )
        function, curve = expansion.terms
        level = levels[function]
        return expansion, CoefficientPrior(
            curve=np.eye(2)[curve],
            log_weight=-(0.5 + curve) * level * np.log(2) - 2 * np.log(level),
            log_rank=level * np.log(2),
            wide=np.zeros(expansion.size),
            sharpness=np.full(expansion.size, self.bound * (self.distribution != "uniform")),
            log_bound_mean=np.full(2, np.log(self.bound)),
            log_bound_sd=np.zeros(2),
            smoothness_low=np.full(2, self.s),
            smoothness_high=np.full(2, self.s),
        )

    def _basis(
        self, count: int
    ) -> tuple[SplineWavelets | daubechies.DaubechiesBasis, np.ndarray, tuple[int, int]]:
        """The basis, each function's level, and the last level of each series."""
        given = self.levels if isinstance(self.levels, tuple) else None
        if self.interior is None:
            last = given or (DEFAULT_LEVELS, DEFAULT_LEVELS)
            splines = SplineWavelets(2 ** max(*last, 2))
            return splines, np.maximum(np.floor(np.log2(splines.ranks)), 1), last
        order = daubechies.order_for(self.s)
        last = given or daubechies.truncation_levels(count, self.s, order, self.interior)
        # Building the coarser series too refuses it when it is empty.
        daubechies.DaubechiesBasis(order, self.interior, min(last))
        basis = daubechies.DaubechiesBasis(order, self.interior, max(last))
        return basis, basis.levels, last


def _set_distribution(prior: WaveletPrior | PaperPrior) -> None:
    chosen = one_of(prior.distribution, "distribution", ("uniform", "truncated_normal"))
    object.__setattr__(prior, "distribution", chosen)
