"""The example models and the wavelet prior, run as a user would run them."""

import runpy
from pathlib import Path

import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
from closed_forms import ou
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, autoguide, log_likelihood
from scipy import integrate, stats

import diffbayes as db
from diffbayes.numpyro.prior import Shouldered

MODELS = Path(__file__).resolve().parents[1] / "models"
KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def load(name):
    return runpy.run_path(str(MODELS / f"{name}.py"))["model"]


def posterior(model, *args):
    """From NumPyro's own random initial values."""
    kernel = NUTS(model, dense_mass=True, max_tree_depth=(5, 8))
    mcmc = MCMC(kernel, num_warmup=150, num_samples=150, progress_bar=False)
    mcmc.run(KEY, *args)
    assert not mcmc.get_extra_fields()["diverging"].any()
    return {name: np.asarray(values) for name, values in mcmc.get_samples().items()}


def assert_recovered(samples, truth, widest):
    for name, value in truth.items():
        assert abs(samples[name].mean() - value) < 3 * samples[name].std() < 3 * widest[name]


def test_ckls_recovers_simulated_parameters():
    model, truth = load("ckls"), {"alpha": 2.0, "beta": -0.4, "sigma": 0.2, "gamma": 1.2}
    x = db.numpyro.diffusions(model, truth)["x"].simulate(1000, 1 / 12)
    samples = posterior(model, x)
    assert_recovered(samples, truth, {"alpha": 0.7, "beta": 0.17, "sigma": 0.035, "gamma": 0.1})


def test_ckls_agrees_with_the_published_fit_of_monthly_rates(shared_data):
    x = pd.read_csv(shared_data / "irates-monthly" / "Irates.csv")["r1"].to_numpy()[211:509]
    model = load("ckls")
    samples = posterior(model, x)
    published = {
        "alpha": (2.077, 0.99),
        "beta": (-0.263, 0.20),
        "sigma": (0.130, 0.025),
        "gamma": (1.451, 0.10),
    }
    for name, (estimate, error) in published.items():
        assert abs(samples[name].mean() - estimate) < 2 * error
    assert db.numpyro.likelihood_error(model, samples, x) < 0.01


def test_the_double_well_serves_predictive_svi_and_log_likelihood():
    model, truth = load("double_well"), {"barrier": 2.0, "position": 1.2, "tilt": 0.3, "sigma": 0.9}
    twice = {name: np.full(2, value) for name, value in truth.items()}
    x, other = Predictive(model, twice)(KEY, n=2000)["x"]
    assert not np.any(x == other)
    guide = autoguide.AutoDelta(model)
    svi = SVI(model, guide, numpyro.optim.Adam(0.04), Trace_ELBO())
    mode = guide.median(svi.run(KEY, 250, x, progress_bar=False).params)
    assert {name: float(mode[name]) for name in truth} == pytest.approx(truth, abs=0.25)
    exact = db.numpyro.diffusions(model, truth, x)["x"].log_likelihood(x, 0.25)
    np.testing.assert_allclose(log_likelihood(model, twice, x)["x"], exact, atol=0.01)


def test_the_hierarchical_model_tells_its_series_apart():
    model, sigma = load("hierarchical"), np.array([0.6, 1.0, 1.7])
    truth = {"center": 1.0, "width": 0.5, "typical_log_sigma": 0.0, "spread": 0.5, "sigma": sigma}
    particles = db.numpyro.diffusions(model, truth, [None] * 3).values()
    series = [one.simulate(800 + 100 * k, 0.1, seed=k) for k, one in enumerate(particles)]
    guide = autoguide.AutoDelta(model)
    svi = SVI(model, guide, numpyro.optim.Adam(0.05), Trace_ELBO())
    mode = guide.median(svi.run(KEY, 150, series, progress_bar=False).params)
    np.testing.assert_allclose(mode["sigma"], sigma, rtol=0.1)
    np.testing.assert_allclose([mode["center"], mode["width"]], [1.0, 0.5], atol=0.1)


def scaled_trap(x=None):
    speed = numpyro.sample("speed", numpyro.distributions.LogNormal(0, 5))
    trap = db.Diffusion(lambda y: 2 * speed, lambda y: -y, (-40, 80))
    numpyro.sample("x", db.numpyro.Path(trap, 0.5), obs=x)


def test_nuts_finds_a_sigma_far_above_its_initial_values():
    scale = 10.0
    samples = posterior(scaled_trap, scale * ou().simulate(1000, 0.5))
    assert_recovered(samples, {"speed": scale**2}, {"speed": 0.06 * scale**2})


def test_a_jump_that_the_model_cannot_explain_is_warned_of():
    x = ou().simulate(1000, 0.5)
    x[500] = 9
    with pytest.warns(RuntimeWarning, match="six sds"):
        assert db.numpyro.likelihood_error(scaled_trap, {"speed": np.array([0.96, 1.04])}, x) > 0.1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: db.numpyro.diffusions(scaled_trap, {}), "'speed'"),
        (lambda: db.numpyro.diffusions(lambda: None, {}), "no site"),
        (lambda: db.numpyro.likelihood_error(scaled_trap, {"speed": 1.0}), "two or more"),
        (lambda: db.numpyro.likelihood_error(scaled_trap, {"speed": np.ones(2)}), "observed"),
        (lambda: db.numpyro.sample_prior("smooth", (0, 1)), "WaveletPrior"),
        (lambda: db.numpyro.sample_prior(None, (1, 0)), "low first"),
        (lambda: db.numpyro.sample_prior(None, (0, 1), dt=1), "without data"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(db.InputError, match=message):
        call()


def test_local_coefficients_are_drawn_from_their_density():
    u = np.sinh(np.linspace(-5, 5, 4001))
    mass = integrate.cumulative_simpson(np.exp(Shouldered().log_prob(u)), x=u, initial=0)
    assert mass[-1] == pytest.approx(1, abs=1e-6)
    draws = np.asarray(Shouldered().sample(KEY, (20_000,)))
    assert stats.kstest(np.interp(draws, u, mass), "uniform").pvalue > 1e-3


def test_the_prior_given_the_data_is_that_of_a_fit(well_fit, well_path):
    coefficients = well_fit.draws.parameters["coefficients"].values[0, 0]
    with (
        handlers.seed(rng_seed=0),
        handlers.substitute(data={"wavelet_coefficients": coefficients}),
    ):
        drawn = db.numpyro.sample_prior(None, well_fit.domain, data=well_path, dt=0.25)
    x, draw = np.linspace(*well_fit.visited, 30), well_fit.diffusion(0, 0)
    for curve in ("sigma2", "density", "drift"):
        np.testing.assert_allclose(getattr(drawn, curve)(x), getattr(draw, curve)(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("prior", "periodic", "sites"),
    [
        (db.WaveletPrior(levels=3), True, {"hyper", "local"}),
        (db.WaveletPrior(bound=0.3, s=2, levels=3), False, {"uniform"}),
        (db.WaveletPrior(distribution="truncated_normal"), False, {"hyper", "uniform", "normal"}),
        (db.WaveletPrior.paper(), False, {"uniform"}),
    ],
)
def test_each_prior_has_its_own_sites(prior, periodic, sites):
    with handlers.trace() as trace, handlers.seed(rng_seed=0):
        drawn = db.numpyro.sample_prior(prior, (2, 5), periodic=periodic, name="w")
    assert set(trace) == {f"w_{site}" for site in sites | {"coefficients"}}
    x = np.linspace(2, 5, 3001)
    assert integrate.simpson(drawn.density(x), x=x) == pytest.approx(1, abs=1e-4)


def test_the_wavelet_prior_learns_sigma(well_path):
    x = well_path[:2000]

    def model():
        drawn = db.numpyro.sample_prior(db.WaveletPrior(levels=2), (-2, 2), data=x, dt=0.25)
        numpyro.sample("x", db.numpyro.Path(drawn, 0.25), obs=x)

    guide = autoguide.AutoDelta(model, init_loc_fn=numpyro.infer.init_to_uniform)
    svi = SVI(model, guide, numpyro.optim.Adam(lambda k: 0.1 * 0.99**k), Trace_ELBO())
    mode = guide.median(svi.run(KEY, 200, progress_bar=False).params)
    fitted = db.numpyro.diffusions(model, mode)["x"]
    np.testing.assert_allclose(fitted.sigma2([-1, 1]), [0.9, 1.1], rtol=0.2)
