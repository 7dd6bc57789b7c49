"""Chains in progress: their state, their tuning, and the stand-in that they follow."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from diffbayes.arrays import evenly
from diffbayes.priors.coefficients import HYPERPARAMETERS
from diffbayes.sampling.calibration import Setting
from diffbayes.sampling.chains import State, Trace, Tuning
from diffbayes.sampling.ensemble import Ensemble
from diffbayes.sampling.levels import LevelProposal
from diffbayes.sampling.stand_in import first_stand_in
from diffbayes.sampling.surrogate import SurrogateFitter
from diffbayes.sampling.transport import Transport
from diffbayes.sampling.weights import efficiency

_WARM_UP = 50
# The efficiency of the weights that is enough after each fit of the stand-in.
_ENOUGH = (0.6, 0.5, 0.4, 0.3, 0.2, 0.15)
# Failing that, the best stand-in is still cheaper than exact gradients down to this.
_LAST_RESORT = 0.08
# Past this dearness, exact gradients would take hours. The fit fails its diagnostics instead.
_DEAREST_EXACT = 60.0
_MOST_PATCHINGS = 6
# A draw this far below the stand-in would swamp the fit, and is moved inwards first.
_CLIFF = 12.0


class Hooks(NamedTuple):
    """How the caller follows a run.

    Attributes:
        report: Is told the stage, the draws made and the draws planned.
        recall: Runs each costly step, which gives a list of arrays. It may replay a stored one.
    """

    report: Callable[[str, int, int], None] = lambda stage, done, planned: None
    recall: Callable[[Callable[[], list[Any]]], list[Any]] = lambda step: step()


class Stage(Enum):
    """What the chains follow, from the cheapest to the last resort."""

    FITTED = auto()
    PATCHED = auto()
    BEST_TRIED = auto()
    EXACT = auto()


class Walkers:
    """The chains of one setting. They follow exact gradients only if no stand-in will do."""

    def __init__(
        self, setting: Setting, ensemble: Ensemble, hooks: Hooks, rng: np.random.Generator
    ):
        self.setting, self.ensemble, self.hooks, self.rng = setting, ensemble, hooks, rng
        laplace, prior = setting.laplace, setting.prior
        self.size, self.stage, self.acceptance = len(prior.wide), Stage.FITTED, 0.8
        self._fitter = SurrogateFitter(setting.expansion, self.size, setting.problem.sample.end)
        surrogate = self._fitter.plain(laplace.quadratic, laplace.precision)
        self.stand_in = first_stand_in(setting, surrogate)
        self._precision = laplace.precision
        self._levels = None if setting.plateau is None else LevelProposal(setting)
        self._lessons: list[list[np.ndarray]] = []
        self.transport = Transport(
            prior,
            surrogate.quadratic.information,
            surrogate.quadratic.linear,
            prior.unit_precision,
            laplace.hyper,
            0.5 * np.eye(HYPERPARAMETERS),
        )
        self.state = ensemble.start(self.size, rng)
        self._tried = [(0.0, self.transport, self.state, self.stand_in)]
        self._patchings = 0

    @property
    def exact(self) -> bool:
        return self.stage is Stage.EXACT

    @property
    def is_last_resort(self) -> bool:
        return self.stage in (Stage.BEST_TRIED, Stage.EXACT)

    @property
    def least_efficiency(self) -> float:
        if self.stage is Stage.BEST_TRIED:
            # The cheaper exact gradients are, the sooner they beat uneven weights.
            dearness = self.setting.dearness
            return float(np.clip(0.2 / dearness, _LAST_RESORT / 3, 0.2)) * (
                dearness < _DEAREST_EXACT
            )
        # On a plateau the stand-in ignores σ², so no refit would even out the weights.
        if self.setting.plateau is not None:
            return 0.0
        # A first repair is cheap, and one heavy draw can widen a band by a tenth.
        repaired = self._patchings or len(self._lessons) > 1
        return (0.6 if repaired else 1.0) * _ENOUGH[len(self._lessons) - 1]

    def settle(self) -> None:
        """Warm up, and refit the stand-in until its weights are even."""
        while self.stage is Stage.FITTED:
            draws = self._warm_up()
            if self._lessons:
                flat = self.setting.on_plateau(draws)
                found = efficiency(self._values(flat) - self.stand_in.values(flat))
                self._tried.append((found, self.transport, self.state, self.stand_in))
                if found > _ENOUGH[len(self._lessons) - 1]:
                    return
            self.refit(draws)
        self._warm_up()

    def mend(self, draws: np.ndarray, log_weights: np.ndarray) -> None:
        """The answer to uneven weights: patch the stand-in if that will do, or else refit it."""
        heavy, likelihood = np.argsort(-log_weights)[:20], self.setting.likelihood
        if self._patchings < _MOST_PATCHINGS:
            exact = self.hooks.recall(lambda: [likelihood.values_and_gradients(draws[heavy])[1]])
            patched, expected = self.stand_in.patched(draws, log_weights, heavy, exact[0])
            if expected > 1.3 * max(self.least_efficiency, efficiency(log_weights)):
                self.stand_in, self._patchings = patched, self._patchings + 1
                if self.stage is Stage.FITTED:
                    self.stage = Stage.PATCHED
                return
        self.refit(np.vstack([draws[heavy], evenly(draws, self._needed)]))

    def refit(self, draws: np.ndarray) -> None:
        """Learn from the exact gradients at `draws`, and at those of the fit before."""
        if len(self._lessons) == len(_ENOUGH):
            best = max(self._tried, key=lambda tried: tried[0])
            usable = best[0] > _LAST_RESORT or self.setting.dearness >= _DEAREST_EXACT
            first_time = self.stage is not Stage.BEST_TRIED
            self.stage = Stage.BEST_TRIED if usable and first_time else Stage.EXACT
            _, self.transport, self.state, self.stand_in = best if usable else self._tried[0]
            return
        self.stage = Stage.FITTED
        self._lessons.append(self.hooks.recall(lambda: self._lesson(draws)))
        lesson = map(np.concatenate, zip(*self._lessons[-2:], strict=True))
        self.stand_in = self.stand_in.refitted(self._fitter, self._precision, *lesson)
        quadratic = self.stand_in.surrogate.quadratic
        self.transport = self.transport._replace(
            information=quadratic.information, linear=quadratic.linear
        )

    def shorten_steps(self) -> bool:
        """The answer to divergences, unless the steps are already as short as they get."""
        if self.acceptance >= 0.99:
            return False
        self.acceptance = 0.95 if self.acceptance < 0.95 else 0.99
        self.state = self.state._replace(step_size=self.state.step_size / 1.5)
        self._warm_up()
        return True

    def advance(self, draws: int, rate: float = 0.0) -> Trace:
        """At least `draws` more from every lane, shaped (chains, lanes, draws)."""
        seed, tuning = self.rng.integers(2**62, size=2), Tuning(rate, self.acceptance)

        def step() -> list[np.ndarray]:
            target: Any = self.setting.likelihood if self.exact else self.stand_in
            state, trace = self.ensemble.run(
                self.state, draws, tuning, self.transport, target, seed
            )
            return [*state, *trace]

        arrays = self.hooks.recall(step) if self.exact else step()
        self.state = State(*arrays[: len(self.state)])
        return Trace(*arrays[len(self.state) :])

    def weigh(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The draws, with new levels of σ² where there is a plateau, and their log weights."""
        proposed, correction = draws, np.zeros(1)
        if self._levels is not None:
            proposed, correction = self._levels.redraw(draws, self.rng)
        return proposed, self._values(proposed) - self.stand_in.values(draws) + correction

    @property
    def _needed(self) -> int:
        """How many draws a fit of the stand-in takes."""
        return max(2 * self.size + 14, 100)

    def _values(self, draws: np.ndarray) -> np.ndarray:
        return self.hooks.recall(lambda: [self.setting.likelihood.values(draws)])[0]

    def _warm_up(self) -> np.ndarray:
        """Tune the step size and the transport, and give some of the coefficients visited."""
        self.hooks.report("warming up", 0, 0)
        skipped, walkers = _WARM_UP // 5, self.state.step_size.size
        trace = self.advance(max(_WARM_UP, skipped + self._needed // walkers), rate=0.15)
        trace = Trace(*(x[:, :, skipped:].reshape(-1, *x.shape[3:]) for x in trace))
        old, prior = self.transport.hyper_root, self.setting.prior
        bounds = prior.bounds(trace.hyper)
        # A coefficient far out on its prior's shoulder feels little of that prior.
        precision, local = prior.unit_precision, slice(prior.local)
        squares = np.mean((trace.coefficients / bounds)[:, local] ** 2, axis=0)
        precision[local] = np.minimum(precision[local], 6 / squares)
        self._precision = precision / np.mean(bounds**2, axis=0)
        self.transport = self.transport._replace(
            hyper_mean=trace.hyper.mean(axis=0),
            hyper_root=np.linalg.cholesky(np.cov(trace.hyper.T) + 0.1 * old @ old.T),
            unit_precision=precision,
        )
        step = np.exp(np.log(self.state.step_size).mean())
        self.state = self.state._replace(step_size=np.full_like(self.state.step_size, step))
        return evenly(trace.coefficients, self._needed)

    def _lesson(self, draws: np.ndarray) -> list[np.ndarray]:
        """Draws, and the exact values and gradients there."""
        likelihood, draws = self.setting.likelihood, draws.copy()
        if self.setting.plateau is not None:
            values, gradients = likelihood.values_and_gradients(self.setting.on_plateau(draws))
            gradients[:, : len(self.setting.plateau)] = 0
            return [draws, values, gradients]
        values, gradients = likelihood.values_and_gradients(draws)
        excess = values - self.stand_in.values(draws)
        best = np.argsort(np.nan_to_num(-excess, nan=np.inf))[: len(draws) // 2]
        anchor, level = draws[best].mean(axis=0), np.median(excess[best])
        for _ in range(6):
            if not (low := ~(excess > level - _CLIFF)).any():
                break
            draws[low] += 0.35 * (anchor - draws[low])
            values[low], gradients[low] = likelihood.values_and_gradients(draws[low])
            excess = values - self.stand_in.values(draws)
        return [draws, values, gradients]
