from dataclasses import replace

import numpy as np
import pytest

import diffbayes as db
from benchmarks import cases, verdicts


@pytest.mark.parametrize("fault", list(verdicts.FAULTS))
def test_a_fault_is_caught_and_named(fault):
    assert verdicts.causes_of_fault((fault, 0)) == (fault,)


def test_residuals_are_those_of_the_transition_density(well_fit, well_path):
    from scipy.special import ndtr

    from diffbayes.curves.diffusion import DrawnDiffusion

    mean = DrawnDiffusion(well_fit._typical)
    for row in range(3):
        y = np.linspace(well_fit.domain[0], well_path[row + 1], 2001)
        below = np.trapezoid(mean.transition_density(0.25, well_path[row], y), y)
        assert ndtr(well_fit.check().residuals.z[row]) == pytest.approx(below, abs=1e-4)


def test_filled_gaps_are_named(well_path):
    filled = np.repeat(well_path[:3000], np.resize([1, 1, 1, 1, 3], 3000))
    assert "repeats" in db.fit(filled, 0.25, draws=50, progress=False).check().causes


def test_a_lag_scan_passes_over_inertia_and_a_lag_that_fails():
    case = verdicts.with_inertia(0)
    scan = db.lag_scan(case.data, 0.03, lags=(1, 8, 5000), progress=False)
    assert list(scan.fits) == [1, 8] and "too short" in scan.failures[5000]
    assert scan.suggested != 1 and scan.table["diffusivity"].is_monotonic_increasing
    assert len(scan.plot().axes) == 2


def test_a_lag_scan_of_a_true_diffusion_suggests_lag_1():
    path = replace(cases.WELLS, dt=0.05).simulate(10_000, 0)
    assert db.lag_scan(path, 0.05, lags=(1, 2), progress=False).suggested == 1
