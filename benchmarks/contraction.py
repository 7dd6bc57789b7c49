"""The slopes and the figure of the contraction study, from its results.csv.

diffbayes run configs/contraction.toml
python -m benchmarks.contraction out/contraction/results.csv --figure contraction.png
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

CURVES = {"sigma2": "σ²", "drift": "b"}
ESTIMATORS = {"l2": "posterior", "mean_l2": "posterior mean", "spectral_l2": "spectral"}
BASES = {True: "interior", False: "whole interval"}
# What marks each cause in a job's `problems`.
CAUSES = {
    "R-hat": "R-hat",
    "ESS": "effective sample size",
    "divergences": "diverged",
    "mesh": "finest mesh",
    "bound": "prior's bound",
}


def read_jobs(path: Path) -> pd.DataFrame:
    jobs = pd.read_csv(path).rename(columns={"simulate.parameters.s": "s", "simulate.n": "n"})
    return jobs.assign(basis=jobs["simulate.parameters.interior"].map(BASES))


def theoretical_slope(curve: str, s: float) -> float:
    return -(s if curve == "sigma2" else s - 1) / (2 * s + 3)


def fitted_slope(n: pd.Series, distance: pd.Series) -> tuple[float, float, float]:
    """That of log distance on log n by least squares, and the ends of its 95% t interval."""
    n, distance = n[distance.notna()], distance.dropna()
    if n.nunique() < 2 or len(n) < 3:
        return np.nan, np.nan, np.nan
    line = stats.linregress(np.log(n), np.log(distance))
    margin = stats.t.ppf(0.975, len(n) - 2) * line.stderr
    return line.slope, line.slope - margin, line.slope + margin


def slopes(jobs: pd.DataFrame) -> pd.DataFrame:
    """Every job with a distance counts, so that failed diagnostics select nothing."""
    rows = {}
    for (basis, s), group in jobs.groupby(["basis", "s"]):
        for curve, estimator in itertools.product(CURVES, ESTIMATORS):
            distance = group[f"{curve}_{estimator}"]
            rows[basis, s, curve, ESTIMATORS[estimator]] = (
                theoretical_slope(curve, s),
                *fitted_slope(group["n"], distance),
                distance.count(),
            )
    table = pd.DataFrame(rows.values(), columns=["theory", "slope", "low", "high", "jobs"])
    return table.set_index(pd.MultiIndex.from_tuples(rows, names=["basis", "s", "curve", "of"]))


def typical_distances(jobs: pd.DataFrame) -> pd.DataFrame:
    """Geometric means over replicates."""
    columns = [f"{curve}_{estimator}" for curve in CURVES for estimator in ESTIMATORS]
    return np.exp(
        np.log(jobs.set_index(["basis", "s", "n"])[columns]).groupby(level=[0, 1, 2]).mean()
    )


def outcomes(jobs: pd.DataFrame) -> pd.DataFrame:
    """How many jobs ended in each status, and how many failed each diagnostic."""
    problems = jobs["problems"].fillna("").astype(str)
    causes = pd.DataFrame({name: problems.str.contains(mark) for name, mark in CAUSES.items()})
    counts = pd.get_dummies(jobs["status"]).join(causes)
    return counts.groupby([jobs["basis"], jobs["s"], jobs["n"]]).sum()


def draw(jobs: pd.DataFrame) -> Figure:
    problems = list(jobs.groupby(["basis", "s"]))
    figure = Figure(figsize=(2.9 * len(problems), 5.8), layout="constrained")
    axes = figure.subplots(len(CURVES), len(problems), sharex=True, squeeze=False)
    for column, ((basis, s), group) in zip(axes.T, problems, strict=True):
        for panel, curve in zip(column, CURVES, strict=True):
            _draw_panel(panel, group, curve, s)
        column[0].set_title(f"{basis}, s = {s:g}")
        column[-1].set_xlabel("n")
    for panel, symbol in zip(axes[:, 0], CURVES.values(), strict=True):
        panel.set_ylabel(f"L² distance to {symbol}")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _draw_panel(panel: Axes, group: pd.DataFrame, curve: str, s: float) -> None:
    typical = typical_distances(group).droplevel(["basis", "s"])
    for index, (estimator, label) in enumerate(ESTIMATORS.items()):
        column, color = f"{curve}_{estimator}", f"C{index}"
        beside = 1.15 ** (index - 1)  # or the estimators' dots would hide one another
        panel.loglog(beside * group["n"], group[column], ".", color=color, alpha=0.4, markersize=4)
        panel.loglog(typical[column], color=color, label=label)
    # The theorem leaves the constant free, so the line goes through the posterior's centre.
    posterior, slope = typical[f"{curve}_l2"].dropna(), theoretical_slope(curve, s)
    rate = posterior.index.to_numpy(float) ** slope
    rate *= stats.gmean(posterior / rate)
    panel.loglog(posterior.index, rate, "k--", linewidth=1, label="theoretical slope")
    # Poles of the spectral estimate would flatten everything else.
    panel.set_ylim(typical[f"{curve}_mean_l2"].min() / 3, 5 * posterior.max())
    power = f"{-slope * (2 * s + 3):g}/{2 * s + 3:g}"
    panel.text(0.04, 0.04, f"theory: $n^{{-{power}}}$", transform=panel.transAxes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--figure", type=Path, help="where to save the figure")
    parser.add_argument("--least-n", type=float, default=0, help="leave out shorter paths")
    arguments = parser.parse_args()
    jobs = read_jobs(arguments.results)
    jobs = jobs[jobs["n"] >= arguments.least_n]
    print(slopes(jobs).to_string(float_format="{:.3f}".format), end="\n\n")
    print(typical_distances(jobs).to_string(float_format="{:.3g}".format), end="\n\n")
    print(outcomes(jobs).to_string())
    if arguments.figure:
        draw(jobs).savefig(arguments.figure, dpi=110)


if __name__ == "__main__":
    main()
