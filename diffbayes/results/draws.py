"""What a fit keeps of its sampling."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from diffbayes import __version__
from diffbayes.likelihood.layout import Resolution
from diffbayes.priors.expansion import Expansion
from diffbayes.sampling.driver import Sample

_DRAW = ("chain", "draw")


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws, and what is needed to turn them into curves and likelihoods again.

    Attributes:
        parameters: `coefficients`, each curve's `bound` and `smoothness`, and any `noise` sd.
        statistics: The sampler's, under ArviZ's names.
        log_share: The log probability of a move that the diffusion does not explain.
        version: That of the diffbayes which drew them.
    """

    parameters: xr.Dataset
    statistics: xr.Dataset
    expansion: Expansion
    resolution: Resolution
    log_share: float
    version: str = __version__


def collect_draws(sample: Sample) -> Draws:
    setting, trace = sample.setting, sample.trace
    chains, draws = trace.divergent.shape
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    log_bound, smoothness = setting.prior.hyperparameters(trace.hyper)
    coefficients = trace.coefficients[..., : setting.expansion.size]
    parameters = xr.Dataset(
        {
            "coefficients": ((*_DRAW, "coefficient"), coefficients),
            "bound": ((*_DRAW, "curve"), np.exp(log_bound)),
            "smoothness": ((*_DRAW, "curve"), smoothness),
        },
        coords | {"curve": ["sigma2", "density"]},
    )
    problem = setting.problem
    if problem.noise:
        variance = problem.noise_terms[0] + problem.noise_terms[1] * trace.coefficients[..., -1]
        parameters["noise"] = _DRAW, np.sqrt(variance) * problem.observations.frame.width
    statistics = {
        "diverging": (_DRAW, trace.divergent),
        "acceptance_rate": (_DRAW, trace.acceptance),
        "n_steps": (_DRAW, trace.gradients),
    }
    return Draws(
        parameters,
        xr.Dataset(statistics, coords),
        setting.expansion,
        setting.discretisation.resolution,
        float(setting.likelihood.log_share),
    )
