"""The exact likelihood as a NumPyro distribution."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from closed_forms import ou, ou_law
from scipy import stats

import diffbayes as db
from diffbayes.numpyro import Path
from diffbayes.numpyro.likelihood import path_likelihood


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def trap(p):
    return db.Diffusion(lambda x: 2 * p[0], lambda x: -p[1] * x, (-40, 80))


def wells(p):
    return db.Diffusion(
        lambda x: p[0] + 0.1 * x, log_density=lambda x: -2 * p[1] * (x**2 - 1) ** 2, domain=(-3, 3)
    )


def box(p):
    return db.Diffusion(lambda x: p[0], lambda x: 1 - 3 * p[1] * x, (0, 1))


def rates(p):
    return db.Diffusion(lambda x: p[0] * x / 2, lambda x: p[1] - x, (0, 25))


def ring(p):
    """At p[1] = 1 it is flat, and its eigenvalues come in equal pairs."""
    return db.Diffusion(
        lambda x: p[0], lambda x: (1 - p[1]) * jnp.sin(2 * x), (0, 2 * np.pi), periodic=True
    )


TRUE = np.ones(2)
CASES = [(trap, 0.5), (wells, 0.25), (box, 0.05), (box, 1e-4), (rates, 0.3), (ring, 0.3)]


@pytest.fixture(scope="module")
def path():
    return ou().simulate(1000, 0.5)


def value_and_gradient(family, dt, x, **options):
    return jax.jit(jax.value_and_grad(lambda p: Path(family(p), dt, **options).log_prob(x)))


@pytest.mark.parametrize(("family", "dt"), CASES)
def test_value_and_gradient_are_those_of_the_known_diffusion(family, dt):
    x = family(TRUE).simulate(1000, dt, x0=0.01)
    x[[0, 50, 300, 301]] = np.nan
    function = value_and_gradient(family, dt, x)
    for p in (TRUE, np.array([0.9, 1.2])):
        assert function(p)[0] == pytest.approx(family(p).log_likelihood(x, dt), abs=0.01)
    # A wide stencil of high order, since the value itself has a rounding error of 1e-6.
    offsets, weights = 0.03 * np.arange(-3, 4), np.array([-1, 9, -45, 0, 45, -9, 1]) / (60 * 0.03)
    differences = [weights @ [function(TRUE + h * axis)[0] for h in offsets] for axis in np.eye(2)]
    np.testing.assert_allclose(function(TRUE)[1], differences, rtol=1e-5, atol=1e-4)


def test_a_conditional_start_leaves_out_the_stationary_density(path):
    exact = ou_law(0.5, path[:-1]).logpdf(path[1:]).sum()
    assert Path(ou(), 0.5, start="conditional").log_prob(path) == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "dt"),
    [
        (db.Diffusion(lambda x: 2 * x**2, lambda x: x * (1 - jnp.log(x)), (1e-3, 1e3)), 0.1),
        (rates([1.03, 0.25]), 0.3),
    ],
    ids=["sigma varies a hundredfold", "singular wall"],
)
def test_skewed_data_get_a_mesh_that_is_fine_enough(model, dt):
    x = model.simulate(3000, dt)
    assert Path(model, dt).log_prob(x) == pytest.approx(model.log_likelihood(x, dt), abs=0.05)


def test_a_path_carried_by_its_drift_is_not_penalised():
    x = ou().simulate(300, 0.1, x0=12)
    assert Path(ou(), 0.1).log_prob(x) == pytest.approx(ou().log_likelihood(x, 0.1), abs=0.01)


def test_a_million_values_are_summarised_on_a_grid():
    x = ou().simulate(10**6, 0.5)
    law = Path(ou(), 0.5)
    terms = path_likelihood(x, law.options, law.fineness).terms
    assert terms.grid.tally.weights.size <= 384**2 and terms.pairs.steps.size <= 128
    exact = stats.norm.logpdf(x[0]) + ou_law(0.5, x[:-1]).logpdf(x[1:]).sum()
    assert law.log_prob(x) == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("convert", [jnp.asarray, jnp.float32, pd.Series, list])
def test_every_kind_of_array_serves(path, convert):
    law = Path(ou(), 0.5)
    assert law.log_prob(convert(path)) == pytest.approx(float(law.log_prob(path)), abs=1e-3)


def test_rows_are_independent_paths_and_changed_values_are_noticed(path):
    law, x = Path(ou(), 0.5), path.copy()
    before = law.log_prob(x)
    x[5] += 0.5
    assert law.log_prob(x) != before
    np.testing.assert_allclose(law.log_prob(np.array([path, x])), [before, law.log_prob(x)])


@pytest.mark.parametrize(
    "direction", [(-1, 0), (0, 1), (-1, -1), (1, -1)], ids=["slow", "stiff", "frozen", "wide"]
)
def test_far_from_the_data_there_is_no_plateau(path, direction):
    function = value_and_gradient(trap, 0.5, path, start="conditional")
    values, gradients = zip(
        *(function(np.exp(k * np.array(direction))) for k in np.arange(0.0, 14.0)), strict=True
    )
    assert np.all(np.diff(values) < -100)
    assert np.isfinite(gradients).all()


def test_the_gradient_stays_right_under_wild_curves(path):
    def wild(p):
        return db.Diffusion(
            lambda x: jnp.exp(p[0] * x), log_density=lambda x: p[1] * x, domain=(-5, 5)
        )

    function, p = value_and_gradient(wild, 0.5, path), np.array([30.0, 20.0])
    differences = [(function(p + h)[0] - function(p - h)[0]) / 2e-5 for h in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(function(p)[1], differences, rtol=1e-5)


def test_curves_that_are_no_diffusion_have_no_density(path):
    assert value_and_gradient(trap, 0.5, path)(np.array([-1.0, 1.0]))[0] == -np.inf


def test_a_net_flux_round_a_circle_is_refused(path):
    def driven(force):
        return Path(db.Diffusion(lambda x: 1, lambda x: force, (0, 6), periodic=True), 0.5)

    with pytest.raises(db.InputError, match="net flux"):
        driven(0.5)
    assert jax.jit(lambda force: driven(force).log_prob(path))(0.5) == -np.inf


def test_drawn_paths_follow_the_traced_parameters():
    def draw(speed, key):
        return Path(trap([speed, speed]), 0.5, n=1000, x0=speed).sample(key, (2,))

    speeds = np.array([0.5, 2.0])
    paths = np.asarray(jax.jit(jax.vmap(draw))(speeds, jax.random.split(jax.random.key(0))))
    assert paths.shape == (2, 2, 1001)
    np.testing.assert_allclose(paths[:, 0, 0], speeds)
    levels = ou_law(0.5 * speeds[:, None, None], paths[..., :-1]).cdf(paths[..., 1:])
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-3
    assert len(np.unique(levels)) == levels.size


def test_a_draw_that_cannot_be_simulated_is_nan():
    with pytest.warns(RuntimeWarning, match="NaN"):
        assert np.isnan(Path(trap([-1.0, 1.0]), 0.5, n=3).sample(jax.random.key(0))).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jax.jit(Path(ou(), 0.5).log_prob)(x), "NumPy arrays"),
        (lambda x: jax.jit(lambda dt: Path(ou(), dt).log_prob(x))(0.5), "tracing dt"),
        (lambda x: jax.jit(lambda p: trap(p).drift(0.0))(TRUE), "traced"),
        (lambda x: Path(ou(), 0.5).log_prob(x[:5]), "too short"),
        (lambda x: Path(ou(), 0.5).log_prob(x + 100), "outside the domain"),
        (lambda x: Path(ou(), -1), "positive"),
        (lambda x: Path(trap, 1), "give a diffbayes.Diffusion"),
        (lambda x: Path(ou(), 1, start="first"), "conditional"),
        (lambda x: Path(ou(), 1, fineness=100), "fineness"),
        (lambda x: Path(ou(), 1).sample(jax.random.key(0)), "needs a length"),
        (lambda x: Path(ou(), 1, start="conditional", n=5).sample(jax.random.key(0)), "x0"),
    ],
)
def test_bad_input_names_its_cause(path, call, message):
    with pytest.raises(db.InputError, match=message):
        call(path)


def test_single_precision_is_refused():
    for call in (lambda: Path(ou(), 1), lambda: db.numpyro.sample_prior(None, (0, 1))):
        with jax.enable_x64(False), pytest.raises(db.InputError, match="enable_x64"):
            call()


def test_without_numpyro_the_message_says_how_to_install_it():
    code = "import sys; sys.modules['numpyro'] = None; import diffbayes; diffbayes.numpyro"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'diffbayes[numpyro]'" in result.stderr
