"""Default fits of real series, against the figures published with them."""

import numpy as np
import pytest

import diffbayes as db
from benchmarks.real import SERIES

pytestmark = pytest.mark.usefixtures("shared_data")


def fit_of(name):
    return db.fit(**SERIES[name](), progress=False)


def mean(draws):
    return draws.mean(("chain", "draw")).values


def test_the_ice_core_has_two_climate_states():
    fit = fit_of("NGRIP log Ca")
    assert fit.diagnostics.ok
    assert mean(fit.wells().positions) == pytest.approx([3.8, 5.6], abs=0.2)
    assert mean(fit.sigma2([3.8, 5.6])).mean() == pytest.approx(0.006, rel=0.3)


def test_the_check_finds_the_noise_in_d18o():
    fit = fit_of("NGRIP d18O")
    assert fit.diagnostics.ok and "noise" in fit.check().causes


@pytest.mark.parametrize(
    ("name", "x", "sigma2", "factor"),
    [
        ("VIX", [13.7, 17.6, 22.9], [0.6, 1.4, 2.1], 1.43),
        ("T-bill", [2.1, 4.2, 5.9], [0.0015, 0.0025, 0.0037], 2),
    ],
)
def test_series_with_jumps_and_ties(name, x, sigma2, factor):
    fit = fit_of(name)
    assert fit.diagnostics.ok and fit.diagnostics.unexplained > 10
    assert np.abs(np.log(mean(fit.sigma2(x)) / sigma2)).max() < np.log(factor)
    # Calm and active years once gave σ² ripples, inside thin bands.
    assert np.all(np.diff(mean(fit.sigma2(np.linspace(x[0], x[-1], 30)))) > 0)


def test_almost_independent_angles_keep_even_weights():
    found = fit_of("alanine phi, state B").diagnostics
    assert not found.sigma2_identified and len(found.problems) == 1
    assert found.weight_efficiency > 0.3 and found.elements <= 40


def test_monthly_rates_need_no_exact_gradients():
    """One step at the lowest rates may or may not be a jump, which gives σ² a shoulder there."""
    fit = fit_of("Irates")
    assert fit.diagnostics.ok and fit.diagnostics.weight_efficiency > 0.1
    assert mean(fit.sigma2([2.1, 4.5, 6.8])) == pytest.approx([0.8, 1.4, 3.2], rel=0.3)


def test_the_dihedral_windows_match_mbar():
    fit = fit_of("chi windows")
    energy = mean(fit.free_energy([175, -125, -65, 5, 65, 115]))
    assert energy - energy[0] == pytest.approx([0, 12.4, 2.0, 15.0, 5.2, 8.9], abs=1)
