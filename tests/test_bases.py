import numpy as np
import pytest
from scipy.signal import lfilter

from diffbayes.bases import lagrange
from diffbayes.bases.grading import Grading
from diffbayes.bases.splines import SplineWavelets, gauss_points, spline_design, spline_stencil
from diffbayes.bases.warp import Warp, choose_warp, focus_on_arc

both_shapes = pytest.mark.parametrize("periodic", [False, True])


@both_shapes
@pytest.mark.parametrize("cells", [4, 32, 128])
def test_wavelets_are_orthonormal(cells, periodic):
    t, weights = gauss_points(np.linspace(0, 1, cells + 1))
    values = SplineWavelets(cells, periodic)(t)
    assert (values.T * weights) @ values == pytest.approx(np.eye(values.shape[1]), abs=1e-9)


@both_shapes
def test_another_level_leaves_the_coarser_wavelets_alone(periodic):
    t = np.linspace(0, 1, 101)
    coarse, fine = (SplineWavelets(cells, periodic)(t) for cells in (16, 32))
    assert fine[:, : coarse.shape[1]] == pytest.approx(coarse, abs=1e-8)


@both_shapes
def test_a_smooth_function_has_tiny_fine_coefficients(periodic):
    t, weights = gauss_points(np.linspace(0, 1, 33))
    coefficients = (weights * np.cos(2 * np.pi * t + 1)) @ SplineWavelets(32, periodic)(t)
    assert np.abs(coefficients[-16:]).max() < 1e-6


@both_shapes
def test_the_sparse_splines_are_the_dense_ones(periodic):
    rng = np.random.default_rng(0)
    breaks, x = np.r_[0, np.sort(rng.random(12)), 1], rng.random(50)
    dense = spline_design(breaks, x, periodic)
    assert spline_stencil(breaks, x, periodic).matrix(dense.shape[1]).toarray() == pytest.approx(
        dense
    )


@both_shapes
def test_stencils_interpolate_differentiate_and_integrate(periodic):
    even = np.arange(120) / 120
    nodes, x = even + 0.05 * np.sin(2 * np.pi * even), np.linspace(0, 0.98, 37)
    values = np.sin(2 * np.pi * nodes)
    ends = np.r_[nodes, 1] if periodic else nodes
    for stencil, expected in (
        (lagrange.interpolation(nodes, x, periodic=periodic), np.sin(2 * np.pi * x)),
        (lagrange.differentiation(nodes, periodic), 2 * np.pi * np.cos(2 * np.pi * nodes)),
        (lagrange.integration(nodes, periodic), -np.diff(np.cos(2 * np.pi * ends)) / (2 * np.pi)),
    ):
        assert stencil.matrix(120) @ values == pytest.approx(expected, abs=1e-6)


def test_a_scale_proportional_to_x_gives_geometric_nodes():
    grading = Grading(lambda x: x, 1e-4, 1.0)
    assert grading.length == pytest.approx(np.log(1e4), rel=1e-6)
    assert grading.nodes(8) == pytest.approx(np.geomspace(1e-4, 1, 9), rel=1e-5)


def test_only_skewed_steps_are_warped():
    rng, path = np.random.default_rng(0), [0.0]
    for kick in rng.standard_normal(3000):
        path.append(0.9 * path[-1] + 0.4 * kick)
    even, skewed = ((x - x.min()) / np.ptp(x) for x in (np.array(path), np.exp(path)))
    assert choose_warp(even[:-1], even[1:]) == Warp()
    warp = choose_warp(skewed[:-1], skewed[1:])
    assert np.corrcoef(warp(skewed), even)[0, 1] > 0.98
    assert warp.inverse(warp(skewed)) == pytest.approx(skewed, abs=1e-12)


@pytest.mark.parametrize("center", [0.01, 0.5, 0.97])
def test_a_short_arc_is_magnified_and_the_circle_stays_whole(center):
    warp = focus_on_arc((center + np.linspace(-0.03, 0.03, 50)) % 1)
    t = np.linspace(0, 1, 101)
    assert np.ptp(warp(center + np.array([-0.03, 0.03]))) == pytest.approx(0.6)
    assert warp(t)[[0, -1]] == pytest.approx([0, 1], abs=1e-12)
    assert warp.inverse(warp(t)) == pytest.approx(t, abs=1e-12)
    assert warp.slope(t) == pytest.approx((warp(t + 1e-6) - warp(t - 1e-6)) / 2e-6, rel=1e-6)
    change = np.log(warp.slope(t + 1e-6) / warp.slope(t - 1e-6)) / 2e-6
    assert warp.log_slope_derivative(t) == pytest.approx(change, abs=1e-5)
    assert focus_on_arc(t[:60]).is_identity


def test_a_warp_is_not_spent_on_the_way_to_a_far_wall():
    """Steps grow as x does, so a logarithm about the wall at 0 would score best."""
    logs = lfilter([0.1], [1, -0.98], np.random.default_rng(0).standard_normal(2000))
    x = 0.98 * np.exp(logs - logs.max())
    warp = choose_warp(x[:-1], x[1:])
    assert not warp.is_identity and np.ptp(warp(x)) > 0.6
