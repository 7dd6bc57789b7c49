"""What a worker does with a job, wherever it runs."""

import math
import platform
import time
import traceback
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any, NamedTuple

from diffbayes import __version__
from diffbayes.batch.data_files import Data
from diffbayes.batch.fitting import fit_data
from diffbayes.batch.jobs import Job, SimulatedPath
from diffbayes.batch.outputs import write_outputs
from diffbayes.errors import InputError

_PACKAGES = ("jax", "jaxlib", "blackjax", "optax", "numpy", "scipy", "pandas", "xarray")


class Finished(NamedTuple):
    """The content of a job's folder."""

    record: dict[str, Any]
    files: dict[str, bytes]


class Failure(NamedTuple):
    status: str
    message: str
    details: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        details = "".join(traceback.format_exception(error))
        if isinstance(error, InputError):
            return cls("bad input", str(error), details)
        return cls("error", f"{type(error).__name__}: {error}", details)


Outcome = Finished | Failure


def attempt(
    job: Job, data: Data | None = None, checkpoint: Path | None = None, progress: bool = False
) -> Outcome:
    """Run a job. `data` is given where the worker cannot read the job's files."""
    try:
        return _finish(job, data, checkpoint, progress)
    except Exception as error:
        return Failure.of(error)


def attempt_in_own_process(job: Job, checkpoint: Path, progress: bool) -> Outcome:
    from tqdm.auto import tqdm

    from diffbayes.runtime import keep_compiled_code

    keep_compiled_code()
    tqdm.set_lock(RLock())  # its own is a semaphore, which leaks when the worker is stopped
    return attempt(job, None, checkpoint, progress)


def _finish(job: Job, data: Data | None, checkpoint: Path | None, progress: bool) -> Finished:
    from diffbayes.batch.scoring import errors_against  # imports JAX, which a driver can spare

    started, source = time.perf_counter(), job.source
    data = data or source.load(job.options)
    fit = fit_data(data, job.options, checkpoint, progress)
    diagnostics = fit.diagnostics
    results: dict[str, Any] = {"status": "ok" if diagnostics.ok else "failed diagnostics"}
    for name in ("transitions", "rhat", "ess", "divergences", "discretisation_error"):
        results[name] = getattr(diagnostics, name)
    if fit.noise is not None:
        results["noise"] = float(fit.noise.mean())
    if isinstance(source, SimulatedPath):
        truth = source.file.diffusion(source.table.parameters)
        results["path_seed"] = source.seed
        results |= errors_against(truth, fit, data.series[0], job.score)
    if job.score.check:
        check = fit.check()
        results |= {"check_ok": bool(check.ok), "check_problems": " ".join(check.problems)}
    results |= {"problems": " ".join(diagnostics.problems), "notes": " ".join(diagnostics.notes)}
    with TemporaryDirectory() as scratch:
        write_outputs(fit, Path(scratch), job.outputs)
        files = {name: Path(scratch, name).read_bytes() for name in job.outputs}
    record = {
        "job": job.name,
        "settings": job.settings(),
        "sha256": source.hashes,
        "versions": _versions(),
        "results": {name: _for_json(value) for name, value in results.items()},
        "seconds": time.perf_counter() - started,
    }
    return Finished(record, files)


def _for_json(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _versions() -> dict[str, str]:
    own = {"diffbayes": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _PACKAGES}
