"""Data sets with a known truth, by study. Each is a function of a seed."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import lfilter

import diffbayes as db
from benchmarks.truth import Truth

SHARED = Path(__file__).resolve().parents[2] / "shared"
REFERENCE_NAMES = ("well", "bump", "school", "ou", "cir", "quartic")


class Case(NamedTuple):
    """The arguments of `db.fit`, and the points at which it is scored."""

    truth: Truth
    data: Any
    options: dict[str, Any]
    grid: np.ndarray

    def fit(self, **options: Any) -> "db.Fit":
        return db.fit(self.data, progress=False, **(self.options | options))


def reference_module(name: str) -> ModuleType:
    """`oracle` or `baseline`, from the folder beside the project."""
    if not (SHARED / "reference").is_dir():
        raise SystemExit("This study needs the reference code in ../shared/reference.")
    sys.dont_write_bytecode = True
    sys.path.append(str(SHARED / "reference"))
    return __import__(name)


def case_of(truth: Truth, data: Any, clean: Any = None, **options: Any) -> Case:
    """Scored at 50 points across the central 95% of the `clean` values."""
    values = np.concatenate(data) if isinstance(data, list) else data if clean is None else clean
    known = {"dt": truth.dt, "domain": truth.domain if truth.walls else None}
    grid = np.linspace(*np.nanquantile(values, [0.025, 0.975]), 50)
    return Case(truth, data, known | {"periodic": truth.periodic} | options, grid)


def plain(truth: Truth, seed: int, n: int = 10_000) -> Case:
    return case_of(truth, truth.simulate(n, seed))


@cache
def reference_truth(name: str) -> Truth:
    return Truth(**vars(reference_module("oracle").PROBLEMS[name]))


def reference(name: str, seed: int, n: int = 10_000, **options: Any) -> Case:
    """One of the six reference problems, from their own simulator."""
    path = reference_module("oracle").PROBLEMS[name].simulate(n, seed)
    return case_of(reference_truth(name), path, **options)


def faster(name: str, divisor: int, seed: int) -> Case:
    truth = reference_truth(name)
    return plain(replace(truth, dt=truth.dt / divisor), seed)


def _constant(value: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: np.full_like(x, value)


WELLS = Truth(lambda x: -2.5 * (x**2 - 1) ** 2, lambda x: np.exp(0.3 * x), (-2.2, 2.2), 0.1)
OTHERS = {
    "three wells": Truth(
        lambda x: 1.2 * np.cos(3 * x) - 0.25 * x**2 - 0.01 * x**4,
        lambda x: 1 + 0.5 * np.tanh(x), (-5.5, 5.5), 0.15,
    ),
    "ledge": Truth(
        lambda x: -1.5 * x, lambda x: 0.3 + 0.2 * np.tanh((x - 0.4) / 0.08), (0, 1), 0.02, True
    ),
    "student": Truth(lambda x: -3 * np.log(1 + x**2 / 5), lambda x: 1 + x**2 / 5, (-25, 25), 0.2),
    "logistic": Truth(lambda x: 4 * np.log(x) - 5 * x, lambda x: 0.3 * x**2, (0.02, 7), 0.4),
    "ripples": Truth(
        lambda x: 0.4 * np.sin(14 * x) - x**2, lambda x: np.exp(0.3 * np.cos(7 * x)),
        (-1, 1), 0.01, True,
    ),
    "cusp": Truth(lambda x: -2 * np.hypot(x, 0.15), lambda x: 1 + 0.2 * np.sin(x), (-8, 8), 0.15),
}  # fmt: skip
CIRCLE = Truth(
    lambda x: 1.2 * np.cos(np.radians(2 * x)) + 0.6 * np.sin(np.radians(x)),
    lambda x: 900 * np.exp(0.4 * np.cos(np.radians(x - 40))),
    (-180, 180), 1.0, walls=True, periodic=True,
)  # fmt: skip
BARRIER = Truth(lambda x: -15 * (x**2 - 1) ** 2, lambda x: np.exp(0.4 * x), (-1.7, 1.7), 0.01)
_OU = Truth(lambda x: -(x**2) / 2, _constant(2.0), (-7, 7), 0.05)
_SHAPES = {
    "sigma varies a hundredfold": Truth(
        lambda x: -4.6 * x, lambda x: 1e-4 * np.exp(9.2 * x), (0, 1), 0.3, True
    ),
    "skewed and positive": Truth(
        lambda x: -np.log(x) - np.log(x) ** 2 / 2, lambda x: 2 * x**2, (0.005, 150), 0.1
    ),
    "15 kT barrier": BARRIER,
    "vanishes at a wall": Truth(lambda x: 2 * np.log(x), _constant(1.0), (1e-4, 1), 0.01, True),
    "piles up at a wall": Truth(lambda x: -0.5 * np.log(x), lambda x: x, (1e-3, 1), 0.03, True),
}


def random_problem(shape: str, seed: int) -> Case:
    """Random waves in both curves, with a random n and step. `shape`: "trap", "box" or "ring"."""
    rng = np.random.default_rng([seed, sum(shape.encode())])

    def waves(size: float) -> Callable[[np.ndarray], np.ndarray]:
        k = np.arange(1, 9)
        heights, phases = size * rng.standard_normal(8) / k**1.5, rng.uniform(0, 7, 8)
        return lambda x: np.cos(np.pi * x[..., None] * k + phases) @ heights

    energy, log_sigma2 = waves(rng.uniform(0.3, 3)), waves(rng.uniform(0.1, 0.8))
    stiffness, end = (2.0, 3.2) if shape == "trap" else (0.0, 1.0)
    truth = Truth(
        lambda x: -energy(x) - stiffness * x**2,
        lambda x: np.exp(log_sigma2(x)),
        (-end, end),
        dt=10 ** rng.uniform(-4, -1.2),
        walls=shape != "trap",
        periodic=shape == "ring",
    )
    return plain(truth, seed, int(10 ** rng.uniform(2.7, 4.5)))


def visited_once(seed: int) -> Case:
    """The path leaves a shallow well, and never returns."""
    truth = Truth(lambda x: -6 * (x**2 - 1) ** 2 + 3.5 * x, _constant(1.0), (-1.9, 1.9), 0.02)
    return case_of(truth, truth.simulate(4000, seed, start=-0.9))


def with_jumps(seed: int, size: float = 15.0, share: float = 0.002) -> Case:
    """An Ornstein–Uhlenbeck process that is kicked by `size` step-sds now and then."""
    rng, memory = np.random.default_rng(seed), np.exp(-_OU.dt / 5)
    kicks = rng.standard_normal(10_001)
    kicks += size * rng.choice([-1, 1], len(kicks)) * (rng.random(len(kicks)) < share)
    path = np.empty(len(kicks))
    path[0] = rng.standard_normal()
    for k in range(1, len(path)):
        path[k] = memory * path[k - 1] + np.sqrt(1 - memory**2) * kicks[k]
    return case_of(replace(_OU, dt=_OU.dt / 5), path)


def rounded(seed: int) -> Case:
    path = WELLS.simulate(10_000, seed)
    return case_of(WELLS, np.round(path / 0.2) * 0.2, path)


def restless(truth: Truth, memory: float, seed: int, n: int = 10_000, **options: Any) -> Case:
    """The clock runs at a log-normal rate of mean 1, with this correlation from step to step."""
    kicks = np.random.default_rng([seed, 1]).standard_normal(n)
    log_rate = 0.7 * lfilter([np.sqrt(1 - memory**2)], [1, -memory], kicks)
    steps = truth.dt * np.exp(log_rate - 0.7**2 / 2)
    return case_of(truth, truth.runs(steps[None], seed)[0], **options)


def short_runs(seed: int, runs: int = 2000) -> Case:
    return case_of(WELLS, list(WELLS.runs(np.full((runs, 5), WELLS.dt), seed, start=0.0)))


def missing(seed: int, n: int = 10_000) -> Case:
    path = WELLS.simulate(n, seed)
    return case_of(WELLS, np.where(np.random.default_rng(seed).random(n + 1) < 0.3, np.nan, path))


def uneven(seed: int, n: int = 2000) -> Case:
    steps = np.random.default_rng([seed, 1]).exponential(WELLS.dt, (1, n))
    return case_of(WELLS, WELLS.runs(steps, seed)[0], dt=None, times=np.r_[0, np.cumsum(steps)])


def lagged(seed: int) -> Case:
    truth = replace(WELLS, dt=WELLS.dt / 4)
    return case_of(truth, truth.simulate(20_000, seed), lag=4)


def umbrella(seed: int, windows: int = 20, n: int = 1000, reach: float = 1.3) -> Case:
    truth = replace(BARRIER, dt=0.004)
    biases = [db.Harmonic(center, 200.0) for center in np.linspace(-reach, reach, windows)]
    paths = [truth.biased(bias).simulate(n, 1000 * seed + k) for k, bias in enumerate(biases)]
    return case_of(truth, paths, bias=biases)


def noisy(seed: int, n: int = 2000, noise: Any = "infer") -> Case:
    """The error is as large as one step."""
    truth = replace(WELLS, dt=0.03)
    path = truth.simulate(n, seed)
    sd = float(np.diff(path).std())
    observed = path + sd * np.random.default_rng([seed, 1]).standard_normal(n + 1)
    return case_of(truth, observed, path, noise=sd if noise == "known" else noise)


Maker = Callable[[int], Case]
HARD: dict[str, Maker] = {name: partial(plain, truth) for name, truth in _SHAPES.items()} | {
    "well visited once": visited_once,
    "50 observations": partial(plain, replace(WELLS, dt=0.02), n=49),
    "jumps": with_jumps,
    "rounded": rounded,
}
# Steps are short, since an uneven clock would slow a well that relaxes within a few.
_BRISK = replace(_OU, sigma2=lambda x: 2 * np.exp(0.3 * np.tanh(x)), dt=0.04)
RESTLESS: dict[str, Callable[..., Case]] = {
    "heavy tails": partial(restless, _BRISK, 0.0),
    "calm and active periods": partial(restless, _BRISK, 0.97),
}
FEATURES: dict[str, Maker] = {
    "short runs": short_runs,
    "30% missing": missing,
    "lag 4": lagged,
    "circle": partial(plain, CIRCLE),
    "umbrella": umbrella,
}
COSTLY_FEATURES: dict[str, Maker] = {
    "uneven times": uneven,
    "known noise": partial(noisy, noise="known"),
    "inferred noise": noisy,
    "noise ignored": partial(noisy, noise=None),
}
