"""Running a plan: skipping finished jobs, storing new ones, and tabulating all."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from typing import Any

import pandas as pd

from diffbayes.batch.jobs import Job
from diffbayes.batch.plan import Plan
from diffbayes.batch.spreadsheets import write_csv
from diffbayes.batch.store import CURVES, RESULTS, Store
from diffbayes.batch.work import Failure, Finished, Outcome

Results = dict[str, Any]
Executor = Callable[[Sequence[Job]], Generator[tuple[Job, Outcome], None, None]]

PENDING = {"status": "pending"}
_SECONDS_BETWEEN_TABLES = 10
_SENTENCES = ("problems", "check_problems", "notes", "remark")


def stored_results(plan: Plan) -> dict[str, Results]:
    """By the job's name."""
    return {job.name: plan.store.results(job) or PENDING for job in plan.jobs}


def run_plan(
    plan: Plan, execute: Executor, announce: Callable[[Job, Results], None]
) -> dict[str, Results]:
    """Run the jobs that are not finished, and return the results of all."""
    results = stored_results(plan)
    plan.store.clear_unfinished()
    _write_results(plan, results)  # at once, so that an earlier table cannot pass for this one
    written = time.monotonic()
    try:
        pending = [job for job in plan.jobs if results[job.name] == PENDING]
        with closing(execute(pending)) as outcomes:
            for job, outcome in outcomes:
                results[job.name] = _keep(plan.store, job, outcome)
                announce(job, results[job.name])
                if time.monotonic() > written + _SECONDS_BETWEEN_TABLES:
                    with suppress(OSError):  # the last write reports it
                        _write_results(plan, results)
                    written = time.monotonic()
    finally:
        _write_results(plan, results)
    _write_curves(plan)
    return results


def _keep(store: Store, job: Job, outcome: Outcome) -> Results:
    if isinstance(outcome, Finished):
        try:
            store.save(job, outcome.record, outcome.files)
            return outcome.record["results"]
        except OSError as error:
            outcome = Failure.of(error)
    with suppress(OSError):  # the disk may be the cause, and the message is reported anyway
        store.save_error(job, outcome.details)
    return {"status": outcome.status, "problems": outcome.message}


def _write_results(plan: Plan, results: dict[str, Results]) -> None:
    rows = [{"job": job.name} | plan.described(job) | results[job.name] for job in plan.jobs]
    table = pd.DataFrame(rows, dtype=object)
    columns = sorted(table, key=lambda name: name in _SENTENCES)
    write_csv(table[columns], plan.store.folder / RESULTS)


def _write_curves(plan: Plan) -> None:
    """All summaries in one long table, beside the settings of their jobs."""
    jobs = [job for job in plan.jobs if "summary.csv" in job.outputs and plan.store.results(job)]
    if not jobs:
        return
    summaries = [
        pd.read_csv(
            plan.store.job_folder(job) / "summary.csv",
            dtype={"units": str},
        ).assign(job=job.name)
        for job in jobs
    ]
    settings = pd.DataFrame([{"job": job.name} | plan.described(job) for job in jobs], dtype=object)
    write_csv(settings.merge(pd.concat(summaries), on="job"), plan.store.folder / CURVES)
