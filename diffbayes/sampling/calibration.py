"""Choosing the mesh and the prior's finest level, by fitting the mode and testing around it."""

from dataclasses import dataclass, replace

import numpy as np

from diffbayes.errors import InputError
from diffbayes.likelihood.assembly import Discretisation
from diffbayes.likelihood.layout import MOST_ELEMENTS, MOST_REACH, Resolution
from diffbayes.priors.coefficients import CoefficientPrior
from diffbayes.priors.expansion import Expansion, multipliers
from diffbayes.priors.wavelet import WaveletPrior
from diffbayes.runtime import parallel_map
from diffbayes.sampling.mode import Laplace, find_mode
from diffbayes.sampling.problem import Problem
from diffbayes.sampling.start import FIRST_HYPER, first_guess
from diffbayes.sampling.target import Quadratic
from diffbayes.sampling.tempering import AnyLikelihood, Tempered

# The sd, over draws, of the log-likelihood's discretisation error that a fit may have.
TOLERANCE = 0.1
_COARSEST = Resolution()
_MOST_ROUNDS = 8
_MOST_FINENESS = 6.0
_WILD = 100.0
# About the operations in one draw with the stand-in.
_DRAW_COST = 5e5
# A coefficient of the finest level this many sds from zero asks for another level.
_SIGNAL = 5.0
# If a far larger σ² loses less log-likelihood than this, it holds over 5% of the posterior.
_LEAST_LOSS = 5.5
# Past this loss it holds under 0.1%.
_MOST_LOSS = 10.0


@dataclass(frozen=True, eq=False)
class Setting:
    """One prior and one discretisation, with the posterior's Laplace approximation there.

    Attributes:
        reference: The likelihood on a finer discretisation.
        plateau: Where values are almost independent, the coefficients of a far larger σ².
        identified: False when that σ² fits so well that the data give only a lower bound.
    """

    problem: Problem
    levels: int
    expansion: Expansion
    prior: CoefficientPrior
    discretisation: Discretisation
    likelihood: AnyLikelihood
    reference: AnyLikelihood
    laplace: Laplace
    plateau: np.ndarray | None = None
    identified: bool = True

    @property
    def dearness(self) -> float:
        """What a value of the log-likelihood costs, in draws with the stand-in."""
        terms = 2 if isinstance(self.likelihood, Tempered) else 1
        return terms * self.discretisation.cost / _DRAW_COST

    def error(self, draws: np.ndarray) -> float:
        """The sd over `draws` of the log-likelihood's difference from a finer one."""
        with np.errstate(invalid="ignore"):
            sd = np.std(self.likelihood.values(draws) - self.reference.values(draws), ddof=1)
        return float(sd) if np.isfinite(sd) else np.inf

    def on_plateau(self, draws: np.ndarray) -> np.ndarray:
        """A copy of the draws, with σ² moved onto the plateau if there is one."""
        moved = draws.copy()
        if self.plateau is not None:
            moved[:, : len(self.plateau)] = self.plateau
        return moved

    def finer(self, error: float, draws: np.ndarray | None = None) -> Resolution | None:
        """The next resolution to try, unless the limit is reached. It is graded for any `draws`."""
        own = self.discretisation
        regraded = replace(own.resolution, pilot=self._pilot(draws))
        if self.plateau is not None:
            resolution = own.resolution.refined()
        elif error > max(_WILD, 0.01 * self.problem.observations.weighted_count):
            # Such a mode has climbed the mesh's error, as the last pilot may have: drop both.
            resolution = replace(own.resolution.refined(), pilot=None)
        elif self._misgraded(regraded):
            resolution = regraded
        else:
            resolution = regraded.refined(1.25 if error < 0.5 and own.uses_mesh else 1.5)
            # A mesh that cannot take the typical step would only add cost for the rare long one.
            if own.has_short_steps and own.reach_needed < MOST_REACH:
                reach = max(1.5 * resolution.reach, 1.1 * own.reach_needed)
                takes_over = own.reach_needed > 1.6 * resolution.reach
                resolution = replace(
                    regraded if takes_over else resolution, reach=min(reach, MOST_REACH)
                )
        finer = Discretisation(own.experiment, resolution)
        too_large = finer.uses_mesh and finer.elements > MOST_ELEMENTS
        return None if too_large or resolution.fineness > _MOST_FINENESS else resolution

    @property
    def wants_level(self) -> bool:
        if not self.problem.chooses_levels or self.levels >= self.problem.most_levels:
            return False
        # Heavy-tailed steps overstate the evidence for detail.
        unexplained = self.likelihood.unexplained(self.laplace.mean)
        if unexplained > 0.003 * self.problem.observations.weighted_count:
            return False
        ranks = self.expansion.basis.ranks[self.expansion.terms[0]]  # type: ignore[union-attr]
        finest = np.flatnonzero(ranks == ranks.max())
        sd = np.linalg.norm(self.laplace.root[finest], axis=1)
        return bool(np.abs(self.laplace.mean[finest] / sd).max() > _SIGNAL)

    def _pilot(self, draws: np.ndarray | None) -> list[list[float]]:
        """The step at the mode, or the least among `draws`, at knots that crowd to the walls."""
        even = (np.arange(64) + 0.5) / 64
        crowded = (
            even if self.problem.observations.frame.periodic else np.sin(np.pi * even / 2) ** 2
        )
        knots = self.expansion.warp.inverse(crowded)
        rows = np.vstack([self.laplace.quadratic.center, *([] if draws is None else draws)])
        logs = multipliers(rows, self.expansion.layout)[:, 0] @ self.expansion.features(knots).T / 2
        spans = np.array([window.data.span for window in self.problem.windows])
        # Away from the data the draws are the prior's, and following them would waste elements.
        seen = ((knots - spans[:, :1]) % 1.0 <= np.diff(spans)).any(axis=0)
        return [knots.tolist(), np.maximum(logs.min(axis=0), logs[0] - 2 * seen).tolist()]

    def _misgraded(self, regraded: Resolution) -> bool:
        """Whether the mesh was laid out for steps far larger than the fitted ones, somewhere."""
        for part in self.discretisation.parts:
            x = np.linspace(*part.window.data.span, 257)
            if np.max(part.stretch.step(x) / part.window.graded(regraded.pilot)(x)) > 2:
                return True
        return False


def calibrate(
    problem: Problem,
    rng: np.random.Generator,
    resolution: Resolution = _COARSEST,
    levels: int | None = None,
) -> Setting:
    """Refine from `resolution` and `levels` until neither limits the answer."""
    levels = levels or problem.first_levels
    setting, accurate = _refine(problem, rng, resolution, levels, _MOST_ROUNDS)
    while accurate and setting.wants_level:
        richer, accurate = _refine(
            problem, rng, setting.discretisation.resolution, setting.levels + 1, 2
        )
        # Detail that no mesh resolves is finer than a step, and is left out.
        setting = richer if accurate else setting
    return setting


def _refine(
    problem: Problem, rng: np.random.Generator, resolution: Resolution, levels: int, rounds: int
) -> tuple[Setting, bool]:
    """The first setting that is accurate, or else the best; and whether it is accurate."""
    before, tried = None, []
    for _ in range(rounds):
        setting = _fit_mode(problem, resolution, levels, before)
        error = setting.error(setting.on_plateau(setting.laplace.draws(16, rng)))
        if error < 0.7 * TOLERANCE:
            return setting, True
        tried.append((error, setting))
        if (finer := setting.finer(error)) is None:
            break
        # A mode found on a very coarse mesh may have climbed its error, and is no place to start.
        before = setting if error < 3 and setting.plateau is None else None
        resolution = finer
    return min(reversed(tried), key=lambda one: one[0])[1], False


def _fit_mode(
    problem: Problem, resolution: Resolution, levels: int, before: Setting | None = None
) -> Setting:
    expansion, prior = problem.model(levels)
    experiment = problem.experiment(expansion)
    discretisation = Discretisation(experiment, resolution)
    if problem.noise and levels <= problem.first_levels and discretisation.elements > MOST_ELEMENTS:
        raise InputError(
            f"With noise, these steps are too small for their range: they need "
            f"{discretisation.elements:,} finite elements, past the limit of {MOST_ELEMENTS}. "
            "Use a larger lag, at which the noise also matters less, or fit a part of the series."
        )
    count = problem.observations.weighted_count
    if before is None:
        log_share, hyper = float(np.log(0.01 / count)), FIRST_HYPER
        guess = first_guess(experiment, expansion, prior)
    else:
        log_share, (guess, hyper, _) = float(before.likelihood.log_share), before.laplace
    exact, finer = parallel_map(
        lambda one: problem.likelihood(expansion, one, log_share),
        [discretisation, Discretisation(experiment, resolution.reference())],
    )
    likelihood: AnyLikelihood = exact
    reference: AnyLikelihood = finer
    if (power := 1 / (problem.dispersion or 1)) < 1:
        # The anchor is the mode when all the evidence is discounted.
        free = np.pad(expansion.terms[1], (0, len(guess.center) - expansion.size))
        wholly = Tempered(exact, np.array([power, 0.0]), guess.center, free)
        found, (guess, hyper, _) = find_mode(wholly, prior, guess, hyper, count)
        reference = Tempered(finer, np.array([power, 1 - power]), guess.center, free)
        likelihood = reference._replace(exact=exact.with_share(float(found.log_share)))
    likelihood, laplace = find_mode(likelihood, prior, guess, hyper, count)
    reference = reference.with_share(float(likelihood.log_share))
    setting = Setting(
        problem, levels, expansion, prior, discretisation, likelihood, reference, laplace
    )
    return _with_plateau(setting) if isinstance(problem.prior, WaveletPrior) else setting


def _with_plateau(setting: Setting) -> Setting:
    """Where successive values are almost independent, the likelihood levels off in σ²."""
    center, gradient, information = setting.laplace.quadratic
    count = np.sum(setting.expansion.terms[1] == 0)
    # The first coefficient is the level of log σ⁻², about that of the increments.
    plateau = np.r_[min(center[0], 0) - 8, np.zeros(count - 1)]
    values = setting.likelihood.values(np.array([center, np.r_[plateau, center[count:]]]))
    loss, observations = values[0] - values[1], setting.problem.observations
    # A rarely visited plateau counts too, unless successive values are strongly correlated.
    if not loss < np.clip(0.2 * observations.weighted_count, _LEAST_LOSS, _MOST_LOSS):
        return setting
    others = np.arange(len(center)) >= count
    flat = Quadratic(center * others, gradient * others, information * np.outer(others, others))
    hyper = setting.laplace.hyper * np.array([0, 1, 0, 1])
    prior = setting.prior.with_tame_sigma2()
    laplace, identified = Laplace(flat, hyper, prior.precision(hyper)), bool(loss >= _LEAST_LOSS)
    return replace(setting, prior=prior, laplace=laplace, plateau=plateau, identified=identified)
