"""Single measurements of speed. Each is meant for a process of its own."""

import resource
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

import diffbayes as db
from benchmarks import cases, real
from benchmarks.validation import score
from diffbayes.api.intake import observe
from diffbayes.api.options import Options
from diffbayes.runtime import numerics
from diffbayes.sampling.calibration import calibrate
from diffbayes.sampling.problem import Problem

FEATURES: dict[str, Callable[[int, int], cases.Case]] = {
    "plain": partial(cases.plain, cases.WELLS),
    "many series": lambda seed, n: cases.short_runs(seed, n // 5),
    "30% missing": cases.missing,
    "circle": partial(cases.plain, cases.CIRCLE),
    "5 windows": lambda seed, n: cases.umbrella(seed, 5, n // 5, reach=0.3),
    "20 windows": lambda seed, n: cases.umbrella(seed, 20, n // 20),
    "uneven times": cases.uneven,
    "noise": cases.noisy,
}


def timed(function: Callable, *args, **options) -> tuple[float, object]:
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def baseline_gradient(n: int) -> float:
    return cases.reference_module("baseline").gradient_seconds(n, 40 if n < 10**5 else 10)


def effective_draw(name: str, n: int) -> dict:
    """A later fit, on new data, over its smallest ESS of b and σ². Medians are of five such."""
    cold, rows = timed(cases.reference(name, 20, n).fit)[0], []
    for case in (cases.reference(name, seed, n) for seed in range(21, 26)):
        seconds, fit = timed(case.fit)
        ess = score(case, fit)["ess"]
        rows.append([seconds, ess, 1e3 * seconds / ess])
    warm, ess, draw = np.median(rows, axis=0)
    return {"cold s": cold, "warm s": warm, "ESS": ess, "draw ms": draw, "MB": peak_megabytes()}


def feature(name: str, n: int, whole: bool) -> dict:
    """One gradient on the mesh that a fit would choose, and if `whole`, a cold and a warm fit."""
    case, row = FEATURES[name](20, n), {}
    if whole:
        row = {"cold s": timed(case.fit)[0], "warm s": timed(FEATURES[name](21, n).fit)[0]}
    given = dict(case.options)
    times, bias = given.pop("times", None), given.pop("bias", None)
    options = Options(**given)
    problem = Problem(observe(case.data, times, bias, options), options.noise, options.prior)
    with numerics():
        setting = calibrate(problem, np.random.default_rng(0))
        calls = [
            timed(setting.likelihood.value_and_gradient, setting.laplace.mean)[0] for _ in range(15)
        ]
    elements = setting.discretisation.elements
    return {
        "gradient ms": 1e3 * np.median(calls),
        "elements": elements,
        **row,
        "MB": peak_megabytes(),
    }


def memory_mapped(n: int) -> dict:
    """An Ornstein–Uhlenbeck path. The file's own pages are not counted as allocated."""
    with TemporaryDirectory() as folder:
        path, rng = Path(folder) / "long.npy", np.random.default_rng(0)
        values, state = np.lib.format.open_memmap(path, "w+", np.float64, (n,)), np.zeros(1)
        for first in range(0, n, 10**6):
            kicks = rng.standard_normal(min(10**6, n - first))
            values[first : first + 10**6], state = lfilter([0.6], [1, -0.8], kicks, zi=state)
        del values
        allocated, done = [], threading.Event()

        def watch() -> None:
            while not done.wait(0.05):
                status = Path("/proc/self/status").read_text()
                allocated.append(int(status.split("RssAnon:")[1].split()[0]) / 1024)

        threading.Thread(target=watch, daemon=True).start()
        seconds, fit = timed(db.fit, db.read(path, dt=1.0), progress=False)
        done.set()
    return {"cold s": seconds, "allocated MB": max(allocated), "ok": fit.diagnostics.ok}


def results(n: int) -> dict:
    """Seconds for a warm call of each thing that a fit gives."""
    fit = cases.reference("well", 20, n).fit()
    with TemporaryDirectory() as folder:
        calls = {
            "free_energy": lambda f: f.free_energy(),
            "diffusivity": lambda f: f.diffusivity(),
            "first_passage_time": lambda f: f.first_passage_time(0.25, 0.75),
            "permeability": lambda f: f.permeability(0.25, 0.75),
            "committor": lambda f: f.committor(0.25, 0.75),
            "timescales": lambda f: f.timescales(3),
            "wells": lambda f: f.wells(),
            "forecast": lambda f: f.forecast(0.3, 0.05),
            "check": lambda f: f.check(),
            "report": lambda f: f.report(Path(folder) / "report.html"),
        }
        seconds = {}
        for name, call in calls.items():
            for _ in range(2):
                # A fresh copy remembers no earlier result.
                copy = db.Fit(fit.draws, fit.observations, fit.diagnostics, fit.settings)
                seconds[name] = timed(call, copy)[0]
    return seconds


def real_series(name: str) -> dict:
    """It also writes the plot to out/real, and prints figures to compare with published ones."""
    seconds, fit = timed(db.fit, **real.SERIES[name](), progress=False)
    found, megabytes = fit.diagnostics, peak_megabytes()
    Path("out/real").mkdir(parents=True, exist_ok=True)
    fit.plot().savefig(f"out/real/{name}.png")
    print(
        name,
        f"{seconds:.0f} s",
        real.published_figures(name, fit),
        list(fit.check().causes),
        flush=True,
    )
    return {
        "cold s": seconds,
        "MB": megabytes,
        "ok": found.ok,
        "elements": found.elements,
        "unexplained": found.unexplained,
        "dispersion": found.dispersion,
        "mesh doubling": real.mesh_doubling(fit),
    }
