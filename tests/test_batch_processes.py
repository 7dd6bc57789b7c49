"""The pool of local workers, with tasks that cost nothing."""

import os
import signal
from functools import partial

import pytest

from diffbayes.batch.processes import WorkerDied, core_shares, run_in_processes
from diffbayes.cores import available_cores


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


@pytest.mark.parametrize(
    ("workers", "shares"),
    [(1, [[2, 3, 5]]), (2, [[2], [3, 5]]), (3, [[2], [3], [5]]), (4, [[2], [2], [3], [5]])],
)
def test_cores_are_shared_out(workers, shares):
    assert core_shares([2, 3, 5], workers) == shares


def test_workers_are_pinned_and_reused():
    results = dict(run_in_processes([available_cores] * 2 + [os.getpid] * 6, workers=2))
    if hasattr(os, "sched_setaffinity"):
        assert [results[0], results[1]] == core_shares(available_cores(), 2)
    assert len({results[index] for index in range(2, 8)} - {os.getpid()}) in (1, 2)


def test_a_killed_worker_costs_at_most_its_own_task(tmp_path):
    tasks = [partial(die_once, tmp_path / "died"), partial(os._exit, 7), partial(abs, -1)]
    results = dict(run_in_processes(tasks, workers=1))
    assert (results[0], results[2]) == ("survived", 1)
    assert isinstance(results[1], WorkerDied) and "exit code 7" in str(results[1])
