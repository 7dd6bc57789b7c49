"""The contraction study: its truths, its configuration, and the slopes taken from its results."""

import itertools
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import contraction
from diffbayes.batch.plan import read_plan
from diffbayes.cli import main

ROOT = Path(__file__).resolve().parents[1]
TRUTHS = runpy.run_path(str(ROOT / "models" / "contraction.py"))


@pytest.mark.parametrize(("s", "bound", "interior"), [(2, 4000, True), (3, 4, False)])
def test_every_coefficient_of_a_truth_is_on_the_papers_bound(s, bound, interior):
    truth, x = TRUTHS["model"](s, bound, interior), TRUTHS["GRID"]
    functions, level = TRUTHS["wavelets"](s, interior)
    # Least squares, since quadrature's error would swamp the finest coefficients.
    design = np.c_[functions, np.ones(len(x))] if interior else functions
    curves = -np.log(np.c_[truth.sigma2(x), truth.density(x)])
    found = np.linalg.solve(design.T @ design, design.T @ curves)[: len(level)]
    scaled = np.abs(found) * (2.0 ** (level * (s + 0.5)) * level**2)[:, None]
    assert level.max() >= 8
    assert scaled[:, 0] == pytest.approx(bound, rel=0.01)
    # Normalising μ moves the first spline, which is the constant.
    assert (scaled[:, 1] * 2.0**level)[1:] == pytest.approx(bound, rel=0.01)


def test_each_prior_matches_its_truth(tmp_path):
    plan = read_plan(ROOT / "configs" / "contraction.toml", tmp_path)
    cells = Counter()
    for job in plan.jobs:
        truth, prior = job.source.table.parameters, job.options.prior
        assert (prior.s, prior.bound) == (truth["s"], 2 * truth["bound"])
        assert prior.interior == (TRUTHS["INTERIOR"] if truth["interior"] else None)
        assert max(prior.levels) < TRUTHS["FINEST_LEVEL"]
        cells[truth["interior"], truth["s"], job.source.table.n] += 1
    sizes = [10**power for power in range(3, 8)]
    assert cells == dict.fromkeys(itertools.product((True, False), (2, 3), sizes), 8)


def test_slope_intervals_cover_a_known_power():
    rng, n = np.random.default_rng(0), pd.Series(np.repeat([1e3, 1e4, 1e5], 4))
    ends = np.array(
        [contraction.fitted_slope(n, n**-0.3 * rng.lognormal(0, 0.3, 12))[1:] for _ in range(400)]
    )
    assert np.mean((ends[:, 0] < -0.3) & (ends[:, 1] > -0.3)) == pytest.approx(0.95, abs=0.035)


def test_missing_distances_are_left_out_of_a_slope():
    n = pd.Series([1e3, 1e3, 1e5, 1e7])
    assert contraction.fitted_slope(n, (n**-0.5).where(n < 1e7))[0] == pytest.approx(-0.5)
    assert np.isnan(contraction.fitted_slope(n, n.where(n < 1e4))).all()


def test_a_small_study_gives_slopes_and_a_figure(tmp_path):
    config = tmp_path / "small.toml"
    config.write_text(
        f"""
        simulate.model = '{ROOT / "models" / "contraction.py"}'
        simulate.parameters = {{ s = 2, bound = 2, interior = false }}
        simulate.dt = 0.02
        simulate.replicates = 2
        fit.domain = [0, 1]
        fit.draws = 25
        fit.prior = {{ paper = true, s = 2, bound = 4, interior = false, levels = 4 }}
        score = {{ interval = [0.05, 0.95], spectral = true }}
        output.files = []
        sweep.simulate.n = [1e3, 1e5]
        """
    )
    main(["run", str(config), "-o", str(tmp_path / "out"), "--workers", "1"])
    jobs = contraction.read_jobs(tmp_path / "out" / "results.csv")
    posterior = contraction.slopes(jobs).xs("posterior", level="of")
    assert posterior["theory"].tolist() == pytest.approx([-2 / 7, -1 / 7])
    assert posterior["slope"].between(-0.6, -0.1).all()
    assert contraction.outcomes(jobs)["ESS"].tolist() == [2, 2]
    assert [panel.get_yscale() for panel in contraction.draw(jobs).axes] == ["log", "log"]
