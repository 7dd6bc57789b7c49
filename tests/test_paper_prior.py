import numpy as np
import pytest

import diffbayes as db
from benchmarks.truth import Truth
from diffbayes.data.frame import Frame
from diffbayes.priors.expansion import multipliers

UNIT = Frame(0.0, 1.0, False, 1.0)
X = np.linspace(0, 1, 8193)


def draw(prior, seed):
    """log σ², log μ and b on X."""
    expansion, arrays = prior.arrays(UNIT, 10_000)
    unit = np.random.default_rng(seed).uniform(-1, 1, expansion.size)
    terms = multipliers(arrays.bounds(np.zeros(4)) * unit, expansion.layout)
    log_sigma2, log_mu = terms @ expansion.features(X).T
    return log_sigma2, log_mu, np.exp(log_sigma2) * (expansion.feature_slopes(X) @ terms.sum(0)) / 2


def test_the_weights_are_the_papers():
    expansion, arrays = db.WaveletPrior.paper(s=2, bound=3, levels=(6, 5)).arrays(UNIT, 1000)
    function, curve = expansion.terms
    level = expansion.basis.levels[function]
    assert (level[curve == 0].max(), level[curve == 1].max()) == (6, 5)
    expected = 3 * 2.0 ** (-level * (2.5 + curve)) / level**2
    assert arrays.bounds(np.ones(4)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_draws_lie_in_the_papers_class(seed):
    log_sigma2, log_mu, drift = draw(db.WaveletPrior.paper(s=2, levels=6), seed)
    outside = (X < 0.1) | (X > 0.9)
    assert np.abs([log_sigma2[outside], log_mu[outside], drift[outside]]).max() < 1e-12
    assert 0.001 < np.abs(log_sigma2).max() < 1
    expected = np.gradient(np.exp(log_sigma2 + log_mu), X) / np.exp(log_mu) / 2
    assert drift == pytest.approx(expected, abs=1e-3 * np.abs(drift).max())


def test_an_empty_index_set_is_refused():
    with pytest.raises(db.InputError, match="level"):
        db.WaveletPrior.paper(s=2, levels=3)


def test_a_fit_recovers_a_truth_drawn_from_it():
    prior, dt = db.WaveletPrior.paper(s=2, bound=8000, levels=5), 2e-6
    log_sigma2, log_mu, _ = draw(prior, 0)
    curves = (lambda x, v=values: np.interp(x, X, v) for values in (log_mu, np.exp(log_sigma2)))
    truth = Truth(*curves, (0.0, 1.0), dt)
    path = truth.simulate(20_000, 0, start=0.5)
    fit = db.fit(path, dt, domain=(0, 1), prior=prior, draws=300, progress=False)
    assert fit.diagnostics.discretisation_error < 0.1
    x = np.linspace(*np.quantile(path, [0.05, 0.95]), 60)
    error = fit.sigma2(x).mean(("chain", "draw")).values - truth.sigma2(x)
    assert np.linalg.norm(error) < 0.4 * np.linalg.norm(truth.sigma2(x) - 1)
    assert np.abs(error / fit.sigma2(x).std(("chain", "draw"))).max() < 4
