"""Was the computation right, and did the data settle what was asked?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diffbayes.priors.expansion import multipliers
from diffbayes.sampling.calibration import TOLERANCE, Setting
from diffbayes.sampling.driver import Sample

MOST_RHAT = 1.01
LEAST_ESS = 400
_MOST_UNEXPLAINED = 0.05
# Beyond this share of ties, the correction for rounding is off by more than a tenth of σ².
_MOST_TIES = 0.7
_MOST_WINDING = 3.3


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """The verdict on the computation. `Fit.check` gives the one on the model.

    Attributes:
        rhat, ess: The worst rank-normalised R-hat and bulk ESS of b, σ² and μ across the data.
        divergences: Draws whose trajectory diverged.
        discretisation_error: The sd over draws of the log-likelihood's error, by a finer mesh.
        elements: The size of the mesh; 0 when the steps are so short that none is needed.
        transitions: How many were fitted.
        unexplained: How many of them the model could not explain, such as jumps.
        weight_efficiency: That of the weights which made the draws exact; None without weights.
        sigma2_identified: False when the data give σ² only a lower bound.
        problems: Sentences on why the fit cannot be trusted as it stands.
        notes: Sentences on what was done or noticed.
        dispersion: What the evidence on σ² was divided by; 1 for the plain likelihood.
    """

    rhat: float
    ess: float
    divergences: int
    discretisation_error: float
    elements: int
    transitions: int
    unexplained: int
    weight_efficiency: float | None
    sigma2_identified: bool
    problems: list[str]
    notes: list[str]
    dispersion: float = 1.0

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        headline = (
            f"Diagnostics {'pass' if self.ok else 'FAIL'}: R-hat {self.rhat:.3f}, "
            f"ESS {self.ess:.0f}, {self.divergences} divergences, "
            f"discretisation error {self.discretisation_error:.2g}."
        )
        return "\n  - ".join([headline, *self.problems, *self.notes])


def diagnose(sample: Sample) -> Diagnostics:
    setting, trace = sample.setting, sample.trace
    problem = setting.problem
    observations = problem.observations
    mean = trace.coefficients.mean(axis=(0, 1))
    unexplained = round(setting.likelihood.unexplained(mean) * observations.lag)
    problems = [*_unidentified(sample), *_sampling(sample), *_misfit(setting, mean, unexplained)]
    notes = list(dict.fromkeys(note for one in observations.series for note in one.notes))
    if unexplained:
        notes.append(
            f"The model could not explain {unexplained:,} of {observations.count:,} transitions. "
            "They are treated as jumps, and do not shape the curves."
        )
    if (dispersion := problem.dispersion or 1.0) > 1:
        notes.append(
            f"The evidence on σ² is divided by {dispersion:.1f}, to allow for steps whose sizes "
            "scatter more than a diffusion's. This widens the bands and smooths the curves."
        )
    if any(window.rounding is not None for window in problem.windows):
        notes.append("The values are rounded. σ² is corrected for the variance that this adds.")
    if setting.identified:
        notes += _weak_upper_bound(sample)
    return Diagnostics(
        *sample.convergence,
        divergences=int(trace.divergent.sum()),
        discretisation_error=sample.error,
        elements=int(setting.discretisation.elements) * setting.discretisation.uses_mesh,
        transitions=observations.count,
        unexplained=unexplained,
        weight_efficiency=sample.efficiency,
        sigma2_identified=setting.identified,
        problems=problems,
        notes=notes,
        dispersion=dispersion,
    )


def _sampling(sample: Sample) -> Iterator[str]:
    rhat, ess = sample.convergence
    if not rhat <= MOST_RHAT:
        yield f"The chains disagree: R-hat is {rhat:.3f}, above {MOST_RHAT}. Ask for more draws."
    if not ess >= LEAST_ESS:
        yield f"The effective sample size is {ess:.0f}, below {LEAST_ESS}. Ask for more draws."
    if divergences := sample.trace.divergent.sum():
        yield (
            f"{divergences} trajectories diverged, so the draws may miss part of the posterior. "
            "Try another seed, or a prior with fewer levels."
        )
    if not sample.error < TOLERANCE:
        yield (
            f"The finest mesh leaves an error of sd {sample.error:.2g} in the log-likelihood, "
            f"above {TOLERANCE}, so the bands may be wrong. Try a larger lag, or a transformation "
            "such as the logarithm that evens out the steps."
        )


def _unidentified(sample: Sample) -> Iterator[str]:
    setting, trace = sample.setting, sample.trace
    if not setting.identified:
        yield (
            "σ² has only a lower bound: successive values are almost independent, so any faster "
            "diffusion fits as well. The density and free energy are valid; the drift, rates and "
            "times are not. Sample more often to learn them."
        )
    hard = slice(setting.prior.local, setting.expansion.size)
    laplace = setting.laplace
    bound = setting.prior.bounds(trace.hyper[:, ::10])[..., hard].max(axis=(0, 1))
    if np.any(np.abs(laplace.mean[hard]) - bound > 4 * np.linalg.norm(laplace.root[hard], axis=1)):
        yield (
            "The data press coefficients against the prior's bound, so the curves are held back. "
            "Raise the bound, or leave it to be learned."
        )


def _weak_upper_bound(sample: Sample) -> Iterator[str]:
    """Where a well relaxes within a step, σ² has a long upper tail, which the prior shapes."""
    expansion, problem = sample.setting.expansion, sample.setting.problem
    t = np.quantile(problem.sample.end, np.linspace(0.05, 0.95, 10))
    flat = sample.trace.coefficients.reshape(-1, sample.trace.coefficients.shape[-1])
    log_sigma2 = multipliers(flat, expansion.layout)[:, 0] @ expansion.features(t).T
    low, middle, high = np.quantile(log_sigma2, [0.025, 0.5, 0.975], axis=0)
    lean = high + low - 2 * middle
    if lean.max() > 0.4:
        yield (
            f"Near x = {problem.observations.frame.from_unit(t[lean.argmax()]):.3g} the data bound "
            "σ² only weakly from above, so its median is a better estimate than its mean. More "
            "data, or more frequent data, would settle it."
        )


def _misfit(setting: Setting, mean: np.ndarray, unexplained: int) -> Iterator[str]:
    problem = setting.problem
    if unexplained > max(_MOST_UNEXPLAINED * problem.observations.count, 3):
        yield (
            f"{unexplained / problem.observations.count:.0%} of the transitions are unexplained, "
            "too many to be occasional jumps. If the values are angles, set periodic."
        )
    if problem.coverage * setting.expansion.cells < 2:
        yield (
            "The data lie within two cells of the prior, so the curves cannot follow them. Narrow "
            "the domain; angles that keep to a short arc can be fitted without periodic."
        )
    ties = np.mean(problem.sample.start == problem.sample.end)
    if ties > _MOST_TIES:
        yield (
            f"{ties:.0%} of the values repeat the one before, so σ² reflects their rounding. "
            "Use a larger lag."
        )
    if problem.observations.frame.periodic and abs(z := _winding(setting, mean)) > _MOST_WINDING:
        yield (
            f"The series winds round the circle towards {'larger' if z > 0 else 'smaller'} values "
            f"({abs(z):.1f} sds), but the model has no net flux. A driven system needs another "
            "model; the drift here lacks the driving force."
        )


def _winding(setting: Setting, mean: np.ndarray) -> float:
    """Net progress in the scale function, over its sd. Without a flux it is a martingale."""
    edges = np.linspace(0, 1, 1025)
    middles = (edges[1:] + edges[:-1]) / 2
    expansion = setting.expansion
    log_flux = expansion.features(middles) @ multipliers(mean, expansion.layout).sum(axis=0)
    net = squares = 0.0
    for window in setting.problem.observations.windows:
        if np.ptp(window.span) < 0.5:
            continue
        log_slope = (0.0 if window.bias is None else window.bias(middles)) - log_flux
        scale = np.r_[0, np.cumsum(np.exp(log_slope - log_slope.max()))]
        for pairs in window.chunks():
            start, end = (np.interp(x, edges, scale / scale[-1]) for x in pairs[:2])
            progress = end - start - np.round(pairs.end - pairs.start)
            net, squares = net + progress.sum(), squares + progress @ progress
    return net / np.sqrt(squares * setting.problem.observations.lag or 1.0)
