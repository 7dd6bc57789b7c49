"""`fit`: from a series to the posterior."""

import os
import warnings
from dataclasses import replace
from typing import Any

from diffbayes.api.checkpoints import Journal, fingerprint
from diffbayes.api.fit_result import Fit
from diffbayes.api.intake import observe
from diffbayes.api.options import OPTION_NAMES, Options, refuse_unknown
from diffbayes.results.diagnostics import diagnose
from diffbayes.results.draws import collect_draws
from diffbayes.runtime import numerics, on_accelerator
from diffbayes.sampling.driver import sample
from diffbayes.sampling.ensemble import Ensemble
from diffbayes.sampling.problem import Problem
from diffbayes.sampling.walkers import Hooks

with warnings.catch_warnings(action="ignore"):  # it asks notebooks for widgets, but needs none
    from tqdm.auto import tqdm

_ACCELERATOR_LANES = 64


def fit(
    data: Any,
    dt: float | None = Options.dt,
    *,
    times: Any = None,
    domain: tuple[float, float] | None = Options.domain,
    periodic: bool = Options.periodic,
    lag: int = Options.lag,
    bias: Any = None,
    noise: float | str | None = Options.noise,
    prior: Any = Options.prior,
    sampler: str = Options.sampler,
    chains: int = Options.chains,
    draws: int | None = Options.draws,
    seed: int = Options.seed,
    progress: bool = True,
    dispersion: float | None = Options.dispersion,
    start: str = Options.start,
    time_unit: str | None = Options.time_unit,
    lanes: int | None = Options.lanes,
    checkpoint: str | os.PathLike[str] | None = None,
    **unknown: Any,
) -> Fit:
    """The posterior of b and σ² in dX = b(X) dt + σ(X) dW.

    Args:
        data: A 1-D array, a pandas Series, what `read` returns, or a list of these. NaN marks a
            missing value.
        dt: The sampling step. It overrides the times of a file or an index.
        times: One time or date for each value; a list of arrays for a list of series.
        domain: Reflecting walls (low, high). By default they are chosen from the data.
        periodic: The domain is a circle, and values outside it are wrapped.
        lag: Model steps of this many rows. Every offset is used, each with the weight 1 / lag.
        bias: One static potential in kT for each series: a `Harmonic`, or a function of x.
        noise: The sd of Gaussian measurement error, or "infer".
        prior: A `WaveletPrior`, or `WaveletPrior.paper(...)`.
        sampler: "nuts" or "hmc".
        chains: The number of chains. They share all cores.
        draws: Draws a chain. By default, until ESS ≥ 400 and R-hat ≤ 1.01, up to a cap.
        seed: One seed gives one result.
        progress: Show a progress bar in terminals and notebooks.
        dispersion: Divides the evidence on σ², for steps that scatter more than a diffusion's. By
            default it is measured, which gives 1 for a diffusion. 1 is the plain likelihood.
        start: "stationary" takes each first value as a draw from μ, and "conditional" conditions
            on it. "auto" is the first for one series and the second for several.
        time_unit: The unit of time, for labels. Dates are converted to it ("day" by default).
        lanes: Short chains that run in lockstep within each chain: 1 on a CPU, 64 on a GPU.
        checkpoint: A folder for progress. The same call resumes from it after an interruption.

    Raises:
        InputError: The data or an option is bad. The message names the cause and the remedy.
    """
    arguments = locals()
    refuse_unknown(unknown, [*OPTION_NAMES, "times", "bias", "progress", "checkpoint"])
    options = Options(**{name: arguments[name] for name in OPTION_NAMES})
    observations = observe(data, times, bias, options)
    lanes = options.lanes or (_ACCELERATOR_LANES if on_accelerator() else 1)
    settings = replace(options, lanes=lanes).settings()

    with tqdm(unit=" draws", leave=False, disable=None if progress else True) as bar, numerics():

        def report(stage: str, done: int, planned: int) -> None:
            bar.total, bar.n = planned or None, done
            bar.set_description(stage)

        hooks, journal = Hooks(report), None
        if checkpoint is not None:
            journal = Journal(checkpoint, fingerprint(observations, settings))
            hooks = Hooks(report, journal.recall)
        problem = Problem(observations, options.noise, options.prior, options.dispersion)
        ensemble = Ensemble(options.chains, lanes, options.sampler)
        result = sample(problem, ensemble, options.draws, options.seed, hooks)
        fitted = Fit(collect_draws(result), observations.record(), diagnose(result), settings)
    if journal is not None:
        journal.clear()
    return fitted
