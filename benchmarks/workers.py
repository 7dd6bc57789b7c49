"""Running many fits, one process a core."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any


def pin(cores: Iterable[int]) -> None:
    """Call before JAX starts its threads."""
    os.sched_setaffinity(0, cores)


def _start(free: Any) -> None:
    pin([free.get()])
    from diffbayes.runtime import keep_compiled_code

    keep_compiled_code()


def _logged(function: Callable[[Any], Any], item: Any) -> Any:
    start, result = time.process_time(), function(item)
    print(f"{item}: {time.process_time() - start:.1f} s, {result!s:.60}", file=sys.stderr)
    return result


def on_all_cores(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Results in order. Processes are renewed now and then, since compiled code piles up."""
    context, cores = get_context("spawn"), os.sched_getaffinity(0)
    batch = 120 * len(cores)
    for first in range(0, len(items), batch):
        free = context.Queue()
        for core in cores:
            free.put(core)
        with ProcessPoolExecutor(len(cores), context, _start, (free,)) as pool:
            yield from pool.map(partial(_logged, function), items[first : first + batch])


def in_new_process(function: Callable[..., Any], *args: Any, cores: int | None = None) -> Any:
    """With nothing imported or compiled, on the first `cores` cores."""
    allowed = os.sched_getaffinity(0)
    pin(sorted(allowed)[:cores])  # the new process inherits them, before it imports JAX
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(function, *args).result()
    finally:
        pin(allowed)
