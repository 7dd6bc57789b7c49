"""Forecast densities and quantiles, of known diffusions and of a fit."""

import numpy as np
import pytest
from closed_forms import cir, cir_law, ou, ou_law, relative_error
from known_curves import KnownCurves
from scipy import stats

import diffbayes as db

LEVELS = np.array([0.001, 0.05, 0.5, 0.95, 0.999])


@pytest.mark.parametrize(
    ("x0", "horizon", "wall"),
    [(1, 1e-8, 40), (1, 0.5, 40), (-3, 1e6, 40), (10, 5, 40), (20, 0.5, 40), (1, 0.5, 1e5)],
)
def test_ornstein_uhlenbeck(x0, horizon, wall):
    law, model = ou_law(horizon, x0), ou(wall=wall)
    forecast = model.forecast(x0, horizon)
    y = forecast.x.values
    assert law.cdf(y[0]) < 1e-8 and law.sf(y[-1]) < 1e-8
    assert relative_error(forecast.values, law.pdf(y)) < 1e-4
    quantiles = model.forecast_quantiles(x0, horizon, LEVELS)
    np.testing.assert_allclose(quantiles, law.ppf(LEVELS), rtol=0, atol=1e-4 * law.std())


@pytest.mark.parametrize("inflow", [1.0, 0.125])
@pytest.mark.parametrize("horizon", [1e-3, 0.3])
def test_cir(inflow, horizon):
    law, y = cir_law(horizon, 0.2, inflow), np.geomspace(1e-4, 4, 300)
    assert relative_error(cir(inflow).forecast(0.2, horizon, y).values, law.pdf(y)) < 1e-4
    quantiles = cir(inflow).forecast_quantiles(0.2, horizon, LEVELS[1:])
    np.testing.assert_allclose(quantiles, law.ppf(LEVELS[1:]), rtol=1e-4)


@pytest.mark.parametrize("sd", [1e-3, 30.0, 100.0])
def test_a_circle_is_cut_opposite_the_start(sd):
    model = db.Diffusion(lambda x: sd**2, lambda x: 0, (-180, 180), periodic=True)
    x0, turns = 180 - sd / 2, 360 * np.arange(-3, 4)[:, None]
    y = x0 + sd * np.linspace(-4, 4, 41)
    truth = stats.norm.pdf(y + turns, x0, sd).sum(axis=0)
    assert relative_error(model.forecast(x0, 1, y).values, truth) < 1e-4
    moves = model.forecast_quantiles(x0 + 360, 1, LEVELS).values - x0 - 360
    below = stats.norm.cdf(moves + turns, scale=sd) - stats.norm.cdf(turns - 180, scale=sd)
    np.testing.assert_allclose(below.sum(axis=0), LEVELS, atol=1e-5)


@pytest.mark.parametrize("x0", [1.0, 8.0])
def test_every_draw_has_its_own_law_and_quantiles_pool_them(x0):
    speeds = np.array([[0.7], [1.0], [1.4]])
    curves = KnownCurves(lambda x: x**2 / 2, lambda x: 2 * speeds, (-12, 12), batch_shape=(1, 3))
    law, y = ou_law(0.5 * speeds, x0), np.linspace(-4, 10, 141)
    np.testing.assert_allclose(curves.forecast(x0, 0.5, y)[0], law.pdf(y), atol=1e-4)
    quantiles = curves.forecast_quantiles(x0, 0.5, LEVELS).values
    np.testing.assert_allclose(law.cdf(quantiles).mean(axis=0), LEVELS, atol=1e-5)


def test_a_fit_forecasts_as_its_draws_do(well_fit):
    forecast = well_fit.forecast(-1.0, 0.5)
    y = forecast.x.values
    assert forecast.dims == ("chain", "draw", "x")
    np.testing.assert_allclose(np.trapezoid(forecast, y), 1, atol=1e-3)
    exact = well_fit.diffusion(1, 7).transition_density(0.5, -1.0, y)
    np.testing.assert_allclose(forecast[1, 7], exact, atol=1e-4 * exact.max())


def test_a_fit_forecasts_close_to_the_truth(well_fit, double_well):
    fitted, true = (
        model.forecast_quantiles(-1.0, [0.05, 0.25], [0.1, 0.5, 0.8])
        for model in (well_fit, double_well)
    )
    assert fitted.dims == ("horizon", "quantile")
    np.testing.assert_allclose(fitted, true, atol=0.04)


def test_no_mass_lies_outside_the_domain():
    np.testing.assert_array_equal(cir(1.0).forecast(1, 1, [-1, 30, np.nan]), [0, 0, np.nan])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ou().forecast(1e3, 1), "outside the domain"),
        (lambda: ou().forecast(np.nan, 1), "finite"),
        (lambda: ou().forecast(0, 0), "horizon"),
        (lambda: ou().forecast(36, 1), "shorter horizon"),
        (lambda: ou().forecast_quantiles(0, [1, -1]), "horizon"),
        (lambda: ou().forecast_quantiles(0, 1, [5, 95]), "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(db.InputError, match=message):
        call()
