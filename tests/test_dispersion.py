"""Steps that scatter more than a diffusion's."""

import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import diffbayes as db
from benchmarks import cases
from diffbayes.api.intake import observe
from diffbayes.api.options import Options
from diffbayes.runtime import numerics
from diffbayes.sampling.calibration import calibrate
from diffbayes.sampling.dispersion import inflation
from diffbayes.sampling.problem import Problem

COUNT = 200_000


def inflation_of(squares, places=None):
    """A Gaussian step has the score (z² - 1) / 2 for log σ², and the information 1/2."""
    places = np.zeros(len(squares), dtype=int) if places is None else places
    return inflation((squares - 1) / 2, len(squares) / 2, places)


@pytest.mark.parametrize("count", [30, 300, 3000])
def test_gaussian_steps_are_left_alone(count):
    rng = np.random.default_rng(count)
    for _ in range(200):
        squares = rng.standard_normal(count) ** 2
        assert inflation_of(squares / squares.mean(), rng.integers(8, size=count)) == 1


def test_heavy_tails_give_half_the_kurtosis_less_one():
    rng = np.random.default_rng(0)
    squares = rng.laplace(0, 0.5**0.5, COUNT) ** 2
    assert inflation_of(squares, rng.integers(8, size=COUNT)) == pytest.approx(2.5, rel=0.1)


def test_correlated_sizes_give_their_long_run_variance():
    memory, kicks = 0.8, np.random.default_rng(0).standard_normal(COUNT)
    squares = lfilter([np.sqrt(1 - memory**2)], [1, -memory], kicks) ** 2
    assert inflation_of(squares) == pytest.approx((1 + memory**2) / (1 - memory**2), rel=0.2)


def test_what_the_curves_miss_at_a_place_is_no_scatter():
    places = np.arange(COUNT) * 8 // COUNT
    squares = np.random.default_rng(0).standard_normal(COUNT) ** 2 + 0.5 * (places - 3.5)
    assert inflation_of(squares, places) == 1


def test_every_way_to_the_tempered_likelihood_agrees(well_path):
    options, rng = Options(dt=0.25), np.random.default_rng(0)
    problem = Problem(observe(well_path, None, None, options), None, options.prior, 4.0)
    with numerics():
        setting = calibrate(problem, rng)
        tempered, rows = setting.likelihood, setting.laplace.draws(3, rng)
        values, gradients = tempered.values_and_gradients(rows)
        traced = jax.jit(jax.value_and_grad(tempered))(rows[0])
        assert tempered.values(rows) == pytest.approx(values, abs=1e-6)
        # Where σ² is the anchor's, nothing is discounted.
        anchored = np.where(tempered.free, rows, tempered.anchor)
        assert tempered.values(anchored) == pytest.approx(tempered.exact.values(anchored))
    assert float(traced[0]) == pytest.approx(values[0], abs=1e-6)
    assert np.asarray(traced[1]) == pytest.approx(gradients[0], abs=1e-5)


def test_a_given_dispersion_widens_sigma2_and_not_the_density(well_path, well_fit):
    wider = db.fit(well_path, 0.25, dispersion=4, progress=False)
    assert (wider.diagnostics.dispersion, well_fit.diagnostics.dispersion) == (4, 1)
    x = np.linspace(-1.2, 1.2, 13)
    ratios = [
        float(np.log(getattr(wider, name)(x)).mean("x").std())
        / float(np.log(getattr(well_fit, name)(x)).mean("x").std())
        for name in ("sigma2", "density")
    ]
    assert ratios == pytest.approx([2, 1], rel=0.2)


def test_calm_and_active_periods_are_no_features_of_sigma2():
    case = cases.RESTLESS["calm and active periods"](0)
    fit = case.fit()
    assert fit.diagnostics.ok and "evidence on σ² is divided" in repr(fit.diagnostics)
    draws = fit.sigma2(case.grid).values
    z = (draws.mean(axis=(0, 1)) - case.truth.sigma2(case.grid)) / draws.std(axis=(0, 1))
    assert np.sqrt(np.mean(z**2)) < 2


@pytest.mark.parametrize("dispersion", [0.5, 0, "wide"])
def test_a_bad_dispersion_is_refused(dispersion):
    with pytest.raises(db.InputError, match="dispersion is"):
        Options(dispersion=dispersion)
