import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from diffbayes.bases.daubechies import (
    DaubechiesBasis,
    first_level,
    holder_exponent,
    order_for,
    truncation_levels,
)
from diffbayes.errors import InputError

INTERIOR = (0.1, 0.9)


@pytest.mark.parametrize("order", [9, 13, 20])
def test_the_basis_is_orthonormal_with_vanishing_moments(order):
    basis = DaubechiesBasis(order, INTERIOR, 7)
    t = (np.arange(10_007) + 0.5) / 10_007
    values = basis(t)
    assert_allclose(values.T @ values / len(t), np.eye(basis.size), atol=1e-8)
    assert_allclose(np.vander(t, order).T @ values / len(t), 0, atol=1e-8)


def test_values_match_the_cascade_of_pywavelets():
    basis = DaubechiesBasis(9, INTERIOR, 5)
    _, wavelet, x = pywt.Wavelet("db9").wavefun(level=16)
    values = basis((x[::64] + basis.shifts[0]) / 32)[:, 0]
    assert_allclose(values / np.sqrt(32), wavelet[::64], atol=5e-4)


@pytest.mark.parametrize(("order", "derivative"), [(9, 1), (9, 2), (13, 2), (13, 3), (20, 3)])
def test_derivatives_match_differences(order, derivative):
    basis = DaubechiesBasis(order, INTERIOR, 6)
    t, step = np.random.default_rng(0).uniform(0, 1, 500), 1e-6
    difference = (basis(t + step, derivative - 1) - basis(t - step, derivative - 1)) / (2 * step)
    exact = basis(t, derivative)
    assert_allclose(exact, difference, atol=1e-4 * np.abs(exact).max())


def test_the_index_set_is_every_wavelet_that_fits_and_no_other():
    basis = DaubechiesBasis(9, (0.125, 0.8), 7)
    expected = [
        (level, k)
        for level in range(8)
        for k in range(2**level)
        if k / 2**level >= 0.125 and (k + 17) / 2**level <= 0.8
    ]
    assert list(zip(basis.levels, basis.shifts, strict=True)) == expected
    assert basis.size == len(expected)
    assert first_level(9, (0.125, 0.8)) == expected[0][0] == 5


@pytest.mark.parametrize("derivative", range(4))
def test_everything_vanishes_outside_the_interior(derivative):
    t = np.concatenate([np.linspace(-0.2, 0.1, 50), np.linspace(0.9, 1.2, 50)])
    assert not DaubechiesBasis(9, INTERIOR, 7)(t, derivative).any()


def test_the_order_gives_s_plus_one_derivatives():
    assert_allclose(holder_exponent(2), 2 - np.log2(1 + np.sqrt(3)))
    assert [order_for(s) for s in (2, 3, 4)] == [9, 13, 17]
    assert np.all(np.diff([holder_exponent(order) for order in range(2, 31)]) > 0.2)


def test_truncation_grows_with_n_and_meets_the_bound_of_the_proposition():
    assert truncation_levels(1000, 2, 9, INTERIOR) == (7, 7)  # ε = 0.068, l₀ = 5
    assert truncation_levels(10**7, 2, 9, INTERIOR) == (9, 9)  # ε = 0.0015
    for n in 10 ** np.arange(1, 9):
        level = min(truncation_levels(n, 3, 13, INTERIOR)) - first_level(13, INTERIOR)
        assert 2.0 ** (-4 * level) <= n ** (-4 / 9) * np.log(n) ** (2 / 9) < 2.0 ** (4 - 4 * level)


def test_equal_bases_hash_alike():
    assert len({DaubechiesBasis(9, [0.1, 0.9], 6), DaubechiesBasis(9, INTERIOR, 6)}) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DaubechiesBasis(9, INTERIOR, 4), "index set is empty. Use levels up to 5"),
        (lambda: DaubechiesBasis(9, (0.5, 0.5 + 1e-9), 8), "index set is empty"),
        (lambda: DaubechiesBasis(9, (0.0, 1.0), 6), "0 < A < B < 1"),
        (lambda: DaubechiesBasis(1, INTERIOR, 6), "order"),
        (lambda: DaubechiesBasis(9, INTERIOR, 6.5), "whole number"),
        (lambda: DaubechiesBasis(4, INTERIOR, 6)([0.5], 2), "order 0 to 1"),
        (lambda: order_for(1.5), "2 or more"),
        (lambda: order_for(12), "smooth enough"),
        (lambda: truncation_levels(1, 2, 9, INTERIOR), "2 or more observations"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
