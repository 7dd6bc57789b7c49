"""Every timing, beside the baseline's in the same run. Needs Linux and two idle cores.

python -m benchmarks.speed [draws | features | sizes | results | command | real | batch | peers]...
"""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks import cases, peers, timings
from benchmarks.workers import in_new_process

_LONG = 10**6


@cache
def baseline(n: int = 10_000, cores: int = 1) -> float:
    seconds = in_new_process(timings.baseline_gradient, n, cores=cores)
    print(f"Baseline gradient, n = {n:,}, {cores} core(s): {1e3 * seconds:.1f} ms", flush=True)
    return seconds


def _measured(function: Callable[..., dict], *args: Any, cores: int | None = None) -> dict:
    """A row is shown at once, since a section takes minutes."""
    row = in_new_process(function, *args, cores=cores)
    print(*args, {key: float(f"{value:.4g}") for key, value in row.items()}, file=sys.stderr)
    return row


def draws() -> pd.DataFrame:
    jobs = [(name, 10_000, 1) for name in cases.REFERENCE_NAMES]
    jobs += [("well", 10_000, 2), ("well", _LONG, 1), ("well", 100, 1)]
    gradients, rows = cases.reference_module("baseline").GRADIENTS_PER_EFFECTIVE_DRAW, {}
    for name, n, cores in jobs:
        row = _measured(timings.effective_draw, name, n, cores=cores)
        rows[name, n, cores] = row | {
            "times cheaper": 1e3 * gradients * baseline(n) / row["draw ms"]
        }
    return pd.DataFrame(rows).T.rename_axis(["problem", "n", "cores"])


def features() -> pd.DataFrame:
    """Gradients on one core. The longer series shows which of them are free of n."""
    rows = {}
    for name in timings.FEATURES:
        row = _measured(timings.feature, name, 10_000, True, cores=1)
        longer = 30_000 if name in ("uneven times", "noise") else 100_000
        again = _measured(timings.feature, name, longer, False, cores=1)
        rows[name] = row | {
            "in baseline gradients": row["gradient ms"] / 1e3 / baseline(),
            "longer n": longer,
            "its gradient ms": again["gradient ms"],
            "its elements": again["elements"],
        }
    return pd.DataFrame(rows).T


def sizes() -> pd.DataFrame:
    lengths = (100, 10**4, 10**6, 10**7, 10**8)
    return pd.DataFrame([_measured(timings.memory_mapped, n) for n in lengths], lengths)


def results() -> pd.DataFrame:
    """In baseline gradients at the same n."""
    seconds = {n: pd.Series(in_new_process(timings.results, n)) for n in (10_000, _LONG)}
    return pd.DataFrame({n: own / baseline(n, 2) for n, own in seconds.items()})


def command() -> pd.DataFrame:
    """From the start of the process to the written report, with an empty cache at first."""
    rows = {}
    with TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder) / "cache")}
        calls = {"--help": ["--help"]}
        for label, seed in (("first file", 20), ("second file", 21)):
            path = Path(folder) / f"{seed}.csv"
            pd.DataFrame({"x": cases.WELLS.simulate(10_000, seed)}).to_csv(path, index=False)
            calls[label] = ["fit", str(path), "--dt", "0.1", "-o", str(path.with_suffix(""))]
        for label, words in calls.items():
            words = [sys.executable, "-m", "diffbayes", *words]
            seconds = timings.timed(
                subprocess.run, words, env=environment, check=True, capture_output=True
            )[0]
            rows[label] = {"seconds": seconds, "baseline gradients": seconds / baseline(cores=2)}
    return pd.DataFrame(rows).T


def real() -> pd.DataFrame:
    names = list(timings.real.SERIES)
    table = pd.DataFrame([_measured(timings.real_series, name) for name in names], names)
    return table.assign(**{"baseline gradients": table["cold s"] / baseline(cores=2)})


def batch() -> pd.DataFrame:
    subprocess.run([sys.executable, "-m", "benchmarks.batch"], check=True)
    return pd.DataFrame()


SECTIONS = {part.__name__: part for part in (draws, features, sizes, results, command, real, batch)}
SECTIONS["peers"] = lambda: in_new_process(peers.compare, cores=1)


def main() -> None:
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # cold means cold
    for name in sys.argv[1:] or SECTIONS:
        if len(table := SECTIONS[name]()):
            print(f"\n{name}\n{table.to_string(float_format='{:.4g}'.format)}\n", flush=True)


if __name__ == "__main__":
    main()
