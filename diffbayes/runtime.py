"""How JAX is run: in float64, on which device, with how many threads, and with which cache."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import jax
import scipy.linalg  # noqa: F401  JAX borrows its LAPACK, which must be loaded to be limited.
from threadpoolctl import ThreadpoolController

from diffbayes.cores import available_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Most time goes to LAPACK and matrix products. These halve compilation, and cost little later.
QUICK_COMPILER: dict[str, int | bool] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):
    QUICK_COMPILER["xla_cpu_use_fusion_emitters"] = False


@contextmanager
def numerics() -> Iterator[None]:
    """float64, and one BLAS thread, since the matrices are small. Both are undone afterwards."""
    with jax.enable_x64(True), _thread_pools().limit(limits=1, user_api="blas"):
        yield


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over all cores. Compiled code releases the GIL, so threads are enough."""

    def in_float64(item: Item) -> Result:
        with jax.enable_x64(True):
            return function(item)

    cores = len(available_cores())
    if cores == 1 or on_accelerator():
        return [in_float64(item) for item in items]
    with ThreadPoolExecutor(cores) as pool:
        return list(pool.map(in_float64, items))


def keep_compiled_code() -> None:
    """Turn on JAX's cache on disk. It is a global setting, so only our own processes do this."""
    from platformdirs import user_cache_path

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(user_cache_path("diffbayes") / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
