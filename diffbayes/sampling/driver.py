"""From a problem to posterior draws: calibrate, warm up, sample, and check."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from diffbayes.likelihood.layout import Resolution
from diffbayes.priors.coefficients import HYPERPARAMETERS
from diffbayes.priors.expansion import multipliers
from diffbayes.sampling import surrogate
from diffbayes.sampling.calibration import TOLERANCE, Setting, calibrate
from diffbayes.sampling.chains import STRETCH, State, Trace, Tuning
from diffbayes.sampling.convergence import Convergence, convergence
from diffbayes.sampling.ensemble import Ensemble
from diffbayes.sampling.problem import Problem
from diffbayes.sampling.transport import Transport

MOST_DRAWS = 16_000
# Stricter than a fit's diagnostics, since users look at more points than are watched here.
_GOAL = Convergence(rhat=1.007, ess=550)
_LEAST_EFFICIENCY = 0.2
_WARM_UP = 50
_BLOCK = 250
# Where an exact value takes fewer operations than this, draws beyond the goal are worth having.
_CHEAP = 2e6


class Hooks(NamedTuple):
    """How the caller follows a run.

    Attributes:
        report: Is told the stage, the draws made and the draws planned.
        recall: Runs each costly step, which gives a list of arrays. It may replay a stored one.
    """

    report: Callable[[str, int, int], None] = lambda stage, done, planned: None
    recall: Callable[[Callable[[], list[Any]]], list[Any]] = lambda step: step()


class Sample(NamedTuple):
    """Posterior draws, shaped (chains, draws, ...), and how they were come by.

    Attributes:
        efficiency: That of the importance weights, or None where gradients were exact.
    """

    setting: Setting
    trace: Trace
    convergence: Convergence
    efficiency: float | None
    error: float


def sample(
    problem: Problem, ensemble: Ensemble, draws: int | None, seed: int, hooks: Hooks
) -> Sample:
    """Sample, on finer meshes until the draws themselves pass the test of the mesh."""
    rng = np.random.default_rng(seed)
    hooks.report("finding the mode", 0, 0)
    setting = calibrate(problem, rng, Resolution())
    while True:
        result = _Run(setting, ensemble, draws, hooks, rng).sample()
        if result.error < TOLERANCE or (finer := setting.finer()) is None:
            return result
        hooks.report("refining the mesh", 0, 0)
        setting = calibrate(problem, rng, finer, setting.levels)


@dataclass(eq=False)
class _Run:
    """The chains of one setting. They follow the quadratic stand-in unless its weights are poor."""

    setting: Setting
    ensemble: Ensemble
    draws: int | None
    hooks: Hooks
    rng: np.random.Generator
    exact: bool = False
    acceptance: float = 0.8
    transport: Transport = field(init=False)
    state: State = field(init=False)

    def __post_init__(self) -> None:
        laplace, prior = self.setting.laplace, self.setting.prior
        self.quadratic = surrogate.bounded(laplace.quadratic, laplace.precision)
        self.transport = Transport(
            prior,
            self.quadratic.information,
            self.quadratic.linear,
            prior.unit_precision,
            laplace.hyper,
            0.5 * np.eye(HYPERPARAMETERS),
        )
        self.state = self.ensemble.start(len(prior.wide), self.rng)

    def sample(self) -> Sample:
        self._refit(self._warm_up())
        self._warm_up()
        result = self._draw()
        if result is None:
            self.exact = True
            self._refit(self._warm_up())
            self._warm_up()
        # Divergences are met with shorter steps.
        for acceptance in (0.95, 0.99):
            result = result or self._draw()
            if result is not None and not result.trace.divergent.any():
                break
            self.exact, self.acceptance = self.exact or result is None, acceptance
            self.state = self.state._replace(step_size=self.state.step_size / 2)
            self._warm_up()
            result = None
        if result is None:
            self.exact = True
            result = self._draw()
        assert result is not None
        return result

    def _warm_up(self) -> Trace:
        """Tune the step size, and fit the transport to the hyperparameters and coefficients."""
        self.hooks.report("warming up", 0, 0)
        trace, _ = self._advance(_WARM_UP, rate=0.15)
        trace = Trace(*(x[:, :, _WARM_UP // 5 :].reshape(-1, *x.shape[3:]) for x in trace))
        old, prior = self.transport.hyper_root, self.setting.prior
        unit = trace.coefficients / prior.bounds(trace.hyper)
        # A coefficient far out on its prior's shoulder feels little of that prior.
        precision, local = prior.unit_precision, slice(prior.local)
        precision[local] = np.minimum(precision[local], 6 / np.mean(unit[:, local] ** 2, axis=0))
        self.transport = self.transport._replace(
            hyper_mean=trace.hyper.mean(axis=0),
            hyper_root=np.linalg.cholesky(np.cov(trace.hyper.T) + 0.1 * old @ old.T),
            unit_precision=precision,
        )
        step = np.exp(np.log(self.state.step_size).mean())
        self.state = self.state._replace(step_size=np.full_like(self.state.step_size, step))
        return trace

    def _refit(self, trace: Trace) -> None:
        """Fit the stand-in to where the chains have been."""
        variance = np.mean(self.setting.prior.bounds(trace.hyper) ** 2, axis=0)
        precision = self.transport.unit_precision / variance
        center = trace.coefficients.mean(axis=0)
        fitted = surrogate.averaged(
            self.setting.likelihood, self.quadratic, center, precision, self.rng
        )
        self.quadratic = surrogate.bounded(fitted, precision)
        self.transport = self.transport._replace(
            information=self.quadratic.information, linear=self.quadratic.linear
        )

    def _draw(self) -> Sample | None:
        """Draw until the goal is met. None says that the stand-in's weights are too uneven."""
        lanes, chains = self.ensemble.lanes, self.ensemble.chains
        cheap = not self.exact and self.setting.discretisation.cost < _CHEAP
        planned = self.draws or -(-(4000 if cheap else 1200) // chains)
        blocks: list[tuple[Trace, np.ndarray]] = []
        done = 0
        while True:
            while done < planned:
                # The first block is short, so that little is lost on a poor stand-in.
                size = min(planned - done, _BLOCK if blocks else 2 * STRETCH)
                blocks.append(self._advance(-(-size // lanes), rate=0.0))
                done += blocks[-1][1][0].size
                self.hooks.report("sampling", done * chains, max(planned, done) * chains)
                log_weights = _in_rows([weights for _, weights in blocks], self.draws)
                efficiency = surrogate.efficiency(log_weights)
                if efficiency < _LEAST_EFFICIENCY and not self.exact:
                    return None
            fields = zip(*(trace for trace, _ in blocks), strict=True)
            trace = Trace(*(_in_rows(list(same), self.draws) for same in fields))
            if not self.exact:
                kept = np.arange(chains)[:, None], surrogate.resample(log_weights, self.rng)
                trace = trace._replace(
                    hyper=trace.hyper[kept], coefficients=trace.coefficients[kept]
                )
            state = convergence(self._watched(trace.coefficients))
            retry = trace.divergent.any() and self.acceptance < 0.99
            if self.draws or retry or state.meets(*_GOAL) or done * chains >= MOST_DRAWS:
                break
            planned = min(int(1.5 * done), -(-MOST_DRAWS // chains))
        if not (self.exact or self.draws or retry or state.meets(*_GOAL)):
            return None
        flat = trace.coefficients.reshape(-1, trace.coefficients.shape[-1])
        error = self.setting.error(flat[np.linspace(0, len(flat) - 1, 32).astype(int)])
        return Sample(self.setting, trace, state, None if self.exact else efficiency, error)

    def _advance(self, draws: int, rate: float) -> tuple[Trace, np.ndarray]:
        """More draws, with their log weights. Those of a warm-up are left at zero."""
        seed = self.rng.integers(2**62, size=2)
        likelihood = self.setting.likelihood

        def step() -> list[np.ndarray]:
            target: Any = likelihood if self.exact else self.quadratic
            tuning = Tuning(rate, self.acceptance)
            state, trace = self.ensemble.run(
                self.state, draws, tuning, self.transport, target, seed
            )
            log_weights = np.zeros(trace.acceptance.shape)
            if not self.exact and not rate:
                rows = trace.coefficients.reshape(log_weights.size, -1)
                log_weights.flat = likelihood.values(rows) - self.quadratic(rows)
            return [*state, *trace, log_weights]

        arrays = self.hooks.recall(step)
        self.state = State(*arrays[: len(self.state)])
        return Trace(*arrays[len(self.state) : -1]), arrays[-1]

    def _watched(self, coefficients: np.ndarray) -> np.ndarray:
        """log σ², b and log μ across the data, and any noise: (quantities, chains, draws)."""
        expansion = self.setting.expansion
        low, high = np.quantile(self.setting.problem.sample.end, [0.02, 0.98])
        t = expansion.warp.inverse(np.linspace(expansion.warp(low), expansion.warp(high), 16))
        flat = coefficients.reshape(-1, coefficients.shape[-1])
        sigma2, density = multipliers(flat, expansion.layout).transpose(1, 2, 0)
        features = expansion.features(t)
        log_sigma2, log_mu = features @ sigma2, features @ density
        drift = np.exp(log_sigma2) * (expansion.feature_slopes(t) @ (sigma2 + density))
        rows = [log_sigma2, drift, (log_mu - log_mu.mean(axis=0))[::2], flat.T[expansion.size :]]
        return np.vstack(rows).reshape(-1, *coefficients.shape[:2])


def _in_rows(blocks: list[np.ndarray], draws: int | None) -> np.ndarray:
    """Blocks (chains, lanes, draws, ...) as (chains, draws, ...), with lanes end to end."""
    joined = np.concatenate(blocks, axis=2)
    if draws is not None:
        # Surplus draws are cut from the start of every lane, where they are least settled.
        joined = joined[:, :, -draws // joined.shape[1] :]
    return joined.reshape(len(joined), -1, *joined.shape[3:])[:, :draws]
