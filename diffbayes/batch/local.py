"""Running jobs on this machine."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

from diffbayes.batch.jobs import Job
from diffbayes.batch.processes import WorkerDied, run_in_processes
from diffbayes.batch.store import Store
from diffbayes.batch.work import Failure, Outcome, attempt_in_own_process
from diffbayes.cores import available_cores


def run_locally(
    jobs: Sequence[Job], store: Store, workers: int | None
) -> Generator[tuple[Job, Outcome]]:
    """One worker for each core, unless `workers` says otherwise."""
    alone = len(jobs) == 1
    tasks = [partial(attempt_in_own_process, job, store.checkpoint(job), alone) for job in jobs]
    with closing(run_in_processes(tasks, workers or len(available_cores()))) as results:
        for index, result in results:
            yield jobs[index], Failure.of(result) if isinstance(result, WorkerDied) else result
