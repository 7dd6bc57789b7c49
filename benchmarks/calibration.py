"""Simulation-based calibration: where a truth drawn from the prior ranks among the draws.

python -m benchmarks.calibration [SETS]
"""

import sys
from functools import partial

import numpy as np
from scipy.stats import binom

import diffbayes as db
from benchmarks.truth import Truth
from benchmarks.workers import on_all_cores
from diffbayes.bases.warp import Warp
from diffbayes.data.frame import Frame
from diffbayes.priors.coefficients import SHOULDER
from diffbayes.priors.expansion import multipliers

# Nothing in this prior depends on the data.
PRIOR = db.WaveletPrior(
    scale=1.0, levels=5, warp=False, wide=(0.5, 0.7), typical_bound=0.03, bound_spread=0.5
)
DT, LENGTH = 0.01, 1000
POINTS = np.array([0.2, 0.5, 0.8])
NAMES = [f"{curve}({x})" for curve in ("b", "σ²", "μ") for x in POINTS]


def draw_truth(seed: int) -> Truth:
    rng, frame = np.random.default_rng([seed, 2]), Frame(0.0, 1.0, False, DT)
    expansion, prior = PRIOR.arrays(frame, Warp(), 0.0, 5, 1000)
    # The law of a coefficient under a local bound is that of a uniform plus a logistic.
    unit = rng.uniform(-1, 1, expansion.size) + rng.logistic(0, 1 / SHOULDER, expansion.size)
    terms = multipliers(prior.bounds(rng.standard_normal(4)) * unit, expansion.layout)
    x = np.linspace(0, 1, 8193)
    log_sigma2, log_mu = terms @ expansion.features(x).T
    log_mu -= np.log(np.trapezoid(np.exp(log_mu), x))
    sigma2 = np.exp(log_sigma2 + frame.log_sigma2_unit)
    curves = (partial(np.interp, xp=x, fp=values) for values in (log_mu, sigma2))
    return Truth(*curves, (0.0, 1.0), DT, walls=True)


def ranks(seed: int, step_error: float = 1.0) -> np.ndarray:
    """The share of draws below the truth. `step_error` breaks the likelihood's time step."""
    truth = draw_truth(seed)
    path = truth.simulate(LENGTH, seed)
    fit = db.fit(
        path, DT * step_error, domain=(0, 1), prior=PRIOR, draws=250, seed=seed, progress=False
    )
    true = np.r_[truth.drift(POINTS), truth.sigma2(POINTS), np.exp(truth.log_mu(POINTS))]
    draws = np.concatenate(
        [curve(POINTS) for curve in (fit.drift, fit.sigma2, fit.density)], axis=2
    )
    return (draws < true).mean(axis=(0, 1))


def band_p_values(shares: np.ndarray) -> np.ndarray:
    """For each column, the chance that uniform ranks leave the narrowest band that holds these.

    So a value above 0.01 is inside the simultaneous 99% ECDF band (Säilynoja and others, 2022).
    """
    count, levels = len(shares), np.arange(1, 20) / 20
    tails = np.arange(count + 1)[:, None]
    tails = np.minimum(binom.cdf(tails, count, levels), binom.sf(tails - 1, count, levels))

    def extremity(columns: np.ndarray) -> np.ndarray:
        return tails[(columns[:, :, None] <= levels).sum(axis=0), np.arange(19)].min(axis=1)

    chance = extremity(np.random.default_rng(0).random((count, 5000)))
    return (chance <= extremity(shares)[:, None]).mean(axis=1)


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for label, error, sets in (("right", 1.0, count), ("step 10% too long", 1.1, count // 4)):
        shares = np.array(list(on_all_cores(partial(ranks, step_error=error), range(sets))))
        values = band_p_values(shares)
        print(f"Likelihood {label}, {sets} data sets: {np.sum(values > 0.01)} of 9 inside the band")
        print(dict(zip(NAMES, values.round(3).tolist(), strict=True)), flush=True)


if __name__ == "__main__":
    main()
