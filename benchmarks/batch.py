"""How a sweep scales with workers, what a job costs beside its fit, and whether Dask agrees.

    python -m benchmarks.batch [--jobs 40] [--n 10000]

It needs Linux, two idle cores and the `dask` extra. Compiled code is on the disk before any run.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from distributed import LocalCluster

from diffbayes.batch.plan import read_plan

MODEL = Path(__file__).resolve().parents[1] / "models" / "quartic_well.py"
CONFIG = "[simulate]\nmodel = '{model}'\nn = {n}\ndt = 0.25\nreplicates = {jobs}\n"


def run_sweep(config: Path, folder: Path, cores: list[int], *flags: str) -> float:
    """The seconds from the command's start to its end."""
    os.sched_setaffinity(0, cores)  # the command inherits them
    started = time.perf_counter()
    command = [sys.executable, "-m", "diffbayes", "run", str(config), "-o", str(folder), *flags]
    subprocess.run(command, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - started
    if not pd.read_csv(folder / "results.csv")["status"].isin(["ok", "failed diagnostics"]).all():
        raise RuntimeError(f"Some jobs of {' '.join(command)} did not finish.")
    return seconds


def seconds_between_jobs(folder: Path) -> float:
    """With one worker: all that a job after the first costs, its writing included."""
    ends = sorted(record.stat().st_mtime for record in folder.glob("jobs/*/job.json"))
    return float(np.diff(ends).mean())


def seconds_of_warm_fit(config: Path) -> float:
    """The mean for `db.fit` alone, on the paths and seeds of the jobs after the first."""
    from diffbayes.batch.fitting import fit_data
    from diffbayes.runtime import keep_compiled_code

    keep_compiled_code()
    seconds = []
    for job in read_plan(config).jobs:
        data = job.source.load(job.options)
        started = time.perf_counter()
        fit_data(data, job.options, checkpoint=None, progress=False)
        seconds.append(time.perf_counter() - started)
    return float(np.mean(seconds[1:]))


def same_tables(first: Path, second: Path) -> bool:
    names = ("results.csv", "curves.csv")
    return all((first / name).read_bytes() == (second / name).read_bytes() for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=40)
    parser.add_argument("--n", type=int, default=10_000)
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2 or arguments.jobs < 2:
        parser.error("it needs two cores and at least two jobs")

    with TemporaryDirectory() as scratch:
        config, compiling, one, two, dask = (
            Path(scratch, name) for name in ("sweep.toml", "compiling", "one", "two", "dask")
        )
        config.write_text(CONFIG.format(model=MODEL, **vars(arguments)))
        run_sweep(config, compiling, cores, "--workers", "2")
        on_two = run_sweep(config, two, cores, "--workers", "2")
        on_one = run_sweep(config, one, cores[:1], "--workers", "1")
        with ProcessPoolExecutor(1, get_context("spawn")) as alone:  # still on one core
            fit = alone.submit(seconds_of_warm_fit, config).result()
        os.sched_setaffinity(0, cores)
        with LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster:
            on_dask = run_sweep(config, dask, cores, "--scheduler", cluster.scheduler_address)
        job = seconds_between_jobs(one)

        print(f"{arguments.jobs} jobs of {arguments.n:,} steps")
        print(f"one worker {on_one:.1f} s, two {on_two:.1f} s, two on Dask {on_dask:.1f} s")
        print(f"two workers are {on_one / on_two:.2f} times as fast as one")
        print(f"a later job takes {job:.2f} s, {job / fit:.2f} times a warm fit ({fit:.2f} s)")
        print(f"identical tables on one worker and two: {same_tables(one, two)}")
        print(f"identical tables locally and on Dask: {same_tables(one, dask)}")


if __name__ == "__main__":
    main()
