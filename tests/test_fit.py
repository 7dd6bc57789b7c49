"""What a fit gives, and what `fit` refuses."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import diffbayes as db
from diffbayes.api import fitting

WALK = np.cumsum(np.random.default_rng(0).standard_normal(200))


def test_a_default_fit_recovers_the_truth(well_fit, double_well):
    x = np.linspace(-1.3, 1.3, 14)
    assert well_fit.diagnostics.ok and well_fit.check().ok
    for name in ("drift", "sigma2", "density", "free_energy", "diffusivity"):
        draws, truth = (getattr(curves, name)(x) for curves in (well_fit, double_well))
        assert draws.dims == ("chain", "draw", "x")
        assert (
            abs((draws.mean(("chain", "draw")) - truth) / draws.std(("chain", "draw"))).max() < 3.5
        )
    assert well_fit.wells().number == 2


def test_the_curves_agree_with_each_other(well_fit):
    x = np.linspace(*well_fit.domain, 4001)
    one = well_fit.diffusion(1, 7)
    sigma2, density, drift = (curve(x).values for curve in (one.sigma2, one.density, one.drift))
    assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-6)
    assert drift[1:-1] == pytest.approx(
        (np.gradient(sigma2 * density, x) / density / 2)[1:-1], abs=2e-3
    )
    assert drift[::400] == pytest.approx(well_fit.drift(x[::400])[1, 7].values)


def test_the_summary_holds_the_draws_statistics(well_fit):
    row = well_fit.summary([0.5]).set_index("quantity").loc["sigma2"]
    draws = well_fit.sigma2(0.5).values
    assert (row["mean"], row["95%"]) == pytest.approx((draws.mean(), np.quantile(draws, 0.95)))


def test_predictive_paths_resemble_the_data(well_fit, well_path):
    paths = well_fit.simulate(5000, seed=1, paths=3)
    assert paths.shape == (3, 5001) and float(paths.time[1]) == 0.25
    assert float(paths.diff("time").std()) == pytest.approx(np.diff(well_path).std(), rel=0.05)


def test_pointwise_log_likelihoods_serve_arviz(well_path):
    import arviz

    fit = db.fit(well_path[:400], 0.25, draws=100, progress=False)
    data = fit.to_arviz(log_likelihood=True)
    values = data["log_likelihood"]["transitions"]
    exact = fit.diffusion(2, 3).transition_density(0.25, well_path[:399], well_path[1:400])
    assert values[2, 3].values == pytest.approx(np.log(exact), abs=0.01)
    loo = arviz.loo(data)
    elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
    assert -15 < elpd - float(values.sum("transition").mean()) < 0
    assert float(arviz.ess(data)["sigma2"].min()) > 50


def test_the_held_out_score_is_close_to_the_truths(well_fit, double_well):
    path = double_well.simulate(500, 0.25, seed=9)
    best = np.log(double_well.transition_density(0.25, path[:-1], path[1:]))
    assert float(well_fit.log_score(path, 0.25).mean()) == pytest.approx(best.mean(), abs=0.02)
    assert well_fit.log_score(path, 0.025).mean() < best.mean() - 1
    calm = np.log(double_well.transition_density(0.25, 1.0, 1.01))
    assert well_fit.log_score([1.0, 1.01], 0.25).item() == pytest.approx(calm, abs=0.1)
    beyond = well_fit.log_score([1.0, 9.0, 1.0], 0.25)
    assert beyond.attrs["beyond_walls"] == 1 and -30 < beyond[0] < -8


def test_rounded_values_in_every_fourth_row(double_well):
    path = np.round(double_well.simulate(5000, 0.02) / 0.15) * 0.15
    padded = np.full(4 * len(path), np.nan)
    padded[1::4] = path
    for lag in (1, 4):
        fit = db.fit(padded, 0.005, lag=lag, draws=50, progress=False)
        assert float(fit.sigma2([-1, 1]).mean()) == pytest.approx(1, abs=0.08)
        assert len(fit.check().residuals.z) == 5000


def test_a_domain_far_wider_than_the_data_is_narrowed(well_path):
    fit = db.fit(well_path, 0.25, domain=(-1e4, 1e4), draws=100, progress=False)
    assert "narrowed" in fit.diagnostics.notes[0] and 10 < fit.domain[1] < 25
    assert float(fit.sigma2([-1, 0, 1]).median()) == pytest.approx(1, abs=0.2)
    assert np.isfinite(fit.simulate(5, paths=2)).all()


def test_noise_with_tiny_steps_is_refused():
    walk = np.cumsum(np.random.default_rng(0).standard_normal(100_000))
    with pytest.raises(db.InputError, match="larger lag"):
        db.fit(walk, 1.0, noise="infer", progress=False)


def test_a_pandas_series_keeps_its_name_and_dates(well_path):
    dates = pd.date_range("2000-01-01", periods=len(well_path), freq="6h")
    fit = db.fit(pd.Series(well_path, dates, name="level"), draws=20, progress=False)
    assert (fit.name, fit.time_unit, fit.dt) == ("level", "day", 0.25)
    assert isinstance(fit.sigma2(), xr.DataArray) and fit.sigma2().units == "[level]²/day"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (WALK[:5], {}, "too short"),
        ([], {}, "empty"),
        (np.full(50, np.nan), {}, "too short"),
        ([WALK[k : k + 1] for k in range(50)], {}, "too short"),
        (WALK, {"lag": 50}, "smaller lag"),
        (WALK, {"lag": 500}, "smaller lag"),
        (np.ones(50), {}, "constant"),
        ([np.ones(50), np.zeros(50)], {}, "constant"),
        (np.sign(np.diff(WALK)), {}, "distinct values"),
        (np.r_[WALK, np.inf], {}, "infinite"),
        (WALK, {"domain": (0, 1)}, "outside the domain"),
        (WALK, {"domain": (1, 0)}, "low first"),
        (WALK, {"dt": 0}, "positive"),
        (WALK, {"dt": None}, "not known"),
        (WALK, {"periodic": True}, "ends of the circle"),
        (WALK, {"chain": 2}, "Did you mean 'chains'"),
        (WALK, {"sampler": "gibbs"}, "'nuts', 'hmc'"),
        (WALK, {"noise": "auto"}, '"infer"'),
        (WALK, {"noise": 1e6}, "more than the range"),
        (WALK, {"bias": [db.Harmonic(0, 1)] * 2}, "one for each"),
        (WALK, {"bias": lambda x: np.nan * x}, "finite energies"),
        (WALK, {"draws": 200_000}, "limit"),
        (WALK, {"prior": {"levels": 12}}, "from 2 to 7"),
        (WALK, {"prior": {"level": 4}}, "Did you mean 'levels'"),
        (np.tile(WALK, 5001), {"noise": "infer"}, "limit"),
    ],
)
def test_bad_input_is_refused_before_sampling(data, options, message, monkeypatch):
    monkeypatch.setattr(fitting, "sample", None)
    with pytest.raises(db.InputError, match=message):
        db.fit(data, **{"dt": 1.0} | options)
