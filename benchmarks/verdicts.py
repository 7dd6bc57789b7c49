"""How often `check` objects, rightly and wrongly, and whether derived quantities cover the truth.

python -m benchmarks.verdicts [faults | true | derived]...
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import eigh_tridiagonal
from scipy.stats import binom

import diffbayes as db
from benchmarks import cases
from benchmarks.truth import Truth
from benchmarks.workers import on_all_cores


def with_inertia(seed: int, n: int = 10_000) -> cases.Case:
    """The double well, with a velocity that relaxes in one step."""
    truth, pieces = cases.WELLS, 10
    rng, small, memory = np.random.default_rng(seed), 0.03 / pieces, np.exp(-1 / pieces)
    heat, x, velocity, path = 0.5 / 0.03, 1.0, 0.0, []
    for kick in rng.standard_normal(n * pieces) * np.sqrt(heat * (1 - memory**2)):
        velocity = memory * (velocity - small * heat * 10 * x * (x * x - 1)) + kick
        x += small * velocity
        path.append(x)
    return cases.case_of(truth, np.array(path[::pieces]), dt=0.03)


def sigma_doubles(seed: int, n: int = 10_000) -> cases.Case:
    steps = np.repeat([0.02, 0.08], n // 2)[None]
    return cases.case_of(cases.WELLS, cases.WELLS.runs(steps, seed)[0], dt=0.02)


FAULTS = {
    "noise": lambda seed: cases.noisy(seed, 10_000, None),
    "inertia": with_inertia,
    "jumps": lambda seed: cases.with_jumps(seed, 8.0, 0.005),
    "time": sigma_doubles,
}


def causes_of_fault(job: tuple[str, int]) -> tuple[str, ...]:
    return tuple(FAULTS[job[0]](job[1]).fit(draws=100).check().causes)


def causes_of_truth(seed: int) -> tuple[str, ...]:
    n = (1000, 3000, 10_000, 100_000, 10**6)[seed % 5]
    case = cases.reference(cases.REFERENCE_NAMES[seed % 6], 100 + seed, n)
    return tuple(case.fit(draws=100).check().causes)


def true_quantities(truth: Truth) -> dict[str, float]:
    """By the trapezium rule and a chain of cells, between x = -1 and x = 1."""
    x = np.linspace(-2.2, 2.2, 2201)
    mu, half = np.exp(truth.log_mu(x)), truth.sigma2(x) / 2
    between = slice(600, 1601)
    resistance = cumulative_trapezoid(1 / (mu * half)[between], x[between], initial=0)
    mass = cumulative_trapezoid(mu, x, initial=0)
    flow = np.sqrt(mu * half)[1:] * np.sqrt(mu * half)[:-1] / (x[1] - x[0]) ** 2
    diagonal, off = (np.r_[flow, 0] + np.r_[0, flow]) / mu, -flow / np.sqrt(mu[1:] * mu[:-1])
    return {
        "passage time": np.trapezoid((mass / (mu * half))[between], x[between]),
        "permeability": 1 / (mu[600] * resistance[-1]),
        "committor": resistance[500] / resistance[-1],
        "timescale": 1 / eigh_tridiagonal(diagonal, off, True, "i", (1, 1))[0],
        "free energy": np.log(mass[-1] / mu[1100]),
        "diffusivity": half[1100],
        "barrier": np.log(mu[:1100].max() / mu[between][250:750].min()),
    }


def derived(seed: int) -> dict:
    """Whether each 90% interval covers, and where held-out steps fall in their forecasts."""
    height, tilt, slope = np.random.default_rng(seed).uniform([1.5, -0.5, -0.4], [3.5, 0.5, 0.4])
    truth = Truth(
        lambda x: -height * (x**2 - 1) ** 2 + tilt * x,
        lambda x: np.exp(slope * x),
        (-2.2, 2.2),
        0.1,
    )
    path = truth.simulate(10_400, seed)
    fit = db.fit(path[:10_001], truth.dt, draws=250, progress=False)
    draws = {
        "passage time": fit.first_passage_time(-1, 1),
        "permeability": fit.permeability(-1, 1),
        "committor": fit.committor(-1, 1, 0.0),
        "timescale": fit.timescales(1),
        "free energy": fit.free_energy(0.0),
        "diffusivity": fit.diffusivity(0.0),
        "barrier": fit.wells().barrier_heights.sel(barrier=1, direction="forward"),
    }
    row = {}
    for name, true in true_quantities(truth).items():
        low, high = np.nanquantile(draws[name], [0.05, 0.95])
        row[name] = low <= true <= high
    starts, ends = np.clip(path[10_000:-1:20], *fit.domain), path[10_001::20]
    bounds = np.array(
        [fit.forecast_quantiles(x, truth.dt, [0.05, 0.25, 0.75, 0.95]) for x in starts]
    )
    below = (ends[:, None] < bounds).mean(axis=0)
    return row | {"forecast 90%": below[3] - below[0], "forecast 50%": below[2] - below[1]}


def main() -> None:
    chosen = sys.argv[1:] or ["faults", "true", "derived"]
    if "faults" in chosen:
        jobs = [(name, seed) for name in FAULTS for seed in range(20)]
        found = zip(jobs, on_all_cores(causes_of_fault, jobs), strict=True)
        print("Fault, and causes named:", Counter((job[0], c) for job, c in found), flush=True)
    if "true" in chosen:
        print("True diffusions:", Counter(on_all_cores(causes_of_truth, range(100))), flush=True)
    if "derived" in chosen:
        table = pd.DataFrame(on_all_cores(derived, range(40)))
        hits = table.select_dtypes(bool)
        print(table.mean().round(3).to_string(), f"\nPooled: {hits.to_numpy().mean():.3f}")
        print(f"Smallest one-sided p: {binom.cdf(hits.sum().min(), len(hits), 0.9):.3f}")


if __name__ == "__main__":
    main()
