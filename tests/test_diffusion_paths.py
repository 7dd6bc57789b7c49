"""Simulating and scoring paths of a known diffusion."""

import jax.numpy as jnp
import numpy as np
import pytest
from closed_forms import cir, cir_law, ou, ou_law
from scipy import stats

import diffbayes as db

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def assert_independent_uniform(levels):
    assert stats.kstest(levels, "uniform").pvalue > 1e-3
    z = stats.norm.ppf(levels)
    for terms in (z, (z**2 - 1) / np.sqrt(2), z[1:] * z[:-1]):
        assert abs(terms.sum()) < 4 * np.sqrt(len(terms))


@pytest.mark.parametrize(("dt", "n"), [(1e-8, 2000), (0.02, 10**5), (1, 10**5), (1e6, 10**5)])
def test_simulation_has_no_step_bias(dt, n):
    path = ou().simulate(n, dt)
    assert path.shape == (n + 1,)
    assert_independent_uniform(ou_law(dt, path[:-1]).cdf(path[1:]))


@pytest.mark.parametrize("inflow", [1.0, 0.125])
def test_simulation_at_a_singular_wall(inflow):
    path = cir(inflow).simulate(50_000, 0.3)
    assert_independent_uniform(cir_law(0.3, path[:-1], inflow).cdf(path[1:]))


def test_walls_reflect():
    path = db.Diffusion(lambda x: 1, lambda x: 0, (2, 3)).simulate(50_000, 0.04) - 2
    x, y = path[:-1], path[1:]
    images = [sign * x + 2 * k for k in (-1, 0, 1, 2) for sign in (-1, 1)]
    assert_independent_uniform(
        sum(stats.norm.cdf(y, image, 0.2) - stats.norm.cdf(0, image, 0.2) for image in images)
    )


@pytest.mark.parametrize("sd", [0.3, 20.0])
def test_paths_pass_the_seam(sd):
    model = db.Diffusion(lambda x: sd**2, lambda x: 0, (-180, 180), periodic=True)
    paths = np.array([model.simulate(3000, 1.0, seed, x0=180) for seed in range(5)])
    assert -180 <= paths.min() < -179 and 179 < paths.max() < 180
    moves = (np.diff(paths).ravel() + 180) % 360 - 180
    assert_independent_uniform(stats.norm.cdf(moves, scale=sd))


@pytest.mark.parametrize(
    ("model", "law"), [(ou(), stats.norm), (cir(0.125), stats.gamma(0.5, 0, 0.25))]
)
def test_paths_start_in_the_stationary_law(model, law):
    starts = [model.simulate(0, 1.0, seed).item() for seed in range(40)]
    uniforms = [np.random.default_rng(seed).random() for seed in range(40)]
    np.testing.assert_allclose(law.cdf(starts), uniforms, atol=1e-5)


def test_a_path_from_far_up_comes_down():
    path = ou().simulate(1000, 0.5, x0=10)
    assert path[0] == pytest.approx(10)
    assert np.abs(stats.norm.ppf(ou_law(0.5, path[:-1]).cdf(path[1:]))).max() < 4.5


def test_one_seed_gives_one_path():
    first, again, other = (ou().simulate(100, 1, seed) for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert not np.any(first == other)


def exact_log_likelihood(path, dt):
    rows = np.flatnonzero(~np.isnan(path))
    x = np.asarray(path)[rows]
    return stats.norm.logpdf(x[0]) + ou_law(dt * np.diff(rows), x[:-1]).logpdf(x[1:]).sum()


def test_log_likelihood_takes_each_gap_at_its_true_length():
    path = ou().simulate(3000, 0.5)
    path[[0, 7, 20, 21, 22, -1]] = np.nan
    assert ou().log_likelihood(path, 0.5) == pytest.approx(
        exact_log_likelihood(path, 0.5), abs=1e-4
    )


def test_log_likelihood_of_one_value_is_its_stationary_density():
    assert cir(0.05).log_likelihood([1.0], 1) == pytest.approx(
        stats.gamma.logpdf(1, 0.2, scale=0.25), abs=1e-6
    )


@pytest.mark.parametrize(
    ("dt", "sds", "tolerance"),
    [(0.1, 5, 1e-4), (1, 8, 1e-4), (50, 12, 1e-4), (0.1, 12, 0.1), (0.02, 40, 0.1)],
)
def test_log_likelihood_of_an_outlier(dt, sds, tolerance):
    """The last two are past the mesh, and get the short-time approximation."""
    law = ou_law(dt, 1.0)
    path = np.array([1.0, law.mean() + sds * law.std()])
    assert ou().log_likelihood(path, dt) == pytest.approx(
        exact_log_likelihood(path, dt), abs=tolerance
    )


def test_an_outlier_800_kt_up_is_scored_roughly_even_at_a_long_step():
    path = np.array([1.0, 40.0])
    assert ou().log_likelihood(path, 50) == pytest.approx(exact_log_likelihood(path, 50), rel=0.03)


def test_log_likelihood_of_a_rare_crossing():
    model = db.Diffusion(lambda x: 1, log_density=lambda x: -25 * (x**2 - 1) ** 2, domain=(-2, 2))
    stay, cross = (model.log_likelihood([-1, end], 100.0) for end in (-1, 1))
    rate = 1 / model.first_passage_time(-1, 1).item()
    assert cross - stay == pytest.approx(np.log(100 * rate), abs=0.01)


def test_log_likelihood_on_a_circle_ignores_whole_turns():
    model = db.Diffusion(lambda x: 1, lambda x: -jnp.sin(x), (0, 2 * np.pi), periodic=True)
    path = model.simulate(200, 0.3)
    turned = path + 2 * np.pi * np.random.default_rng(0).integers(-3, 4, len(path))
    steps = np.log(model.transition_density(0.3, path[:-1], path[1:])).sum()
    expected = stats.vonmises.logpdf(path[0], 2) + steps
    assert model.log_likelihood(turned, 0.3) == pytest.approx(expected, abs=1e-6)


def test_a_draw_of_a_fit_scores_and_simulates_like_the_truth(well_fit, double_well, well_path):
    draw = well_fit.diffusion(0, 0)
    assert (
        abs(draw.log_likelihood(well_path, 0.25) - double_well.log_likelihood(well_path, 0.25)) < 20
    )
    moves = np.diff(draw.simulate(20_000, 0.25))
    assert moves.std() == pytest.approx(np.diff(well_path).std(), rel=0.06)
