"""Run the jobs of a configuration file. A rerun does only those that are new or changed."""

import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

from diffbayes.batch.cluster import connect, run_on_cluster
from diffbayes.batch.jobs import Job
from diffbayes.batch.local import run_locally
from diffbayes.batch.plan import Plan, read_plan
from diffbayes.batch.runner import PENDING, Executor, Results, run_plan, stored_results
from diffbayes.batch.store import RESULTS
from diffbayes.cli.arguments import number
from diffbayes.validation import whole_number

_MOST_WORKERS = 1024


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG.toml")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="default: the file's output.folder, or out/ and the file's name",
    )
    parser.add_argument("--dry-run", action="store_true", help="check and list the jobs only")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", type=number, metavar="N", help="local processes; by default one a core"
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")


def execute(arguments: Namespace) -> int:
    if arguments.workers is not None:
        whole_number(arguments.workers, "workers", 1, _MOST_WORKERS)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # workers share one GPU
    folder = arguments.output and arguments.output.expanduser()
    plan = read_plan(arguments.config.expanduser(), folder)
    results = stored_results(plan)
    pending = sum(result == PENDING for result in results.values())
    if arguments.dry_run:
        for job in plan.jobs:
            print(
                f"{'pending ' if results[job.name] == PENDING else 'finished'}  {plan.label(job)}"
            )
    print(f"Jobs: {len(plan.jobs):,}, of which {pending:,} to run, in {plan.store.folder}")
    if arguments.dry_run:
        return 0

    numbers = count(1)

    def announce(job: Job, result: Results) -> None:
        lines = [f"[{next(numbers)}/{pending}] {result['status']}  {plan.label(job)}"]
        lines += [result[key] for key in ("problems", "check_problems") if result.get(key)]
        print("\n    ".join(lines), flush=True)

    with ExitStack() as stack:
        results = run_plan(plan, _executor(plan, arguments, stack), announce)
    statuses = Counter(result["status"] for result in results.values())
    tally = ", ".join(f"{jobs:,} {status}" for status, jobs in statuses.items())
    print(f"{tally}. See {plan.store.folder / RESULTS}")
    return 0 if set(statuses) == {"ok"} else 2 if set(statuses) == {"bad input"} else 1


def _executor(plan: Plan, arguments: Namespace, stack: ExitStack) -> Executor:
    if arguments.scheduler is None:
        return partial(run_locally, store=plan.store, workers=arguments.workers)
    client = stack.enter_context(connect(arguments.scheduler))
    if not client.nthreads():
        print("The scheduler has no workers yet. The jobs wait for some.", flush=True)
    return partial(run_on_cluster, client=client)
