"""From a problem to posterior draws: calibrate, warm up, sample, and check."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from diffbayes.arrays import evenly
from diffbayes.priors.expansion import multipliers
from diffbayes.sampling.calibration import TOLERANCE, Setting, calibrate
from diffbayes.sampling.chains import STRETCH, Trace
from diffbayes.sampling.convergence import Convergence, convergence
from diffbayes.sampling.dispersion import measure_dispersion
from diffbayes.sampling.ensemble import Ensemble
from diffbayes.sampling.problem import Problem
from diffbayes.sampling.walkers import Hooks, Walkers
from diffbayes.sampling.weights import efficiency, resample

MOST_DRAWS = 16_000
# Stricter than a fit's diagnostics, since users look at more points than are watched here.
_GOAL = Convergence(rhat=1.008, ess=550)
# Thinning is odd, since successive draws are anticorrelated and every second one is not.
_MOST_THINNING = 7
# With no good stand-in, sampling stops at this cost, counted in draws with one: a few minutes.
_MOST_COST = 1e6


class Sample(NamedTuple):
    """Posterior draws, shaped (chains, draws, ...), and how they were come by.

    Attributes:
        efficiency: That of the importance weights, or None where gradients were exact.
        error: The mesh's, once it has been tested on these draws.
    """

    setting: Setting
    trace: Trace
    convergence: Convergence
    efficiency: float | None
    error: float = np.nan

    def to_test(self) -> np.ndarray:
        coefficients = self.trace.coefficients
        return evenly(coefficients.reshape(-1, coefficients.shape[-1]), 32)


class _Uneven(NamedTuple):
    """Draws of the stand-in whose weights are too uneven to be used."""

    rows: np.ndarray
    log_weights: np.ndarray

    def to_test(self) -> np.ndarray:
        return np.vstack([self.rows[np.argsort(-self.log_weights)[:8]], evenly(self.rows, 24)])


@np.errstate(over="ignore", invalid="ignore")  # a wild trial draw is dropped, and is no news
def sample(
    problem: Problem, ensemble: Ensemble, draws: int | None, seed: int, hooks: Hooks
) -> Sample:
    """Sample, on finer meshes until the draws themselves pass the test of the mesh."""
    rng = np.random.default_rng(seed)
    hooks.report("finding the mode", 0, 0)
    setting = calibrate(problem, rng)
    if problem.dispersion is None and (dispersion := measure_dispersion(setting)) > 1:
        problem, own = replace(problem, dispersion=dispersion), setting.discretisation.resolution
        # The mesh's error is divided too, so a coarser one may do.
        fineness = max(own.fineness / dispersion**0.2, 1.0)
        setting = calibrate(problem, rng, replace(own, fineness=fineness))
    walkers = Walkers(setting, ensemble, hooks, rng)
    while True:
        walkers.settle()
        for result in _rounds(walkers, draws):
            # Heavy weights may be the mesh's doing, and then no stand-in should learn them.
            error = setting.error(tested := result.to_test())
            allowed = TOLERANCE if isinstance(result, Sample) else 3 * TOLERANCE
            if (finer := None if error < allowed else setting.finer(error, tested)) is not None:
                break
        if finer is not None:
            hooks.report("refining the mesh", 0, 0)
            setting = calibrate(problem, rng, finer, setting.levels)
            walkers = Walkers(setting, ensemble, hooks, rng)
        elif isinstance(result, Sample):
            return result._replace(error=error)
        else:
            walkers.mend(*result)


def _rounds(walkers: Walkers, draws: int | None) -> Iterator[Sample | _Uneven]:
    """Ever larger samples, until the goal is met or the weights prove uneven."""
    setting, chains = walkers.setting, walkers.ensemble.chains
    # Where exact values are dear, they are spent on draws that are far apart. Where they are
    # cheap, draws beyond the goal are worth having.
    dearness = setting.dearness
    thinning = 1 if walkers.exact else int(np.clip(2 * (dearness // 6) + 1, 1, _MOST_THINNING))
    planned = draws or -(-(4000 if dearness < 4 and not walkers.exact else 1200) // chains)
    blocks: list[tuple[Trace, np.ndarray]] = []
    done = 0
    while True:
        trace = _advance(walkers, done, planned, thinning)
        if trace.divergent.any() and walkers.shorten_steps():
            blocks, done = [], 0
            continue
        if isinstance(weighed := _weigh(walkers, trace, done, planned), _Uneven):
            yield weighed
            return
        blocks.append(weighed)
        done += trace.divergent[0].size
        log_weights = _in_rows([weights for _, weights in blocks], draws)
        fields = zip(*(trace for trace, _ in blocks), strict=True)
        trace = Trace(*(_in_rows(list(same), draws) for same in fields))
        if not walkers.exact:
            kept = np.arange(chains)[:, None], resample(log_weights, walkers.rng)
            trace = trace._replace(hyper=trace.hyper[kept], coefficients=trace.coefficients[kept])
        state = convergence(_watched(setting, trace.coefficients))
        yield Sample(setting, trace, state, None if walkers.exact else efficiency(log_weights))
        evaluations = trace.gradients.sum() if walkers.exact else done * chains
        spent = walkers.is_last_resort and evaluations * dearness > _MOST_COST
        if draws or spent or state.meets(*_GOAL) or done * chains >= MOST_DRAWS:
            return
        planned = min(int(1.5 * done), -(-MOST_DRAWS // chains))
        if not walkers.exact and state.ess < 0.25 * efficiency(log_weights) * done * chains:
            thinning = min(2 * thinning + 1, _MOST_THINNING)


def _advance(walkers: Walkers, done: int, planned: int, thinning: int) -> Trace:
    """The draws that bring each chain from `done` to `planned`, shaped (chains, lanes, draws)."""
    chains, lanes, _ = walkers.ensemble
    wanted = -(-(planned - done) // lanes) * thinning
    size = STRETCH if walkers.exact else 40 * STRETCH
    parts = []
    for first in range(0, wanted, size):
        if walkers.exact:
            walkers.hooks.report("sampling", (done + first * lanes) * chains, planned * chains)
        parts.append(walkers.advance(min(size, wanted - first)))
    trace = Trace(*(np.concatenate(same, axis=2) for same in zip(*parts, strict=True)))
    # A kept draw answers for the divergences and the gradients of those that it skips.
    groups = Trace(
        *(x[:, :, -wanted:].reshape(chains, lanes, -1, thinning, *x.shape[3:]) for x in trace)
    )
    last = Trace(*(np.ascontiguousarray(x[:, :, :, -1]) for x in groups))
    return last._replace(
        divergent=groups.divergent.any(axis=3), gradients=groups.gradients.sum(axis=3)
    )


def _weigh(
    walkers: Walkers, trace: Trace, done: int, planned: int
) -> tuple[Trace, np.ndarray] | _Uneven:
    """The trace, with any levels redrawn, and its log weights; unless they prove uneven."""
    log_weights, chains = np.zeros(trace.divergent.size), walkers.ensemble.chains
    rows = trace.coefficients.reshape(len(log_weights), -1).copy()
    size = 2 ** int(np.clip(np.log2(4000 / walkers.setting.dearness), 5, 12))
    size *= walkers.ensemble.lanes
    for first in range(0, 0 if walkers.exact else len(rows), size):
        walkers.hooks.report("sampling", done * chains + first, planned * chains)
        block = slice(first, first + size)
        rows[block], log_weights[block] = walkers.weigh(rows[block])
        known = log_weights[: first + size]
        # The draws to come, and those of earlier blocks, are taken to be typical.
        rest = np.full(max(planned * chains - len(known), 0), np.median(known))
        if efficiency(np.r_[known, rest]) < walkers.least_efficiency:
            return _Uneven(rows[: len(known)], known)
    redrawn = trace._replace(coefficients=rows.reshape(trace.coefficients.shape))
    return redrawn, log_weights.reshape(trace.divergent.shape)


def _watched(setting: Setting, coefficients: np.ndarray) -> np.ndarray:
    """log σ², b and log μ across the data, and any noise: (quantities, chains, draws)."""
    expansion = setting.expansion
    low, high = np.quantile(setting.problem.sample.end, [0.02, 0.98])
    t = expansion.warp.inverse(np.linspace(expansion.warp(low), expansion.warp(high), 49))
    flat = coefficients.reshape(-1, coefficients.shape[-1])
    sigma2, density = multipliers(flat, expansion.layout).transpose(1, 2, 0)
    features = expansion.features(t)
    log_sigma2, log_mu = features @ sigma2, features @ density
    drift = np.exp(log_sigma2) * (expansion.feature_slopes(t) @ (sigma2 + density))
    rows = [log_sigma2[::2], drift, (log_mu - log_mu.mean(axis=0))[::6], flat.T[expansion.size :]]
    return np.vstack(rows).reshape(-1, *coefficients.shape[:2])


def _in_rows(blocks: list[np.ndarray], draws: int | None) -> np.ndarray:
    """Blocks (chains, lanes, draws, ...) as (chains, draws, ...), with lanes end to end."""
    joined = np.concatenate(blocks, axis=2)
    return joined.reshape(len(joined), -1, *joined.shape[3:])[:, :draws]
