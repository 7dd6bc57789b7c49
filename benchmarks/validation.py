"""Coverage, error and diagnostics of default fits, on data with a known truth.

python -m benchmarks.validation [STUDY...] [--seeds N]
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import gmean, ttest_1samp

from benchmarks import cases
from benchmarks.workers import on_all_cores
from diffbayes.sampling.convergence import rhat_and_ess


def _references(**options):
    return {name: partial(cases.reference, name, **options) for name in cases.REFERENCE_NAMES}


def _faster(divisor):
    return {name: partial(cases.faster, name, divisor) for name in cases.REFERENCE_NAMES}


# Each study's problems, and its number of seeds.
STUDIES = {
    "reference": (_references(), 20),
    "n=500": (_references(n=500), 5),
    "n=1000": (_references(n=1000), 3),
    "n=1e6": (_references(n=10**6), 5),
    "dt/30": (_faster(30), 5),
    "dt/1000": (_faster(1000), 5),
    "no-domain": (dict(list(_references(domain=None).items())[:3]), 10),
    "others": ({name: partial(cases.plain, truth) for name, truth in cases.OTHERS.items()}, 5),
    "random": ({k: partial(cases.random_problem, k) for k in ("trap", "box", "ring")}, 10),
    "hard": (cases.HARD, 10),
    "restless": (cases.RESTLESS, 10),
    "restless-plain": ({k: partial(make, dispersion=1) for k, make in cases.RESTLESS.items()}, 10),
    "features": (cases.FEATURES, 20),
    "costly-features": (cases.COSTLY_FEATURES, 8),
}


def score(case: cases.Case, fit) -> dict:
    """Coverage of 90% bands, the relative error of the mean, and convergence, on the grid."""
    row, grid = {}, np.clip(case.grid, *fit.domain)
    curves = {"b": (fit.drift, case.truth.drift), "σ²": (fit.sigma2, case.truth.sigma2)}
    draws = []
    for name, (estimate, truth) in curves.items():
        values, true = estimate(grid).values, truth(grid)
        low, high = np.quantile(values, [0.05, 0.95], axis=(0, 1))
        row[f"cover {name}"] = np.mean((low <= true) & (true <= high))
        row[f"error {name}"] = np.linalg.norm(values.mean(axis=(0, 1)) - true) / np.linalg.norm(
            true
        )
        draws.append(values.transpose(2, 0, 1))
    rhat, ess = rhat_and_ess(np.concatenate(draws))
    found = fit.diagnostics
    return row | {
        "rhat": rhat.max(),
        "ess": ess.min(),
        "divergences": found.divergences,
        "mesh error": found.discretisation_error,
        "dispersion": found.dispersion,
        "efficiency": found.weight_efficiency or 1.0,
        "ok": found.ok,
        "problem": "; ".join(problem[:40] for problem in found.problems),
    }


def run(job: tuple[str, str, int]) -> dict:
    study, name, seed = job
    case = STUDIES[study][0][name](seed)
    start = time.process_time()
    fit = case.fit(seed=seed)
    seconds = time.process_time() - start
    return {"name": name, "seed": seed, "seconds": seconds} | score(case, fit)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """`p` tests whether coverage is below 90%, with seeds as the units."""
    groups = rows.groupby("name", sort=False)
    means, medians = ["cover b", "cover σ²", "ok"], ["error b", "error σ²", "seconds"]
    worst = {"rhat": "max", "ess": "min", "divergences": "max", "mesh error": "max"}
    worst |= {"dispersion": "max", "efficiency": "min"}
    how = dict.fromkeys(means, "mean") | dict.fromkeys(medians, "median") | worst
    table = groups.agg(how)
    table.loc["all"] = table.agg(how | dict.fromkeys(medians, gmean))
    both = (rows["cover b"] + rows["cover σ²"]) / 2
    table["p"] = both.groupby(rows["name"]).agg(
        lambda c: ttest_1samp(c, 0.9, alternative="less")[1]
    )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--seeds", type=int, help="in place of each study's own number")
    arguments = parser.parse_args()
    for study in arguments.studies or STUDIES:
        problems, seeds = STUDIES[study]
        jobs = [
            (study, name, seed) for name in problems for seed in range(arguments.seeds or seeds)
        ]
        rows = pd.DataFrame(on_all_cores(run, jobs))
        print(f"\n{study}\n{summarise(rows).round(3).to_string()}")
        if study == "reference":
            errors = summarise(rows[rows["seed"] < 3]).loc["all", ["error b", "error σ²"]]
            print("Seeds 0 to 2, as for the peers:", errors.round(4).to_dict())
        odd = ~rows["ok"] | (rows["rhat"] > 1.01) | (rows["seconds"] > 30)
        if odd.any():
            print(rows[odd][["name", "seed", "seconds", "rhat", "ess", "problem"]].to_string())
        print(end="", flush=True)


if __name__ == "__main__":
    main()
