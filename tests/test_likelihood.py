"""The likelihood that fits use, in each of its variations, against closed forms."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.stats import norm

import diffbayes as db
from diffbayes.api.intake import observe
from diffbayes.api.options import Options
from diffbayes.likelihood.assembly import Discretisation
from diffbayes.likelihood.layout import Resolution
from diffbayes.runtime import numerics
from diffbayes.sampling.problem import Problem

DOMAIN = (-7.0, 7.0)
FINE = Resolution(fineness=2.25)


def ornstein_uhlenbeck(steps, seed=0, center=0.0, precision=1.0):
    """With σ² = 2."""
    rng = np.random.default_rng(seed)
    path = [rng.standard_normal()]
    for memory in np.exp(-precision * np.asarray(steps)):
        path.append(memory * path[-1] + np.sqrt(1 - memory**2) * rng.standard_normal())
    return center + np.array(path) / np.sqrt(precision)


def closed_form(path, steps, center=0.0, precision=1.0):
    z, memory = (path - center) * np.sqrt(precision), np.exp(-precision * np.asarray(steps))
    logs = norm.logpdf(z[1:], memory * z[:-1], np.sqrt(1 - memory**2))
    return (logs + np.log(precision) / 2).sum()


def prepare(data, times=None, bias=None, log_mu=lambda x: -(x**2) / 2, **options):
    """The likelihood, the coefficients of σ² = 2 and `log_mu`, and the change of units."""
    options = Options(**{"domain": DOMAIN, "start": "conditional"} | options)
    observations = observe(data, times, bias, options)
    problem = Problem(observations, options.noise, db.WaveletPrior(warp=False))
    expansion, frame = problem.model(5)[0], observations.frame
    t = np.linspace(0, 1, 400)
    features = expansion.features(t)
    log_precision = frame.log_sigma2_unit - np.log(2) - features[:, -2]
    curves = np.column_stack([log_precision, log_mu(frame.from_unit(t))])
    function, curve = expansion.terms
    coefficients = np.linalg.lstsq(features[:, :-2], curves)[0][function, curve]
    discretisation = Discretisation(problem.experiment(expansion), FINE)
    likelihood = problem.likelihood(expansion, discretisation, np.log(1e-10))
    terms = observations.count / observations.lag + observations.stationary
    return likelihood, coefficients, terms * np.log(frame.width), discretisation


def evaluate(*args, **options):
    with numerics():
        likelihood, coefficients, units, _ = prepare(*args, **options)
        return likelihood.values(coefficients[None])[0] - units


@pytest.mark.parametrize("dt", [3.0, 0.3, 1e-3, 1e-6])
def test_any_sampling_rate(dt):
    path = ornstein_uhlenbeck(np.full(3000, dt))
    assert evaluate(path, dt=dt) == pytest.approx(closed_form(path, dt), abs=0.01)


def test_one_series_starts_in_the_stationary_law():
    path = ornstein_uhlenbeck(np.full(3000, 0.3))
    expected = closed_form(path, 0.3) + norm.logpdf(path[0])
    assert evaluate(path, dt=0.3, start="auto") == pytest.approx(expected, abs=0.01)


def test_no_transition_joins_two_runs():
    paths = [ornstein_uhlenbeck(np.full(300, 0.3), seed) for seed in range(10)]
    expected = sum(closed_form(path, 0.3) for path in paths)
    assert evaluate(paths, dt=0.3, start="auto") == pytest.approx(expected, abs=0.01)


def test_a_gap_is_one_longer_step():
    path = ornstein_uhlenbeck(np.full(3000, 0.3))
    seen = np.random.default_rng(1).random(len(path)) > 0.3
    expected = closed_form(path[seen], 0.3 * np.diff(np.flatnonzero(seen)))
    assert evaluate(np.where(seen, path, np.nan), dt=0.3) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("n", [200, 1000])
def test_uneven_times(n):
    steps = np.random.default_rng(1).exponential(0.3, n)
    path = ornstein_uhlenbeck(steps)
    value = evaluate(path, times=np.r_[0, np.cumsum(steps)])
    assert value == pytest.approx(closed_form(path, steps), abs=0.01)


def test_sampling_that_depends_on_the_state_needs_no_expansion():
    rng, path, steps = np.random.default_rng(0), [0.0], []
    for kick in rng.standard_normal(1000):
        steps.append(rng.uniform(1, 2) * (0.004 if path[-1] > 1.5 else 0.3))
        path.append(np.exp(-steps[-1]) * path[-1] + np.sqrt(1 - np.exp(-2 * steps[-1])) * kick)
    path, times = np.array(path), np.r_[0, np.cumsum(steps)]
    with numerics():
        likelihood, coefficients, units, discretisation = prepare(path, times)
        value = likelihood.values(coefficients[None])[0] - units
    assert value == pytest.approx(closed_form(path, steps), abs=0.01)
    assert not discretisation.has_short_steps


def test_steps_that_differ_by_float_error_count_once():
    times = 1.7e9 + np.cumsum(np.random.default_rng(0).choice([3, 4, 5, 7], 5000)) / 10
    path = ornstein_uhlenbeck(np.diff(times))
    assert evaluate(path, times=times) == pytest.approx(closed_form(path, np.diff(times)), abs=0.01)


def test_rounding_is_found_in_a_difference_of_rounded_columns():
    rng = np.random.default_rng(0)
    first = np.cumsum(rng.normal(0, 0.1, 3000)).round(2)
    second = (first + np.cumsum(rng.normal(0, 0.01, 3000)).round(2)).round(2)
    observations = observe(second - first, None, None, Options(dt=1))
    rounding = Problem(observations, None, db.WaveletPrior()).windows[0].rounding
    assert rounding(np.array([0.2, 0.8])) * observations.frame.width == pytest.approx(0.01)


def test_the_offsets_of_a_lag_count_as_one():
    path = ornstein_uhlenbeck(np.full(3000, 0.1))
    expected = np.mean([closed_form(path[offset::3], 0.3) for offset in range(3)])
    assert evaluate(path, dt=0.1, lag=3) == pytest.approx(expected, abs=0.01)


def test_umbrella_windows():
    windows = [(center * 0.9, 10.0) for center in (-3, 0, 2)]
    paths = [ornstein_uhlenbeck(np.full(500, 0.02), k, *w) for k, w in enumerate(windows)]
    expected = sum(closed_form(p, 0.02, *w) for p, w in zip(paths, windows, strict=True))
    biases = [db.Harmonic(-3, 9), lambda x: 4.5 * x**2, db.Harmonic(2, 18, kT=2)]
    assert evaluate(paths, bias=biases, dt=0.02) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("dt", [2.0, 0.002])
def test_brownian_motion_on_a_circle(dt):
    moves = np.random.default_rng(0).normal(0, np.sqrt(2 * dt), 2000)
    turns = 14 * np.arange(-3, 4)[:, None]
    expected = np.log(norm.pdf(moves + turns, 0, np.sqrt(2 * dt)).sum(axis=0)).sum()
    value = evaluate(7 + np.r_[0, np.cumsum(moves)], dt=dt, periodic=True, log_mu=np.zeros_like)
    assert value == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("noise", [0.5, 0.05])
def test_noise_against_the_kalman_filter(noise):
    observed = ornstein_uhlenbeck(np.full(600, 0.1))
    observed += noise * np.random.default_rng(1).standard_normal(len(observed))
    mean, variance, memory, expected = 0.0, 1.0, np.exp(-0.1), 0.0
    for value in observed:
        expected += norm.logpdf(value, mean, np.sqrt(variance + noise**2))
        gain = variance / (variance + noise**2)
        mean = memory * (mean + gain * (value - mean))
        variance = memory**2 * (1 - gain) * variance + 1 - memory**2
    assert evaluate(observed, dt=0.1, noise=noise, start="auto") == pytest.approx(
        expected, abs=0.02
    )


def test_a_filter_on_too_coarse_a_mesh_creates_no_probability():
    """Independent noise about a constant: no curves can do much better than the truth."""
    rng = np.random.default_rng(0)
    observed = rng.normal(0, 0.5, 600)
    with numerics():
        likelihood, point, units, _ = prepare(observed, dt=0.1, noise=0.5, start="auto")
        rough = point + 2 * rng.standard_normal((40, len(point))) + 6 * np.eye(len(point))[0]
        values = likelihood.values(rough) - units
    assert values.max() < norm.logpdf(observed, 0, 0.5).sum() + 5


@pytest.mark.parametrize(
    "options",
    [
        {"dt": 0.3},
        {"dt": 1e-3},
        {"dt": 0.3, "noise": 0.3},
        {"times": np.cumsum(np.random.default_rng(1).uniform(0.1, 0.5, 301))},
        # Every rate but the first is double here.
        {"dt": 0.3, "periodic": True, "log_mu": np.zeros_like, "domain": (-1.5, 1.5)},
    ],
)
def test_gradients_match_finite_differences(options):
    with numerics():
        path = ornstein_uhlenbeck(np.full(300, options.get("dt", 0.3)))
        likelihood, point, *_ = prepare(path, **options)
        directions = np.random.default_rng(0).standard_normal((4, len(point)))
        values = likelihood.values(
            np.vstack([point + 1e-5 * directions, point - 1e-5 * directions])
        )
        gradient = likelihood.value_and_gradient(point)[1]
    differences = (values[:4] - values[4:]) / 2e-5
    assert directions @ gradient == pytest.approx(differences, abs=1e-4 * np.linalg.norm(gradient))


def test_the_arrays_do_not_grow_with_n():
    with numerics():
        experiment = prepare(ornstein_uhlenbeck(np.full(20_000, 0.3)), dt=0.3)[3].experiment
        (window,) = experiment.windows
        tenfold = replace(window, data=replace(window.data, runs=window.data.runs * 10))
        small, large = (
            sum(leaf.size for leaf in jax.tree.leaves(Discretisation(one, FINE).terms()))
            for one in (experiment, replace(experiment, windows=[tenfold], weight=0.1))
        )
    assert large <= 1.05 * small
