"""From what a user passes to checked observations, before anything is compiled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from diffbayes.api.options import Options
from diffbayes.data.frame import Frame, choose_domain, extremes, typical_step
from diffbayes.data.observations import Bias, Observations
from diffbayes.data.series import Series
from diffbayes.data.timing import as_series
from diffbayes.data.transitions import thin
from diffbayes.errors import InputError
from diffbayes.priors.wavelet import WaveletPrior

LEAST_TRANSITIONS = 10
MOST_VALUES = 2 * 10**9
# With noise or uneven times, every gradient visits every transition.
MOST_UNCOMPRESSED = 10**6
MOST_WINDOWS = 500
# From the data, counted in their ranges.
_FARTHEST_WALL = 3.0


def observe(data: Any, times: Any, bias: Any, options: Options) -> Observations:
    """Check the data against the options, and choose the domain."""
    if isinstance(data, np.ndarray):
        _refuse_past(data.size, MOST_VALUES, "values", "Thin the series")
    series = as_series(data, options.dt, times, options.time_unit)
    biases = checked_biases(bias, len(series))
    lowest, highest = extremes(series)
    longest = max(map(len, series))
    if not np.isfinite(lowest).all() or longest <= options.lag:
        raise _too_short(options.lag)
    if highest[-1] - lowest[0] <= 1e-14 * max(abs(lowest[0]), abs(highest[-1])):
        raise InputError(
            f"Every value is {lowest[0]:g}. A constant series has no diffusion to fit."
        )
    domain, periodic = _circle(series, options)
    if domain is not None and options.noise and not periodic:
        _check_noisy_domain(lowest[0], highest[-1], domain)
    else:
        domain = choose_domain(lowest, highest, domain, periodic)
    if not periodic and isinstance(options.prior, WaveletPrior) and options.prior.warp:
        domain, notes = _within_reach(domain, lowest[0], highest[-1])
        series[0] = replace(series[0], notes=(*series[0].notes, *notes))
    step = typical_step([thin(one, options.lag, 0) for one in series])
    stationary = len(series) == 1 if options.start == "auto" else options.start == "stationary"
    frame = Frame(*domain, periodic, step)
    observations = Observations(tuple(series), biases, frame, options.lag, stationary)
    _check_size(observations, options)
    return observations


def checked_biases(bias: Any, count: int) -> tuple[Bias | None, ...]:
    """One potential or None for each series. A single potential serves them all."""
    biases = tuple(bias) if isinstance(bias, Sequence | np.ndarray) else (bias,) * count
    if not all(one is None or callable(one) for one in biases):
        raise InputError(
            f"bias is {bias!r}; give a Harmonic(center, k) or a function of x for each series."
        )
    if len(biases) != count:
        raise InputError(f"There are {count} series but {len(biases)} biases. Give one for each.")
    return biases


def _circle(series: list[Series], options: Options) -> tuple[tuple[float, float] | None, bool]:
    """The domain, and whether it is a circle. A file may state its period."""
    periods = {one.period for one in series if one.period is not None}
    if options.domain is None and len(periods) > 1:
        raise InputError(f"The series state different periods, {sorted(periods)}. Give the domain.")
    if options.domain is None and periods:
        return periods.pop(), True
    if options.domain is None and options.periodic:
        raise InputError("A periodic fit needs the ends of the circle, as domain=(-180, 180).")
    stated = any(np.allclose(period, options.domain or (), rtol=1e-3) for period in periods)
    return options.domain, options.periodic or stated


def _within_reach(
    domain: tuple[float, float], low: float, high: float
) -> tuple[tuple[float, float], list[str]]:
    """A distant wall is never felt, and out there the prior's polynomials would run wild."""
    reach = _FARTHEST_WALL * (high - low)
    near = float(max(domain[0], low - reach)), float(min(domain[1], high + reach))
    if near == domain:
        return domain, []
    return near, [
        f"The domain is far wider than the data, and was narrowed to ({near[0]:g}, {near[1]:g})."
    ]


def _check_noisy_domain(low: float, high: float, domain: tuple[float, float]) -> None:
    """Noise carries observations past a wall, though not by more than the domain's width."""
    width = domain[1] - domain[0]
    if low < domain[0] - width or high > domain[1] + width:
        raise InputError(
            f"The values run from {low:g} to {high:g}, far outside the domain "
            f"({domain[0]:g}, {domain[1]:g}). Widen the domain, or leave it out."
        )


def _check_size(observations: Observations, options: Options) -> None:
    rows = sum(map(len, observations.series))
    if options.noise:
        _refuse_past(
            rows, MOST_UNCOMPRESSED, "values with noise", "Fit a part, or keep every few rows"
        )
    if observations.count < LEAST_TRANSITIONS * options.lag:
        raise _too_short(options.lag)
    windows = observations.windows
    _refuse_past(len(windows), MOST_WINDOWS, "different biases", "Fit fewer windows")
    uneven = sum(window.uneven_count for window in windows)
    _refuse_past(uneven, MOST_UNCOMPRESSED, "uneven steps", "Round the times, or fit a part")
    for window in windows:
        if window.bias is not None:
            window.bias(np.linspace(0, 1, 65))  # raises when it is no potential
    if not any(np.any(w.displacement(w.sample)) for w in windows):
        raise InputError("No series ever moves. A constant series has no diffusion to fit.")
    if (distinct := len(np.unique(np.concatenate([w.sample.end for w in windows])))) < 5:
        raise InputError(
            f"The data take only {distinct} distinct values, which suits a Markov chain and not a "
            "diffusion. Record them with more digits."
        )
    spread = np.ptp(observations.frame.from_unit(np.array([w.span for w in windows])))
    if isinstance(options.noise, float) and options.noise > spread:
        raise InputError(
            f"noise is {options.noise:g}, more than the range of the values ({spread:g}). "
            'Give its sd in the unit of x, or "infer".'
        )


def _refuse_past(count: int, most: int, what: str, remedy: str) -> None:
    if count > most:
        raise InputError(f"There are {count:,} {what}, past the limit of {most:,}. {remedy}.")


def _too_short(lag: int) -> InputError:
    at_lag = f" at lag {lag}" if lag > 1 else ""
    return InputError(
        f"The data are too short: a fit needs at least {LEAST_TRANSITIONS} transitions between "
        f"observed values{at_lag}. Give a longer series{', or a smaller lag' if lag > 1 else ''}."
    )
