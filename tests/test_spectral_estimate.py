import importlib
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_interp_spline

from diffbayes.errors import InputError
from diffbayes.results.spectral_estimate import SpectralEstimate, spectral_estimate

DT = 0.05
INTERIOR = np.linspace(0.25, 0.75, 41)


def reflected_brownian_motion(n, seed):
    """Exact on [0, 1] with σ = 1, by folding a free path."""
    free = np.cumsum(np.sqrt(DT) * np.random.default_rng(seed).normal(size=n + 1))
    return np.abs((free + 1.5) % 2 - 1)


def stretched(y):
    """X = stretched(Y) has σ = X + 1/2 up to a factor log 3, and b = σ log(3) / 2."""
    return (3**y - 1) / 2


def stretched_sigma2(x):
    return (np.log(3) * (x + 0.5)) ** 2


def stretched_drift(x):
    return np.log(3) ** 2 * (x + 0.5) / 2


def test_exact_eigenpairs_give_the_exact_curves():
    y = np.linspace(0, 1, 200)
    x = stretched(y)
    estimate = SpectralEstimate(
        domain=(0, 1),
        dt=DT,
        eigenvalue=np.exp(-(np.pi**2) * DT / 2),
        eigenfunction=make_interp_spline(x, -7 * np.cos(np.pi * y), k=5),
        density=make_interp_spline(x, 1 / np.sqrt(stretched_sigma2(x)), k=5),
    )
    assert_allclose(estimate.sigma2(INTERIOR), stretched_sigma2(INTERIOR), 1e-6)
    assert_allclose(estimate.drift(INTERIOR), stretched_drift(INTERIOR), 1e-6)
    assert estimate.drift(0.5).shape == ()
    assert np.isnan(estimate.sigma2([-0.1, 1.1])).all()


def test_errors_shrink_with_more_data():
    def errors(n):
        squares = []
        for seed in range(4):
            estimate = spectral_estimate(stretched(reflected_brownian_motion(n, seed)), DT, (0, 1))
            sigma2 = estimate.sigma2(INTERIOR) - stretched_sigma2(INTERIOR)
            squares.append([sigma2**2, (estimate.drift(INTERIOR) - stretched_drift(INTERIOR)) ** 2])
        return np.sqrt(np.mean(squares, axis=(0, 2)))

    few, many = errors(2_000), errors(500_000)
    # Over this range the rates n^(-2/7) and n^(-1/7) promise factors of 4.8 and 2.2.
    assert np.all(few / many > [4, 2])
    assert many[0] < 0.03


@pytest.mark.parametrize("length", [1e-9, 1e9])
def test_the_estimate_follows_a_change_of_units_and_of_direction(length):
    x = stretched(reflected_brownian_motion(5_000, 0))
    plain, scaled = spectral_estimate(x, DT), spectral_estimate(length * x[::-1], 60 * DT)
    assert_allclose(scaled.sigma2(length * INTERIOR), plain.sigma2(INTERIOR) * length**2 / 60)
    assert_allclose(scaled.drift(length * INTERIOR), plain.drift(INTERIOR) * length / 60)


def test_a_missing_value_makes_no_transition():
    first, second = reflected_brownian_motion(300, 0), reflected_brownian_motion(300, 1)
    one_way = spectral_estimate(np.r_[first, np.nan, second], DT)
    other_way = spectral_estimate(np.r_[np.nan, second, np.nan, np.nan, first], DT)
    assert_allclose(one_way.sigma2(INTERIOR), other_way.sigma2(INTERIOR))
    joined = spectral_estimate(np.r_[first, second], DT)
    assert abs(joined.eigenvalue - one_way.eigenvalue) > 1e-6


def test_the_density_and_the_eigenfunction_are_projections():
    x = reflected_brownian_motion(3_000, 0)
    estimate = spectral_estimate(x, DT, (0, 1), dimension=8)
    assert len(estimate.eigenfunction.c) == 8
    assert_allclose(estimate.density.integrate(0, 1), 1)
    assert_allclose(estimate.density.antiderivative(2)(1.0), 1 - x.mean())
    u = estimate.eigenfunction(x)
    assert_allclose(np.corrcoef(u[:-1], u[1:])[0, 1], estimate.eigenvalue, 1e-5)


def test_pieces_lose_no_transition(monkeypatch):
    x = reflected_brownian_motion(1_000, 0)
    x[[100, 250]] = np.nan
    whole = spectral_estimate(x, DT).drift(INTERIOR)
    monkeypatch.setattr(importlib.import_module(spectral_estimate.__module__), "_CHUNK", 100)
    assert_allclose(spectral_estimate(x, DT).drift(INTERIOR), whole)


def test_memory_does_not_grow_with_the_series():
    def peak(n):
        x = reflected_brownian_motion(n, 0).astype(np.float32)
        tracemalloc.start()
        spectral_estimate(x, DT, dimension=20)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(1_000_000) < 1.1 * peak(100_000)


def test_a_domain_much_wider_than_the_data_still_gives_the_eigenvalue():
    estimate = spectral_estimate(reflected_brownian_motion(50_000, 0), DT, (-2, 3), dimension=23)
    assert_allclose(estimate.eigenvalue, np.exp(-(np.pi**2) * DT / 2), atol=0.01)


PATH = reflected_brownian_motion(100, 0)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (["a", "b"], {}, "real numbers"),
        (PATH + 1j, {}, "real numbers"),
        (np.zeros((50, 2)), {}, "1-D"),
        (np.r_[PATH, np.inf], {}, "infinite"),
        ([1.0, np.nan, 2.0], {}, "no transition"),
        (np.ones(100), {}, "constant"),
        (PATH[:5], {}, "too few for dimension"),
        (np.round(PATH), {}, "distinct values"),
        (np.r_[PATH, np.nan, PATH + 9], {"dimension": 13}, "never pass"),
        (PATH, {"dt": 0}, "dt must"),
        (PATH, {"domain": (1, 0)}, "domain must"),
        (PATH, {"domain": (0, 0.5)}, "outside the domain"),
        (PATH, {"smoothness": 1}, "smoothness"),
        (PATH, {"dimension": 3}, "dimension must"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(InputError, match=message):
        spectral_estimate(x, **{"dt": DT, **options})
