"""A quick, seeded version of the studies in benchmarks/."""

from dataclasses import replace

import numpy as np
import pytest

import diffbayes as db
from benchmarks import calibration, cases
from benchmarks.validation import score

MAKERS = cases.HARD | cases.FEATURES | {
    "uneven times": lambda seed: cases.uneven(seed, 500),
    "umbrella": lambda seed: cases.umbrella(seed, n=300),
    "inferred noise": lambda seed: cases.noisy(seed, 1000),
    "tiny steps": lambda seed: cases.plain(replace(cases.WELLS, dt=1e-4), seed),
}  # fmt: skip


@pytest.mark.parametrize("name", list(MAKERS))
def test_a_default_fit_passes_and_is_near_the_truth(name):
    case = MAKERS[name](0)
    fit = case.fit()
    assert fit.diagnostics.ok, fit.diagnostics
    grid = np.clip(case.grid, *fit.domain)
    for estimate, truth in ((fit.drift, case.truth.drift), (fit.sigma2, case.truth.sigma2)):
        draws = estimate(grid).values
        z = (draws.mean(axis=(0, 1)) - truth(grid)) / draws.std(axis=(0, 1))
        assert np.sqrt(np.mean(z**2)) < 3
    assert ("jumps" in fit.check().causes) == (name == "jumps") == (fit.diagnostics.unexplained > 5)
    assert fit.check().ok or name in ("jumps", "rounded")


def test_ignoring_noise_fails():
    case = cases.noisy(0, noise=None)
    assert score(case, case.fit(draws=100))["cover σ²"] < 0.2


def test_ranks_are_uniform_unless_the_likelihood_is_broken():
    right = np.array([calibration.ranks(seed) for seed in range(16)])
    broken = np.array([calibration.ranks(seed, step_error=1.3) for seed in range(6)])
    assert calibration.band_p_values(right).min() > 0.01 / 9
    assert calibration.band_p_values(broken).min() < 0.01 / 9


def test_independent_values_bound_sigma2_only_from_below():
    values = np.random.default_rng(0).standard_normal(1000)
    fit = db.fit(values, 1.0, progress=False)
    assert not fit.diagnostics.sigma2_identified
    assert ["only a lower bound" in problem for problem in fit.diagnostics.problems] == [True]
    x = np.linspace(-1.5, 1.5, 7)
    density = fit.density(x).mean(("chain", "draw")).values
    assert density == pytest.approx(np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), rel=0.12)
    assert 2 < float(fit.sigma2(0.0).quantile(0.02)) < 20 < float(fit.sigma2(0.0).quantile(0.9))


def test_two_wells_on_a_short_arc_across_the_seam(tmp_path):
    angles = 178 + 7 * cases.WELLS.simulate(5000, 0)
    fit = db.fit(angles, 0.1, domain=(-180, 180), periodic=True, progress=False)
    assert fit.diagnostics.ok and fit.diagnostics.weight_efficiency > 0.5
    x = np.array([171, 178, -175])
    assert np.diff(fit.free_energy(x).mean(("chain", "draw"))) == pytest.approx(
        [2.5, -2.5], abs=0.4
    )
    sigma2 = fit.sigma2(x).mean(("chain", "draw")).values
    assert sigma2 == pytest.approx(49 * np.exp([-0.3, 0, 0.3]), rel=0.15)
    assert fit.check().ok
    fit.save(tmp_path / "fit.nc")
    assert db.load(tmp_path / "fit.nc").drift(x).equals(fit.drift(x))


def test_the_mode_search_does_not_leap_on_a_false_promise(oracle):
    fit = cases.reference("bump", 185, 1000).fit()
    assert fit.diagnostics.ok and fit.draws.parameters["bound"].median() < 1


def test_winding_fails_the_diagnostics():
    angles = np.cumsum(np.random.default_rng(0).normal(2.0, 25.0, 5000))
    fit = db.fit(angles, 1.0, domain=(-180, 180), periodic=True, progress=False)
    assert ["winds round" in problem for problem in fit.diagnostics.problems] == [True]


def test_a_bound_that_is_too_tight_fails_the_diagnostics(well_path):
    fit = db.fit(well_path, 0.25, prior=db.WaveletPrior(bound=0.01, s=3), draws=50, progress=False)
    assert any("against the prior's bound" in problem for problem in fit.diagnostics.problems)
