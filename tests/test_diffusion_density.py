"""Transition densities of a known diffusion, against closed forms and independent solvers."""

import jax.numpy as jnp
import numpy as np
import pytest
from closed_forms import cir, cir_law, ou, ou_law, relative_error
from scipy import stats
from scipy.linalg import solve_banded

import diffbayes as db

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SDS = np.linspace(-4, 4, 41)


@pytest.mark.parametrize("dt", [1e-3, 0.05, 10.0])
@pytest.mark.parametrize("periodic", [False, True])
def test_brownian_motion_is_a_sum_of_images(dt, periodic):
    model = db.Diffusion(lambda x: 1, lambda x: 0, (0, 1), periodic=periodic)
    x, y = np.array([[0], [0.02], [0.5], [1]]), np.linspace(0, 1, 201)
    images = [x + k for k in range(-40, 41)]
    if not periodic:
        images = [sign * x + 2 * k for k in range(-20, 21) for sign in (-1, 1)]
    truth = sum(stats.norm.pdf(y, image, np.sqrt(dt)) for image in images)
    assert relative_error(model.transition_density(dt, x, y), truth) < 1e-5


def test_tiny_steps_cross_the_seam():
    model = db.Diffusion(lambda x: 1, lambda x: 0, (-180, 180), periodic=True)
    x = np.array([[180 - 1e-3], [180 - 1e-3 + 720]])
    density = model.transition_density(1e-6, x, (x[0] + 1e-3 * SDS + 180) % 360 - 180)
    assert relative_error(density, 1e3 * stats.norm.pdf(SDS)) < 1e-5


@pytest.mark.parametrize(
    ("dt", "starts", "wall"),
    [
        (0.5, [-5, 0, 0.3, 3], 40),
        (1e-10, [1], 40),
        (1e9, [-5, 1], 40),
        (0.5, [10], 40),
        (5.0, [20], 40),
        (0.5, [1], 1e5),
    ],
)
def test_ornstein_uhlenbeck(dt, starts, wall):
    x = np.array(starts)[:, None]
    law = ou_law(dt, x)
    y = law.mean() + law.std() * SDS
    assert relative_error(ou(wall=wall).transition_density(dt, x, y), law.pdf(y)) < 1e-5


@pytest.mark.parametrize(("length", "time"), [(1e9, 1e-9), (1e-9, 1e9)])
def test_units_do_not_matter(length, time):
    model = db.Diffusion(
        lambda x: 2 * length**2 / time, lambda x: -x / time, (-9 * length, 9 * length)
    )
    density = model.transition_density(0.5 * time, length, SDS * length) * length
    assert relative_error(density, ou_law(0.5, 1).pdf(SDS)) < 1e-5


@pytest.mark.parametrize("inflow", [1.0, 0.25, 0.125, 0.05])
def test_cir_with_a_density_that_is_zero_finite_or_infinite_at_the_wall(inflow):
    x, y = np.array([[1e-4], [0.01], [0.2], [3]]), np.geomspace(1e-4, 6, 200)
    density = cir(inflow).transition_density(0.3, x, y)
    assert relative_error(density, cir_law(0.3, x, inflow).pdf(y)) < 1e-5


def test_a_singular_upper_wall():
    model = db.Diffusion(lambda x: -x / 2, lambda x: -0.125 - x, (-25, 0))
    y = np.geomspace(1e-4, 3, 200)
    density = model.transition_density(0.3, -0.2, -y)
    assert relative_error(density, cir_law(0.3, 0.2, 0.125).pdf(y)) < 1e-5


@pytest.mark.parametrize("dt", [0.1, 2.0])
def test_sigma_varying_a_hundredfold(dt):
    """The exponential of an Ornstein-Uhlenbeck process."""
    model = db.Diffusion(lambda x: 2 * x**2, lambda x: x * (1 - jnp.log(x)), (1e-3, 1e3))
    x = np.array([[0.1], [1], [10]])
    law = ou_law(dt, np.log(x))
    y = np.exp(law.mean() + 0.75 * law.std() * SDS)
    assert relative_error(model.transition_density(dt, x, y), law.pdf(np.log(y)) / y) < 1e-5


@pytest.mark.parametrize("dt", [1e4, 1e7])
def test_a_barrier_of_15_kt_is_crossed_at_the_right_rate(dt):
    model = db.Diffusion(lambda x: 1, log_density=lambda x: -15 * (x**2 - 1) ** 2, domain=(-2, 2))
    y = np.linspace(0, 2, 1001)
    crossed = np.trapezoid(model.transition_density(dt, -1, y), y)
    rate = 1 / model.first_passage_time(-1, 1).item()
    assert crossed == pytest.approx(-np.expm1(-2 * rate * dt) / 2, rel=1e-4)


def as_diffusion(problem):
    """Its curves are written with NumPy, which serves where no gradient is asked for."""
    return db.Diffusion(problem.sigma2, log_density=problem.log_mu, domain=problem.domain)


# From higher up, the oracle's sum over modes cancels by more digits than its eigenvalues have.
TRUSTED_STARTS = {"ou": (-5, 5), "cir": (0.01, 4)}


@pytest.mark.parametrize("name", ["well", "bump", "school", "ou", "cir", "quartic"])
def test_the_oracle(oracle, name):
    problem = oracle.PROBLEMS[name]
    starts = np.linspace(*TRUSTED_STARTS.get(name, problem.domain), 15)
    x, y = np.meshgrid(starts, np.linspace(*problem.domain, 151), indexing="ij")
    density = as_diffusion(problem).transition_density(problem.dt, x, y)
    assert relative_error(density, problem.density(x, y, cells=8000)) < 1e-5


def by_laplace_transform(problem, start, cells):
    """The oracle's chain, solved on Talbot's contour: its cell centres and the density there."""
    edges, h = np.linspace(*problem.domain, cells + 1, retstep=True)
    centres, inner = edges[:-1] + h / 2, edges[1:-1]
    up, down = (
        problem.sigma2(inner) / (2 * h**2) * np.exp(problem.log_mu(inner) - problem.log_mu(side))
        for side in (centres[:-1], centres[1:])
    )
    bands = np.array([np.r_[0, -down], np.r_[up, 0] + np.r_[0, down], np.r_[-up, 0]])
    near = np.argsort(np.abs(centres - start))[:4]
    source = np.zeros(cells, complex)
    source[near] = np.linalg.solve(np.vander((centres[near] - start) / h).T, [0, 0, 0, 1 / h])
    angle = np.pi * (np.arange(16) + 0.5) / 16
    z = 32 * (0.5017 * angle / np.tan(0.6407 * angle) - 0.6122 + 0.2645j * angle)
    turn = 0.6407 * angle
    slope = 32 * (0.5017 * (1 / np.tan(turn) - turn / np.sin(turn) ** 2) + 0.2645j)
    solved = [solve_banded((1, 1), problem.dt * bands + [[0], [s], [0]], source) for s in z]
    return centres, ((np.exp(z) * slope) @ solved).imag / 16


@pytest.mark.parametrize(("name", "start"), [("ou", -7), ("ou", 6.5), ("cir", 6), ("cir", 7)])
def test_starts_too_high_for_the_oracle(oracle, name, start):
    problem = oracle.PROBLEMS[name]
    y, coarse = by_laplace_transform(problem, start, 3000)
    truth = (9 * by_laplace_transform(problem, start, 9000)[1][1::3] - coarse) / 8
    density = as_diffusion(problem).transition_density(problem.dt, start, y)
    assert relative_error(density, truth) < 1e-5


@pytest.mark.parametrize("seed", range(8))
def test_mass_detailed_balance_and_chapman_kolmogorov(seed):
    rng = np.random.default_rng(seed)
    heights, phases = rng.normal(size=(2, 3)) / [1, 2, 3], rng.uniform(0, 7, (2, 3))

    def waves(curve, x):
        return jnp.cos(2 * np.pi * x[:, None] * np.arange(1, 4) + phases[curve]) @ heights[curve]

    model = db.Diffusion(
        lambda x: jnp.exp(0.7 * waves(0, x)),
        log_density=lambda x: 2 * waves(1, x),
        domain=(0, 1),
        periodic=bool(seed % 2),
    )
    first, second = 10 ** rng.uniform(-2.5, -0.5, 2)
    nodes, weights = np.polynomial.legendre.leggauss(200)
    z, weights = (nodes + 1) / 2, weights / 2
    one = model.transition_density(first, z[:, None], z)
    np.testing.assert_allclose(one @ weights, 1, rtol=1e-7)
    flow = model.density(z).values[:, None] * one
    np.testing.assert_allclose(flow, flow.T, atol=1e-9 * flow.max())
    chained = (one * weights) @ model.transition_density(second, z[:, None], z)
    assert relative_error(chained, model.transition_density(first + second, z[:, None], z)) < 1e-5


def test_a_drift_and_its_density_are_one_diffusion(double_well):
    def drift(x):
        return (0.1 - (1 + 0.1 * x) * 8 * x * (x**2 - 1)) / 2

    model = db.Diffusion(lambda x: 1 + 0.1 * x, drift, double_well.domain)
    y = np.linspace(-2.5, 2.5, 101)
    np.testing.assert_allclose(double_well.drift(y), drift(y), rtol=1e-7, atol=1e-12)
    densities = (one.transition_density(0.25, [[-1], [0.2]], y) for one in (model, double_well))
    assert relative_error(*densities) < 1e-6


@pytest.mark.parametrize(
    ("drift", "density"),
    [
        (lambda x: -jnp.tanh(x), lambda x: np.cosh(x) ** -2 / 2),
        (lambda x: -jnp.sign(x - 0.3), lambda x: np.exp(-2 * np.abs(x - 0.3))),
    ],
)
def test_a_narrow_feature_of_the_drift_is_found_in_a_wide_domain(drift, density):
    model = db.Diffusion(lambda x: 1, drift, (-1e3, 2e3))
    np.testing.assert_allclose(model.density(SDS), density(SDS), rtol=1e-5)


def test_the_density_on_a_singular_wall_is_its_limit():
    assert cir(1.0).density(0.0).item() == pytest.approx(0, abs=1e-12)


def test_shapes_missing_values_and_ends_outside():
    model = ou()
    assert np.ndim(model.transition_density(0.5, 0, 1)) == 0
    assert model.transition_density(0.5, [], []).shape == (0,)
    density = model.transition_density(0.5, [np.nan, 0, 0, 0], [0, np.nan, 1e3, np.inf])
    np.testing.assert_array_equal(density, [np.nan, np.nan, 0, 0])


def test_a_kink_is_warned_of():
    model = db.Diffusion(lambda x: 1 + 3 * (x > 0.4), log_density=lambda x: 0, domain=(0, 1))
    with pytest.MonkeyPatch.context() as patch, pytest.warns(RuntimeWarning, match="kink"):
        patch.setattr("diffbayes.curves.propagator.MOST_ELEMENTS", 300)
        model.transition_density(0.05, 0.3, 0.5)


def flat(x):
    return 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: db.Diffusion(flat, domain=(0, 1)), "either drift or log_density"),
        (lambda: db.Diffusion(flat, flat, (0, 1), log_density=flat), "either drift"),
        (lambda: db.Diffusion(1.0, flat, (0, 1)), "functions of x"),
        (lambda: db.Diffusion(flat, flat), "domain"),
        (lambda: db.Diffusion(flat, flat, (0, np.inf)), "finite"),
        (lambda: db.Diffusion(lambda x: x, flat, (-1, 1)).density(), "not positive"),
        (lambda: db.Diffusion(flat, jnp.log, (-1, 1)).drift(), "drift is not finite"),
        (lambda: db.Diffusion(flat, log_density=jnp.log, domain=(-1, 1)).sigma2(), "log density"),
        (lambda: db.Diffusion(flat, lambda x: x if x > 0 else 0, (0, 1)).density(), "jnp.where"),
        (lambda: db.Diffusion(flat, lambda x: x[:3], (0, 1)).density(), "one value for each"),
        (lambda: db.Diffusion(flat, flat, (0, 1), periodic=True).density(), "net flux"),
        (lambda: db.Diffusion(lambda x: x, lambda x: -x, (0, 1)).density(), "absorbed"),
        (lambda: ou().transition_density(0, 0, 0), "positive"),
        (lambda: ou().transition_density(1, 1e3, 0), "outside the domain"),
        (lambda: ou().transition_density(1, [0, 1], [0, 1, 2]), "broadcast"),
        (lambda: ou().transition_density(0.5, 36, 20), "shorter step"),
        (lambda: ou().log_likelihood([0, 1e3], 1), "outside the domain"),
        (lambda: ou().log_likelihood([np.nan], 1), "no values"),
        (lambda: ou().log_likelihood([0, np.inf], 1), "infinite"),
        (lambda: ou().simulate(-1, 1), "whole number"),
        (lambda: ou().simulate(10, 1, seed=0.5), "seed"),
        (lambda: ou().simulate(10, 1, x0=1e3), "outside the domain"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(db.InputError, match=message):
        call()
