"""A first guess of the coefficients, from the increments and a density estimate."""

import numpy as np
from scipy.special import logsumexp, softmax

from diffbayes.likelihood.assembly import Experiment
from diffbayes.priors.coefficients import CoefficientPrior
from diffbayes.priors.expansion import Expansion
from diffbayes.sampling.target import Quadratic

_CELLS = 256
# A generous bound and a low smoothness, so that the guess follows the data.
FIRST_HYPER = np.array([0.7, 0.7, -0.5, -0.5])


def first_guess(experiment: Experiment, expansion: Expansion, prior: CoefficientPrior) -> Quadratic:
    """Coefficients, and a rough information matrix to precondition the search from them."""
    edges = expansion.warp.inverse(np.linspace(0, 1, max(_CELLS, 4 * expansion.cells) + 1))
    middles = (edges[1:] + edges[:-1]) / 2
    features = expansion.features(middles)
    counts, biases, log_steps = [], [], []
    for window in experiment.windows:
        data = window.data
        seen = np.histogram(np.clip(data.sample.end, edges[0], edges[-1]), edges)[0]
        counts.append(seen * data.count * experiment.weight / seen.sum())
        biases.append(np.zeros_like(middles) if data.bias is None else data.bias(middles))
        log_steps.append(np.log(window.step(middles)))
    count, log_step = np.array(counts), np.array(log_steps)

    precision = prior.precision(FIRST_HYPER)
    center, information = np.zeros(len(precision)), np.zeros((len(precision),) * 2)
    function, curve = expansion.terms

    own = np.flatnonzero(curve == 0)
    basis = features[:, function[own]]
    block = basis.T @ (count.sum(axis=0)[:, None] * basis) / 2
    target = (count * (-2 * log_step - features[:, -2])).sum(axis=0) / 2
    # The profile is rough, so it is trusted no further than 2,000 transitions would be.
    trust = min(1.0, 2000 / count.sum())
    center[own] = np.linalg.solve(trust * block + np.diag(precision[own]), trust * target @ basis)
    information[np.ix_(own, own)] = block

    # Neighbouring values repeat each other, the more so the smaller the step.
    share = count / count.sum(axis=1, keepdims=True)
    variance = share @ middles**2 - (share @ middles) ** 2 + np.diff(edges).min() ** 2
    fresh = np.minimum((share * np.exp(2 * log_step)).sum(axis=1) / (4 * variance), 1.0)
    own = np.flatnonzero(curve == 1)
    base = features[:, -1] + np.log(np.diff(edges)) - np.array(biases)
    center[own], information[np.ix_(own, own)] = _density_estimate(
        features[:, function[own]], base, count * fresh[:, None], precision[own]
    )
    # What belongs to neither curve is the noise variance, as a share of its range.
    for index in range(expansion.size, len(center)):
        center[index], information[index, index] = -0.3, count.sum() / 20
    return Quadratic(center, np.zeros_like(center), information)


def _density_estimate(
    basis: np.ndarray, base: np.ndarray, counts: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method for histograms (windows, cells) that share one log density."""
    totals = counts.sum(axis=1)

    def objective(coefficients: np.ndarray) -> float:
        log_mass = base + basis @ coefficients
        fit = (counts * (basis @ coefficients)).sum() - totals @ logsumexp(log_mass, axis=1)
        return fit - precision @ coefficients**2 / 2

    coefficients = np.zeros(len(precision))
    for _ in range(40):
        mass = softmax(base + basis @ coefficients, axis=1)
        expected, means = totals @ mass, mass @ basis
        information = basis.T @ (expected[:, None] * basis) - means.T @ (totals[:, None] * means)
        gradient = (counts.sum(axis=0) - expected) @ basis - precision * coefficients
        step = np.linalg.solve(information + np.diag(precision), gradient)
        if step @ gradient < 0.5:
            break
        before = objective(coefficients)
        while objective(coefficients + step) < before:
            step /= 2
        coefficients += step
    return coefficients, information
