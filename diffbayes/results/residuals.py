"""Probability-integral residuals under the posterior mean, as normal scores."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import ndtri

from diffbayes.curves.landscape import Landscape
from diffbayes.curves.propagator import Propagator
from diffbayes.data.transitions import Pairs
from diffbayes.likelihood.assembly import Window
from diffbayes.likelihood.layout import Stretch
from diffbayes.likelihood.pointwise import batches, filtered_predictions
from diffbayes.likelihood.terms import Terms
from diffbayes.results.posterior import Posterior
from diffbayes.runtime import numerics
from diffbayes.sampling.problem import Measurement
from diffbayes.sampling.target import curve_function

# The mesh gives no smaller tail probability reliably.
_LEAST_TAIL = 1e-7


class Residuals(NamedTuple):
    """One entry a transition, in order. If the model holds, `z` is independent standard normal.

    Attributes:
        start: Where the transition began, in the unit coordinate.
        follows: Whether it continues the one before.
        progress: How far through its window's data it is, from 0 to 1.
        repeats: Whether it repeats the value before, beyond what rounding explains.
    """

    z: np.ndarray
    start: np.ndarray
    follows: np.ndarray
    progress: np.ndarray
    repeats: np.ndarray


def residuals(posterior: Posterior, multiple: int = 1) -> Residuals:
    """Of steps that are `multiple` times the model's."""
    observations = posterior.observations.thinned(multiple)
    noise = None if posterior.noise is None else float(posterior.noise.mean())
    measurement = Measurement(observations, noise)
    parts = []
    with numerics():
        filtered = iter(_filtered(posterior, measurement) if noise else [])
        for window in measurement.windows:
            pairs = Pairs.join(window.data.chunks())
            below = next(filtered) if noise else _observed(posterior, window, pairs)
            parts.append(
                Residuals(
                    ndtri(np.clip(below, _LEAST_TAIL, 1 - _LEAST_TAIL)),
                    pairs.start,
                    np.r_[False, pairs.start[1:] == pairs.end[:-1]],
                    (np.arange(pairs.size) + 0.5) / pairs.size,
                    (pairs.start == pairs.end) & (window.rounding is None) & (not noise),
                )
            )
    return Residuals(*map(np.concatenate, zip(*parts, strict=True)))


def _observed(posterior: Posterior, window: Window, pairs: Pairs) -> np.ndarray:
    frame, data = posterior.observations.frame, window.data
    stretch = Stretch.around(data.span, frame.periodic, window.step, window.step, margin=3.0)
    ends = None if stretch.periodic else (stretch.low, stretch.high)
    landscape = Landscape(posterior._typical, data.bias, ends)
    start, end, steps = stretch.place(pairs.start), pairs.end, pairs.steps * frame.step
    landscape = landscape.below(landscape.height(start) + 20)
    if window.rounding is not None:
        # Jitter makes the residual continuous. With the rounding it adds a variance of r² / 4.
        table = np.linspace(stretch.low, stretch.high, 513)
        spacing = np.interp(start, table, window.rounding(table))
        end = end + spacing * np.random.default_rng(0).uniform(-0.5, 0.5, len(end))
        sigma2 = np.exp(np.interp(start, table, landscape.log_sigma2(table)[0]))
        steps = steps + spacing**2 / (4 * sigma2)
        if not frame.periodic:
            end = 1 - np.abs(1 - np.abs(end))
    below, bands = np.empty(pairs.size), (np.log(steps / steps.min()) / np.log(4)).astype(int)
    for band in np.unique(bands):
        own = bands == band
        shortest, longest = steps[own].min(), steps[own].max()
        differing = steps[own] if longest > 1.0001 * shortest else None
        propagator = Propagator(landscape, shortest, refine=False, longest=longest)
        below[own] = propagator.distribution(start[own], end[own], differing)
    return below


def _filtered(posterior: Posterior, measurement: Measurement) -> list[np.ndarray]:
    draws = posterior.draws
    mean = draws.parameters["coefficients"].values.mean(axis=(0, 1))
    fixed = draws.expansion.layout, np.exp(draws.log_share), measurement.noise_terms[0]
    return [
        np.asarray(_below(batch.terms, mean, *fixed))[batch.order]
        for batch in batches(measurement.experiment(draws.expansion), draws.resolution)
    ]


@jax.jit
def _below(
    terms: Terms, coefficients: Array, layout: np.ndarray, share: Array, variance: Array
) -> Array:
    return filtered_predictions(terms, curve_function(coefficients, layout), share, variance)[1]
