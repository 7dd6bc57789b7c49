import jax
import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter
from scipy.special import softmax
from scipy.stats import ks_2samp, kstest, norm

import diffbayes as db
from diffbayes.api.intake import observe
from diffbayes.api.options import Options
from diffbayes.bases.warp import Warp
from diffbayes.data.frame import Frame
from diffbayes.likelihood.layout import Resolution
from diffbayes.priors.coefficients import SHOULDER
from diffbayes.runtime import numerics
from diffbayes.sampling import driver
from diffbayes.sampling.calibration import calibrate
from diffbayes.sampling.chains import Tuning
from diffbayes.sampling.convergence import rhat_and_ess
from diffbayes.sampling.ensemble import Ensemble
from diffbayes.sampling.patches import Patches, add_patches
from diffbayes.sampling.problem import Problem
from diffbayes.sampling.stand_in import Bend
from diffbayes.sampling.target import Quadratic
from diffbayes.sampling.transport import Transport
from diffbayes.sampling.walkers import Hooks, Stage, Walkers
from diffbayes.sampling.weights import efficiency, resample


def assert_same_posterior(first, second):
    """Means and sds agree within Monte Carlo error. Shapes are (quantities, chains, draws)."""
    error = np.sqrt(sum(1 / rhat_and_ess(values)[1] for values in (first, second)))
    means, sds = ([f(v, axis=(1, 2)) for v in (first, second)] for f in (np.mean, np.std))
    assert np.all(np.abs(means[0] - means[1]) < 4.5 * error * sds[0])
    assert np.abs(np.log(sds[0] / sds[1]).mean()) < 0.06


def curves_of(fit):
    x = np.linspace(-1.2, 1.2, 7)
    return np.concatenate([fit.drift(x), fit.sigma2(x)], axis=2).transpose(2, 0, 1)


def test_rhat_and_ess_are_those_of_arviz():
    import arviz

    values = np.random.default_rng(0).standard_normal((3, 4, 500))
    for draw in range(1, 500):
        values[:, :, draw] += np.array([[0.0], [0.5], [0.9]]) * values[:, :, draw - 1]
    values[1] = values[1].round(1)  # ties
    dataset = xr.Dataset({"v": (("k", "chain", "draw"), values)}).transpose("chain", "draw", "k")
    rhat, ess = rhat_and_ess(values)
    assert rhat == pytest.approx(arviz.rhat(dataset)["v"].values, abs=1e-6)
    assert ess == pytest.approx(arviz.ess(dataset)["v"].values, rel=0.05)


def test_resampling_turns_one_normal_into_another():
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((4, 20_000))
    assert efficiency(0.5 * draws) == pytest.approx(np.exp(-0.25), rel=0.02)
    kept = np.take_along_axis(draws, resample(0.5 * draws, rng), axis=1)
    assert (kept.mean(), kept.std()) == pytest.approx((0.5, 1.0), abs=0.02)


@pytest.mark.parametrize("local_bounds", [True, False])
def test_without_data_the_chains_draw_the_prior(local_bounds):
    """The transport is set for data that are not there, so its Jacobian is put to the test."""
    settings = db.WaveletPrior(levels=2, local_bounds=local_bounds, bound_spread=0.3)
    _, prior = settings.arrays(Frame(0, 1, False, 1), Warp(), 0.0, 2, 5000)
    size, rng = len(prior.wide), np.random.default_rng(0)
    nothing = Quadratic(np.zeros(size), np.zeros(size), np.zeros((size, size)))
    information = np.diag(0.5 / prior.bounds(np.zeros(4)) ** 2)
    transport = Transport(
        prior, information, np.zeros(size), prior.unit_precision, np.zeros(4), np.eye(4)
    )
    ensemble = Ensemble(4, 1, "nuts")
    with numerics():
        trace = ensemble.run(
            ensemble.start(size, rng), 3000, Tuning(0.0, 0.8), transport, nothing, 1
        )[1]
    hyper = trace.hyper[:, 0, 200::40]
    unit = (trace.coefficients[:, 0, 200::40] / prior.bounds(hyper)).ravel()
    expected = rng.uniform(-1, 1, 10**5) + local_bounds * rng.logistic(0, 1 / SHOULDER, 10**5)
    assert kstest(hyper.ravel(), "norm").pvalue > 0.001
    assert ks_2samp(unit, expected).pvalue > 0.001


def test_the_weighted_stand_in_agrees_with_exact_gradients(double_well):
    options, path = Options(dt=0.05), double_well.simulate(1000, 0.05)
    problem = Problem(observe(path, None, None, options), None, options.prior)
    watched = []
    with numerics():
        setting = calibrate(problem, np.random.default_rng(0), Resolution())
        for exact in (False, True):
            walkers = Walkers(setting, Ensemble(4, 1, "nuts"), Hooks(), np.random.default_rng(1))
            walkers.stage = Stage.EXACT if exact else Stage.FITTED
            walkers.settle()
            (result,) = driver._rounds(walkers, 150 if exact else 1000)
            assert (result.efficiency is None) == exact
            watched.append(driver._watched(setting, result.trace.coefficients))
    assert_same_posterior(*watched)


def test_the_long_upper_tail_of_sigma2_is_that_of_a_quadrature():
    """The prior leaves only an Ornstein–Uhlenbeck process, whose likelihood has a closed form."""
    kicks = np.random.default_rng(0).standard_normal(300)
    # A sample correlation of 0.2 leaves the plateau a few percent of the posterior.
    x = lfilter([1], [1, np.corrcoef(kicks[1:], kicks[:-1])[0, 1] - 0.2], kicks)
    prior = db.WaveletPrior(levels=2, bound=1e-6, s=3, scale=20.0, warp=False)
    fit = db.fit(x, 1.0, domain=(-6, 6), prior=prior, draws=5000, progress=False)
    edges = np.log(20) + np.linspace(-6, 6, 601)
    log_sigma2, precision, pull = np.ix_(
        (edges[1:] + edges[:-1]) / 2, np.linspace(0.5, 1.6, 50), np.linspace(-0.4, 0.4, 41)
    )
    mean, memory = pull / precision, np.exp(-np.exp(log_sigma2) * precision / 2)
    moments = np.cov(x[1:], x[:-1], bias=True)
    squares = moments[0, 0] - 2 * memory * moments[0, 1] + memory**2 * moments[1, 1]
    squares = squares + (x[1:].mean() - mean - memory * (x[:-1].mean() - mean)) ** 2
    variance = (1 - memory**2) / precision
    logs = norm.logpdf(x[0], mean, precision**-0.5) - 299 / 2 * (
        np.log(variance) + squares / variance
    )
    below = np.r_[0, np.cumsum(softmax(logs).sum(axis=(1, 2)))]
    cuts = np.interp([0.5, 0.9, 0.98], below, edges)
    beyond = (np.log(fit.sigma2(0.0).values).reshape(-1, 1) > cuts).mean(axis=0)
    assert fit.diagnostics.sigma2_identified and cuts[2] - cuts[0] > 3 * (cuts[1] - cuts[0])
    assert beyond == pytest.approx([0.5, 0.1, 0.02], rel=0.35)


def test_a_pilot_that_misleads_the_mesh_is_dropped(well_path):
    options, knots = Options(dt=0.25), np.linspace(0, 1, 64)
    problem = Problem(observe(well_path, None, None, options), None, options.prior)
    # Steps thirty times too small hand the data to the short-time expansion, where they fail.
    misleading = Resolution(pilot=[knots.tolist(), [-9.0] * 64])
    with numerics():
        setting = calibrate(problem, np.random.default_rng(0), misleading)
        assert setting.error(setting.laplace.draws(16, np.random.default_rng(1))) < 0.1
    assert setting.discretisation.uses_mesh and setting.discretisation.elements <= 64


def test_patches_restore_a_missing_component():
    """The target is a standard normal, and a tenth as much again three sds away."""
    rows, shift = np.random.default_rng(0).standard_normal((4000, 3)), np.array([3.0, 0, 0])
    other = 0.1 * np.exp(rows @ shift - 4.5)
    heavy = np.argsort(-other)[:20]
    gradients = np.outer(other / (1 + other), shift)[heavy]
    patches, expected = add_patches(Patches.none(3), rows, np.log1p(other), heavy, gradients)
    assert efficiency(np.log1p(other)) < 0.9 and expected > 0.99
    assert patches(rows) == pytest.approx(np.log1p(other), abs=0.15)
    with numerics():
        assert patches.gradients(rows[heavy]) == pytest.approx(
            np.asarray(jax.vmap(jax.grad(patches))(rows[heavy]))
        )


def test_the_bend_carries_gradients_over():
    rng = np.random.default_rng(0)
    values, rows, slope = rng.standard_normal((12, 5)), rng.standard_normal((3, 5)), np.arange(5.0)
    bend = Bend(np.zeros(5), values, np.linalg.pinv(values), np.array(1.3))
    with numerics():
        gradients = jax.vmap(jax.grad(lambda row: bend(row) @ slope))(rows)
    assert bend.gradients(rows, np.asarray(gradients)) == pytest.approx(np.tile(slope, (3, 1)))


def test_a_weak_upper_bound_on_sigma2_is_noted(well_path, well_fit):
    (note,) = db.fit(well_path[:300], 0.25, progress=False).diagnostics.notes
    assert "only weakly from above" in note and not well_fit.diagnostics.notes


@pytest.mark.parametrize("options", [{"sampler": "hmc"}, {"lanes": 8}])
def test_hmc_and_lockstep_chains_give_the_same_posterior(well_path, well_fit, options):
    other = db.fit(well_path, 0.25, seed=1, progress=False, **options)
    assert other.diagnostics.ok
    assert_same_posterior(curves_of(well_fit), curves_of(other))


@pytest.mark.parametrize(
    ("scale", "shift", "clock"), [(1e-9, 0.0, 1e9), (1e9, -3e9, 1e-9), (1, 1e9, 1)]
)
def test_units_do_not_matter(well_path, well_fit, scale, shift, clock):
    """Both fits use the same random numbers, so only the units differ."""
    other = db.fit(scale * well_path + shift, 0.25 * clock, progress=False)
    x = scale * np.linspace(-1.2, 1.2, 7) + shift
    curves = [other.drift(x) * clock / scale, other.sigma2(x) * clock / scale**2]
    assert other.diagnostics.ok
    assert_same_posterior(curves_of(well_fit), np.concatenate(curves, axis=2).transpose(2, 0, 1))


def test_one_seed_gives_one_result_and_jax_is_left_as_it_was(well_path):
    before = jax.config.jax_enable_x64
    fits = [db.fit(well_path, 0.25, draws=30, seed=seed, progress=False) for seed in (3, 3, 4)]
    first, again, other = map(curves_of, fits)
    assert first.shape[1:] == (4, 30) and first.dtype == np.float64
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert jax.config.jax_enable_x64 == before
    assert not fits[0].diagnostics.ok and "more draws" in fits[0].diagnostics.problems[-1]


def test_an_interrupted_fit_resumes_to_the_same_draws(well_path, tmp_path, monkeypatch):
    options = {"dt": 0.25, "draws": 50, "progress": False}
    expected = curves_of(db.fit(well_path, **options))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(driver, "convergence", interrupt)
        db.fit(well_path, checkpoint=tmp_path / "steps", **options)
    assert len(list((tmp_path / "steps").iterdir())) >= 3
    monkeypatch.setattr(Walkers, "_lesson", interrupt)  # a stored step is not run again
    resumed = db.fit(well_path, checkpoint=tmp_path / "steps", **options)
    assert np.array_equal(curves_of(resumed), expected)
    assert not (tmp_path / "steps").exists()
