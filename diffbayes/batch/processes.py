"""Long-lived worker processes, each on its own cores, which are replaced when they die.

The standard pools either break or hang when one worker is killed. This module imports no
numerical library, so a worker is pinned before any of them starts its threads.
"""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from threading import Thread
from typing import Any

from diffbayes.cores import available_cores

# A task that kills its worker twice is taken to be the cause.
_ATTEMPTS = 2


class WorkerDied(Exception):
    """A task's worker ended without an answer, each time that it was tried."""


def core_shares(cores: Sequence[int], workers: int) -> list[list[int]]:
    """Near-equal shares. They overlap only when there are more workers than cores."""
    starts = [index * len(cores) // workers for index in range(workers + 1)]
    return [list(cores[starts[i] : max(starts[i + 1], starts[i] + 1)]) for i in range(workers)]


def run_in_processes(
    tasks: Sequence[Callable[[], Any]], workers: int
) -> Generator[tuple[int, Any]]:
    """Each task's index and its result, or a `WorkerDied`, in the order of finishing."""
    if not tasks:
        return
    waiting = deque((index, 1) for index in range(len(tasks)))
    pool = [_Worker(cores) for cores in core_shares(available_cores(), min(workers, len(tasks)))]
    busy: dict[Any, tuple[_Worker, int, int]] = {}

    def employ(worker: _Worker) -> None:
        if waiting:
            index, attempt = waiting.popleft()
            busy[worker.give(tasks[index])] = worker, index, attempt

    try:
        for worker in pool:
            employ(worker)
        while busy:
            connection: Any = wait(list(busy))[0]
            worker, index, attempt = busy.pop(connection)
            try:
                result = connection.recv()
            except (EOFError, OSError):
                result = WorkerDied(
                    f"Its worker died {_ATTEMPTS} times, last with exit code {worker.stop()}. "
                    "If memory ran out, use fewer workers."
                )
            again = isinstance(result, WorkerDied) and attempt < _ATTEMPTS
            if again:
                waiting.appendleft((index, attempt + 1))
            employ(worker)
            if not again:
                yield index, result
    finally:
        for worker in pool:
            worker.stop()


class _Worker:
    def __init__(self, cores: list[int]):
        self.cores = cores
        self.process: Any = None

    def give(self, task: Callable[[], Any]) -> Connection:
        """Send a task, and return the connection that its result will come on."""
        if self.process is None:
            context = multiprocessing.get_context("spawn")  # JAX does not survive a fork
            self.connection, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, self.cores), daemon=True)
            process.start()
            self.process = process
            theirs.close()
        with suppress(OSError):  # its death is noticed when the result is read
            self.connection.send(task)
        return self.connection

    def stop(self) -> int | None:
        process, self.process = self.process, None
        if process is None:
            return None
        process.kill()
        process.join()
        self.connection.close()
        return process.exitcode


def _serve(connection: Connection, cores: list[int]) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        while True:
            connection.send(connection.recv()())


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
