import numpy as np
import pytest
from known_curves import KnownCurves, one_draw, random_waves
from numpy.testing import assert_allclose
from scipy import integrate, linalg, special

from diffbayes.curves import quadrature, timescales
from diffbayes.errors import InputError

ACCURACY = 1e-4


def flat(x):
    return 0 * x


def ornstein_uhlenbeck(**options):
    """Unit variance and rate. The walls lie where log μ is below -500."""
    return KnownCurves(lambda x: x**2 / 2, domain=(-32, 32), **options)


def double_well(height, **options):
    return KnownCurves(lambda x: height * (x**2 - 1) ** 2, domain=(-2, 2), **options)


def random_posterior(seed, periodic, amplitude=2.0, draws=6):
    rng = np.random.default_rng(seed)
    energy, log_sigma2 = random_waves(rng, draws, amplitude), random_waves(rng, draws, 0.5)
    return KnownCurves(
        energy,
        lambda x: np.exp(log_sigma2(x)),
        (0, 1),
        periodic=periodic,
        batch_shape=(2, draws // 2),
        resolution=32,
    )


def simpson_integrals(curves, start, end):
    """Mass, resistance and ∫ mass d(resistance) from `start`, at 20,001 even points."""
    x, step = np.linspace(start, end, 20_001, retstep=True)
    x = x % 1 if curves.periodic else x
    density = np.exp(curves._log_density(x))
    inverse = 2 / (density * np.exp(curves._log_sigma2(x)))

    def cumulative(values):
        return integrate.cumulative_simpson(values, dx=abs(step), initial=0)

    mass = cumulative(density)
    return mass, cumulative(inverse), cumulative(mass * inverse)


def galerkin_timescales(curves, draw, k):
    """Galerkin in the Fourier basis of a circle, or in Legendre polynomials on an interval."""
    if curves.periodic:
        x, weights = np.arange(1024) / 1024, np.ones(1024)
        frequency = 2 * np.pi * np.arange(1, 50)
        angle = np.outer(x, frequency)
        basis = np.column_stack([np.ones(1024), np.cos(angle), np.sin(angle)])
        slopes = np.column_stack([0 * x, -frequency * np.sin(angle), frequency * np.cos(angle)])
    else:
        nodes, weights = special.roots_legendre(400)
        x = (nodes + 1) / 2
        basis = np.polynomial.legendre.legvander(nodes, 119)
        slopes = 2 * basis[:, :-1] @ np.polynomial.legendre.legder(np.eye(120))
    mass = weights * np.exp(curves._log_density(x)[draw])
    flow = mass * np.exp(curves._log_sigma2(x)[draw]) / 2
    rates = linalg.eigvalsh((slopes.T * flow) @ slopes, (basis.T * mass) @ basis)
    return 1 / rates[1 : k + 1]


def test_curves_of_one_diffusion_have_only_an_x_dimension():
    curves, x = ornstein_uhlenbeck(visited=(-3, 2)), np.array([-1.0, 0.5])
    assert curves.drift(x).dims == ("x",)
    assert_allclose(curves.drift(x), -x)
    assert_allclose(curves.sigma2(x), 2)
    assert_allclose(curves.diffusivity(x), 1)
    assert_allclose(curves.density(x), np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi))
    assert_allclose(curves.free_energy(32), 512 + np.log(2 * np.pi) / 2)
    assert curves.sigma2(0).dims == ()
    assert curves.sigma2([]).shape == (0,)
    assert curves.density().x.values[[0, -1]].tolist() == [-3, 2]


def test_a_posterior_adds_chain_and_draw_and_says_its_units():
    curves = random_posterior(0, periodic=False)
    assert curves.sigma2().dims == curves.committor(0, 1).dims == ("chain", "draw", "x")
    assert curves.drift(0.5).dims == curves.permeability(0, 1).dims == ("chain", "draw")
    assert curves.timescales(2).sizes == {"chain": 2, "draw": 3, "mode": 2}
    assert curves.sigma2(np.float32([0.5])).dtype == np.float64
    assert curves.sigma2().attrs == {"long_name": "diffusion σ² = 2D", "units": "[q]²/ps"}
    assert curves.first_passage_time(0, 1).units == "ps"
    assert_allclose(curves.drift([0.3])[1, 2], curves._drift(np.array([0.3]))[5])


def test_outside_an_interval_there_is_no_density_and_a_circle_wraps():
    interval, circle = random_posterior(0, periodic=False), random_posterior(0, periodic=True)
    outside = [-0.1, 1.1, np.inf]
    assert np.all(interval.density(outside) == 0)
    assert interval.density(np.nan).isnull().all()
    for curve in (interval.drift, interval.sigma2, interval.free_energy, interval.diffusivity):
        assert np.isnan(curve([*outside, 1.0]))[0, 0].values.tolist() == [True, True, True, False]
    assert_allclose(circle.drift([-0.25, 3.25]), circle.drift([0.75, 0.25]))
    assert circle.drift([-0.25]).x.item() == -0.25


def test_brownian_motion_between_walls():
    curves = KnownCurves(flat, lambda x: 0.5, (0, 1))
    assert_allclose(curves.first_passage_time(0.2, 0.9), (0.9**2 - 0.2**2) / 0.5)
    assert_allclose(curves.first_passage_time(1, 0), 2)
    assert curves.first_passage_time(0.3, 0.3) == 0
    assert_allclose(curves.permeability(0.7, 0.2), 0.25 / 0.5)
    assert_allclose(curves.committor(0.2, 0.7, [0, 0.3, 0.8, 2]), [0, 0.2, 1, np.nan])
    assert_allclose(curves.committor(0.7, 0.2, [0, 0.3, 0.8]), [1, 0.8, 0])
    assert_allclose(curves.timescales(20), 4 / (np.pi * np.arange(1, 21)) ** 2, ACCURACY)


def test_brownian_motion_on_a_circle():
    curves = KnownCurves(flat, domain=(-180, 180), periodic=True)
    assert_allclose(curves.first_passage_time(170, -170), 20 * 340 / 2)
    assert_allclose(curves.first_passage_time(170, 550), 20 * 340 / 2)
    assert_allclose(curves.permeability(170, 190), 1 / 20)
    assert_allclose(curves.permeability(170, -170), 1 / 340)
    assert_allclose(curves.permeability(530, 170), 1 / 360)
    assert_allclose(curves.committor(170, -170, [175, -175, 0, 170, 190]), [0.25, 0.75, 0.5, 0, 1])
    pairs = (360 / (2 * np.pi * np.array([1, 1, 2, 2, 3]))) ** 2
    assert_allclose(curves.timescales(5), pairs, ACCURACY)


@pytest.mark.parametrize("batch_shape", [(), (1, 2)])
def test_ornstein_uhlenbeck_far_into_its_tails(batch_shape):
    curves = ornstein_uhlenbeck(batch_shape=batch_shape, resolution=32)

    def mills_ratio(x):
        return np.sqrt(np.pi / 2) * special.erfcx(-x / np.sqrt(2))

    for start, target in [(-1, 2), (0, 31), (-31, 0), (-25, -24.9), (20, 21)]:
        expected = integrate.quad(mills_ratio, start, target)[0]
        assert_allclose(curves.first_passage_time(start, target), expected, ACCURACY)
        assert_allclose(curves.first_passage_time(-start, -target), expected, ACCURACY)
    x = np.array([0.3, 5.0, 20.0, 29.9])
    scale = special.erfi(x / np.sqrt(2)) / special.erfi(30 / np.sqrt(2))
    assert_allclose(curves.committor(0, 30, x) / scale, 1, ACCURACY)
    resistance = np.sqrt(np.pi / 2) * special.erfi(30 / np.sqrt(2))
    assert_allclose(curves.permeability(0, 30), 1 / resistance, ACCURACY)
    assert_allclose(curves.timescales(4) * np.arange(1, 5), 1, ACCURACY)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("periodic", [False, True])
def test_random_landscapes_match_simpson_quadrature(seed, periodic):
    curves = random_posterior(seed, periodic, amplitude=3.0)
    a, b = np.random.default_rng(seed).uniform(0, 1, 2)
    _, resistance, _ = simpson_integrals(curves, a, b)
    reference_density = np.exp(curves._log_density(np.array([a])))[:, 0]
    assert_allclose(
        curves.permeability(a, b).values.ravel(),
        1 / (reference_density * resistance[:, -1]),
        ACCURACY,
    )
    assert_allclose(
        curves.committor(a, b, np.linspace(a, b, 41)).values.reshape(6, -1),
        resistance[:, ::500] / resistance[:, -1:],
        ACCURACY,
    )
    if periodic:
        # T vanishes at both ends of the circle cut at the target, and T' = (c - mass) / (D μ).
        lower = b - 1 if a < b else b
        _, to_start, pull_to_start = (y[:, -1] for y in simpson_integrals(curves, lower, a))
        _, total, pull = (y[:, -1] for y in simpson_integrals(curves, lower, lower + 1))
        expected = pull * to_start / total - pull_to_start
    else:
        wall = 0 if a < b else 1
        expected = (simpson_integrals(curves, wall, b)[2] - simpson_integrals(curves, wall, a)[2])[
            :, -1
        ]
    assert_allclose(curves.first_passage_time(a, b).values.ravel(), expected, ACCURACY)


@pytest.mark.parametrize("periodic", [False, True])
def test_committors_of_opposite_directions_sum_to_one(periodic):
    curves = random_posterior(5, periodic)
    assert_allclose(curves.committor(0.15, 0.6) + curves.committor(0.6, 0.15), 1, ACCURACY)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("periodic", [False, True])
def test_random_timescales_match_a_spectral_method(seed, periodic):
    curves = random_posterior(seed, periodic)
    expected = [galerkin_timescales(curves, draw, 4) for draw in range(6)]
    assert_allclose(curves.timescales(4).values.reshape(6, 4), expected, ACCURACY)


@pytest.mark.parametrize("height", [1.0, 15.0])
def test_nearly_equal_pairs_on_a_circle_are_both_found(height):
    split = np.append(0, np.logspace(-6, -1, 11))[:, None]
    curves = KnownCurves(
        lambda x: height / 2 * np.cos(6 * np.pi * x) + split * np.sin(4 * np.pi * x),
        domain=(0, 1),
        periodic=True,
        batch_shape=(1, 12),
        resolution=32,
    )
    expected = [galerkin_timescales(curves, draw, 2) for draw in range(12)]
    assert_allclose(curves.timescales(2)[0], expected, ACCURACY)


@pytest.mark.parametrize("height", [15, 100, 600])
def test_slow_and_fast_timescales_survive_a_high_barrier(height):
    curves = double_well(height, batch_shape=(1, 2), resolution=64)

    def integral(sign, low, high, peak):
        def integrand(x):
            return np.exp(sign * height * (x**2 - 1) ** 2 - peak)

        return integrate.quad(integrand, low, high, points=[-1, 0], epsrel=1e-10)[0]

    escape = integral(1, -1, 1, height) * integral(-1, -2, 0, 0) * np.exp(height)
    assert_allclose(curves.first_passage_time(-1, 1), escape, ACCURACY)
    slow, *fast = curves.timescales(3)[0, 0].values
    assert_allclose(slow, escape / 2, ACCURACY)
    # The other modes are those of the Schrödinger operator with potential F'²/4 + F''/2.
    x, step = np.linspace(-2, 2, 80_001, retstep=True)
    potential = (2 * height * x * (x**2 - 1)) ** 2 + height * (6 * x**2 - 2)
    rates = linalg.eigvalsh_tridiagonal(
        potential + 2 / step**2, np.full(80_000, -1 / step**2), select="i", select_range=(1, 2)
    )
    assert_allclose(fast, 1 / rates, ACCURACY)


def test_times_beyond_the_float_range_are_infinite():
    curves = double_well(900)
    assert curves.first_passage_time(-1, 1) == curves.timescales(1)[0] == np.inf
    assert curves.permeability(-1, 1) == 0
    assert_allclose(curves.committor(-1, 1, 0), 0.5, ACCURACY)


@pytest.mark.parametrize("length", [1e-9, 1e9])
@pytest.mark.parametrize("time", [1e-9, 1e9])
def test_results_follow_a_change_of_units(length, time):
    plain = double_well(15)
    scaled = KnownCurves(
        lambda x: plain.energy(x / length),
        lambda x: 2 * length**2 / time,
        (-2 * length, 2 * length),
    )
    assert_allclose(scaled.timescales(3) / time, plain.timescales(3), ACCURACY)
    assert_allclose(
        scaled.first_passage_time(-length, length) / time, plain.first_passage_time(-1, 1)
    )
    assert_allclose(scaled.permeability(-length, length) * time / length, plain.permeability(-1, 1))
    assert_allclose(scaled.committor(-length, length, 0.1 * length), plain.committor(-1, 1, 0.1))


def test_a_draw_alone_agrees_with_the_posterior():
    curves = random_posterior(7, periodic=False)
    alone = one_draw(curves, 4)
    assert_allclose(alone.timescales(3), curves.timescales(3)[1, 1], ACCURACY)
    assert_allclose(alone.first_passage_time(1, 0), curves.first_passage_time(1, 0)[1, 1], ACCURACY)


@pytest.mark.parametrize("periodic", [False, True])
def test_working_in_small_pieces_changes_nothing(monkeypatch, periodic):
    def results(curves):
        passage = curves.first_passage_time(0.9, 0.1)
        return curves.drift(), passage, curves.committor(0.1, 0.9), curves.timescales(2)

    whole = results(random_posterior(1, periodic))
    monkeypatch.setattr(quadrature, "CHUNK_VALUES", 100)
    monkeypatch.setattr(timescales, "_MOST_RATES", 200)
    for pieces, expected in zip(results(random_posterior(1, periodic)), whole, strict=True):
        assert_allclose(pieces, expected, rtol=1e-9, atol=1e-12)


def test_timescales_that_do_not_settle_warn(monkeypatch):
    monkeypatch.setattr(timescales, "_MOST_CELLS", 128)
    with pytest.warns(RuntimeWarning, match="did not settle"):
        double_well(600, batch_shape=(1, 2), resolution=32).timescales(2)


@pytest.mark.parametrize(
    ("periodic", "method", "arguments", "message"),
    [
        (False, "first_passage_time", (0.5, 1.5), "target = 1.5 lies outside"),
        (False, "first_passage_time", (np.nan, 0.5), "start must be one finite number"),
        (False, "permeability", ([0.1, 0.2], 0.5), "a must be one finite number"),
        (False, "permeability", (0.5, 0.5), "both 0.5"),
        (True, "permeability", (0.5, 1.75), "one turn"),
        (True, "committor", (0.25, 1.25), "same point"),
        (False, "drift", ("left",), "x must be a number"),
        (False, "drift", (np.zeros((2, 2)),), "shape"),
        (False, "timescales", (0,), "whole number"),
        (False, "timescales", (2.5,), "whole number"),
    ],
)
def test_bad_arguments_are_named(periodic, method, arguments, message):
    curves = KnownCurves(flat, domain=(0, 1), periodic=periodic)
    with pytest.raises(InputError, match=message):
        getattr(curves, method)(*arguments)
