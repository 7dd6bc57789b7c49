"""How well each draw predicts each transition, of the fitted data or of new data."""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
import xarray as xr
from scipy.special import logsumexp

from diffbayes.arrays import evenly
from diffbayes.data.observations import Observations
from diffbayes.data.profile import Profile
from diffbayes.errors import InputError
from diffbayes.likelihood.assembly import Window
from diffbayes.likelihood.pointwise import batches
from diffbayes.likelihood.terms import Terms
from diffbayes.results.posterior import Posterior
from diffbayes.runtime import numerics, parallel_map
from diffbayes.sampling.problem import Measurement
from diffbayes.sampling.target import transition_logs

MOST_VALUES = 2 * 10**8
_SCORED_DRAWS = 200


def pointwise_log_likelihood(posterior: Posterior) -> xr.DataArray:
    """Shape (chain, draw, transition). With a lag, the transitions are those from the first row."""
    observations = posterior.observations.thinned(1)
    if observations.count * posterior._draws > MOST_VALUES:
        raise InputError(
            f"{observations.count:,} transitions by {posterior._draws:,} draws is past the limit "
            f"of {MOST_VALUES:,} values. Fit with fewer draws, or use log_score on held-out data."
        )
    values = np.hstack([*_log_densities(posterior, observations, np.arange(posterior._draws))])
    return posterior._label(
        values, "log_likelihood", "log p", "1", transition=np.arange(values.shape[1])
    )


def log_scores(posterior: Posterior, observations: Observations) -> xr.DataArray:
    """The log posterior predictive density of each transition of other data."""
    observations, frame = observations.thinned(1), observations.frame
    if not observations.count:
        raise InputError("The held-out data have no transition. Give at least two values.")
    beyond = np.zeros(observations.count, dtype=bool)
    if not frame.periodic and posterior.noise is None:
        ends = np.concatenate([pairs.end for w in observations.windows for pairs in w.chunks()])
        beyond = np.abs(ends - 0.5) > 0.5 + 1e-4
        inside = (
            replace(s, values=np.clip(s.values, *posterior.domain)) for s in observations.series
        )
        observations = replace(observations, series=tuple(inside))
    draws = evenly(np.arange(posterior._draws), _SCORED_DRAWS)
    parts = _log_densities(posterior, observations, draws, held_out=True)
    scores = np.concatenate([logsumexp(part, axis=0) - np.log(len(draws)) for part in parts])
    # The model has no density beyond its walls, so such a move scores as an unexplained one.
    scores[beyond] = posterior.draws.log_share - np.log(frame.width)
    return xr.DataArray(
        scores,
        {"transition": np.arange(len(scores))},
        name="log_score",
        attrs={"beyond_walls": int(beyond.sum())},
    )


def _log_densities(
    posterior: Posterior, observations: Observations, draws: np.ndarray, held_out: bool = False
) -> Iterator[np.ndarray]:
    """Arrays (draws, some transitions), in the user's units."""
    stored, width = posterior.draws, observations.frame.width
    coefficients = stored.parameters["coefficients"].values.reshape(posterior._draws, -1)
    sd = np.zeros(posterior._draws) if posterior.noise is None else posterior.noise.values.ravel()
    experiment = Measurement(observations, float(sd.mean())).experiment(stored.expansion)
    if held_out:
        # A few calm values say nothing of how far the model's steps reach.
        fitted = Measurement(posterior.observations, float(sd.mean())).windows[0]
        t = stored.expansion.warp.inverse((np.arange(64) + 0.5) / 64)
        log_sigma2 = posterior._typical._log_sigma2(observations.frame.from_unit(t))[0]
        log_step = np.clip(log_sigma2 - observations.frame.log_sigma2_unit, -40, 0) / 2
        step = Profile(t, log_step, posterior.periodic)
        windows = [Window(data, step, fitted.rounding) for data in observations.windows]
        experiment = replace(experiment, windows=windows)
    fixed = stored.expansion.layout, np.exp(stored.log_share)
    for batch in batches(experiment, stored.resolution):
        with numerics():
            terms = jax.device_put(batch.terms)

            def one(draw: int, terms: Terms = terms, order: np.ndarray = batch.order) -> np.ndarray:
                logs = transition_logs(terms, coefficients[draw], *fixed, (sd[draw] / width) ** 2)
                return np.asarray(logs)[order] - np.log(width)

            values = np.array(parallel_map(one, draws))
        yield values
