"""Small sweeps: locally, on Dask, and with things going wrong."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import diffbayes as db
from diffbayes.batch import store
from diffbayes.batch.plan import read_plan
from diffbayes.batch.processes import run_in_processes
from diffbayes.batch.runner import run_plan
from diffbayes.batch.work import attempt
from diffbayes.cli import main

REPOSITORY = Path(__file__).resolve().parents[1]
ENVIRONMENT = {"PYTHONPATH": str(REPOSITORY)}
# Four simulated jobs, one good file and one bad. So few draws fail the diagnostics.
SWEEP = """
[fit]
draws = 20

[[cases]]
simulate = { model = "quartic_well.py", n = 5000, dt = 0.25, replicates = 4 }
score = { interval = [-0.5, 0.5], spectral = true }

[[cases]]
data.files = "*.npy"
fit.dt = 0.25
score.check = false
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory, well_path):
    """A project whose sweep one local worker has run."""
    folder = tmp_path_factory.mktemp("finished")
    shutil.copy(REPOSITORY / "models" / "quartic_well.py", folder)
    np.save(folder / "=well.npy", well_path)
    np.save(folder / "constant.npy", np.ones(100))
    (folder / "sweep.toml").write_text(SWEEP)
    words = ["run", str(folder / "sweep.toml"), "-o", str(folder / "first"), "--workers", "1"]
    assert main(words) == 1
    return folder


@pytest.fixture
def project(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "project"))


def run_here(folder):
    """Run the sweep in this process, and return the names of the jobs that were started."""
    started = []

    def execute(jobs):
        for job in jobs:
            started.append(job.name)
            yield job, attempt(job)

    run_plan(read_plan(Path("sweep.toml"), Path(folder)), execute, lambda job, results: None)
    return started


def job_folders(folder):
    return sorted(Path(folder).glob("jobs/[!.]*"))


def assert_same_results(folder):
    for table in ("results.csv", "curves.csv"):
        expected = pd.read_csv(Path("first", table))
        pd.testing.assert_frame_equal(pd.read_csv(Path(folder, table)), expected, rtol=1e-7)


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(stack, *words, **settings):
    process = subprocess.Popen(
        [sys.executable, "-m", *words], env=os.environ | ENVIRONMENT, **settings
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def test_one_row_and_one_folder_a_job(project, well_path):
    table = pd.read_csv("first/results.csv")
    assert list(table["status"]) == 5 * ["failed diagnostics"] + ["bad input"]
    assert list(table["simulate.seed"][:4]) == [0, 1, 2, 3]
    assert "constant" in table["problems"][5] and table["data.files"][4] == "'=well.npy"
    assert {path.name for path in job_folders("first")} == set(table["job"][:5])
    assert Path("first/errors", table["job"][5] + ".log").exists()
    assert set(pd.read_csv("first/curves.csv")["job"]) == set(table["job"][:5])

    folder = Path("first/jobs", table["job"][4])
    record = json.loads((folder / "job.json").read_text())
    assert record["sha256"] == {"=well.npy": sha256(Path("=well.npy").read_bytes()).hexdigest()}
    assert record["versions"]["numpy"] == np.__version__
    again = db.fit(well_path, progress=False, **record["settings"]["fit"])
    np.testing.assert_allclose(db.load(folder / "fit.nc").drift(0.5), again.drift(0.5), rtol=1e-7)


def test_scores_follow_their_definitions(project):
    row = pd.read_csv("first/results.csv").iloc[0]
    fit = db.load(Path("first/jobs", row["job"], "fit.nc"))
    truth = read_plan(Path("sweep.toml")).jobs[0].source.file.diffusion({})
    path = truth.simulate(5000, 0.25, seed=int(row["path_seed"]))
    np.testing.assert_allclose(fit.observations.series[0].values, path)

    x = np.linspace(*np.quantile(path, [0.025, 0.975]), 50)
    true, draws = 1 + 0.4 * np.tanh(x), fit.sigma2(x)
    error = np.linalg.norm(draws.mean(("chain", "draw")) - true) / np.linalg.norm(true)
    low, high = draws.quantile([0.05, 0.95], ("chain", "draw")).values
    assert row["sigma2_error"] == pytest.approx(error) and error < 0.2
    assert row["sigma2_coverage"] == np.mean((low < true) & (true < high))

    x = np.linspace(-0.5, 0.5, 2001)
    deviations = fit.drift(x) - truth.drift(x)
    spectral = db.spectral_estimate(path, 0.25).drift(x) - truth.drift(x)
    for column, squares in {
        "drift_l2": (deviations**2).mean(("chain", "draw")),
        "drift_mean_l2": deviations.mean(("chain", "draw")) ** 2,
        "drift_spectral_l2": spectral**2,
    }.items():
        assert row[column] == pytest.approx(squares.integrate("x").item() ** 0.5, rel=1e-3)


def test_a_rerun_does_only_what_is_failed_changed_or_damaged(project, well_path):
    names = list(pd.read_csv("first/results.csv")["job"])
    assert run_here("first") == names[5:]

    damaged = Path("first/jobs", names[1])
    (damaged / "fit.nc").write_bytes(b"cut short")
    (damaged / "remarks.txt").write_text("mine")
    np.save("=well.npy", well_path[::-1])
    repaired, changed, _ = run_here("first")
    assert repaired == names[1] and changed not in names
    assert db.load(damaged / "fit.nc").batch_shape == (4, 20)
    assert (damaged / "remarks.txt").exists() and Path("first/jobs", names[4]).exists()
    assert list(pd.read_csv("first/results.csv")["job"]) == [*names[:4], changed, names[5]]


def test_data_that_change_during_a_run_are_noticed(project, well_path):
    job = read_plan(Path("sweep.toml")).jobs[4]
    np.save("=well.npy", well_path[::-1])
    assert "changed while the jobs ran" in attempt(job).message


def test_a_failed_write_leaves_nothing_of_its_job(project, monkeypatch):
    shutil.copytree("first", "second")
    lost, other, *_ = job_folders("second")
    shutil.rmtree(lost)
    shutil.rmtree(other)
    write, failures = store._write, [OSError(28, "No space left on device")]

    def fail_once(path, content):
        write(path, content)
        if path.name == "summary.csv" and failures:
            raise failures.pop()

    monkeypatch.setattr(store, "_write", fail_once)
    run_here("second")
    [row] = pd.read_csv("second/results.csv").query("status == 'error'").itertuples()
    assert "No space left" in row.problems
    left = {path.name for path in Path("second/jobs").iterdir()}
    assert left == {path.name for path in job_folders("first")} - {row.job}
    assert run_here("second")[0] == row.job
    assert_same_results("second")


def test_a_killed_driver_loses_no_finished_job(project):
    with ExitStack() as stack:
        driver = start(stack, "diffbayes", "run", "sweep.toml", "-o", "second", "--workers", "1")
        wait_until(lambda: job_folders("second") or driver.poll() is not None)
        workers = psutil.Process(driver.pid).children()
        driver.kill()

    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, workers)))
    kept = {path.name for path in job_folders("second")}
    assert "pending" in set(pd.read_csv("second/results.csv")["status"])
    started = run_here("second")
    assert kept and len(started) == 6 - len(kept) and not kept & set(started)
    assert_same_results("second")


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path private to a process")
def test_dask_gives_the_same_results_though_a_worker_is_killed(project, tmp_path):
    distributed = pytest.importorskip("distributed")
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        listing = tmp_path / "scheduler.json"
        words = ["scheduler", *loopback, "--port", "0", "--scheduler-file", listing]
        start(stack, "dask", *words, cwd=elsewhere)
        wait_until(lambda: listing.exists() and listing.read_text().endswith("}"))
        address = json.loads(listing.read_text())["address"]
        words = ["worker", address, *loopback, "--nthreads", "1", "--no-nanny"]
        workers = [start(stack, "dask", *words, "--name", name, cwd=elsewhere) for name in "ab"]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2)

        # For the workers, this path leads to an empty folder.
        words = ["run", "/proc/self/cwd/sweep.toml", "-o", "second", "--scheduler", address]
        driver = start(stack, "diffbayes", *words)
        wait_until(lambda: all(client.processing().values()) or driver.poll() is not None)
        assert driver.poll() is None
        workers[0].kill()
        assert driver.wait() == 1
    assert_same_results("second")
    assert not list(elsewhere.iterdir())


def test_a_finished_sweep_needs_no_workers():
    assert list(run_in_processes([], workers=2)) == []
