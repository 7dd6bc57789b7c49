"""Running jobs on Dask workers, which need not see this machine's disk."""

import warnings
from collections import deque
from collections.abc import Generator, Sequence
from threading import Lock
from typing import Any

from diffbayes.batch.data_files import Data
from diffbayes.batch.jobs import Files, Job
from diffbayes.batch.work import Failure, Outcome, attempt
from diffbayes.errors import InputError

# The scheduler holds the data of every job that waits. Past this, only one job a worker is sent.
_WAITING_BYTES = 256 * 2**20
# A fit uses all of its process's cores, and neither Matplotlib nor HDF5 is thread-safe.
_ONE_JOB_A_PROCESS = Lock()


def connect(address: str) -> Any:
    """A Dask client."""
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ModuleNotFoundError:
        raise InputError("A scheduler needs Dask. Run: pip install 'diffbayes[dask]'") from None
    try:
        resolve_address(address)  # a client with a malformed one takes a minute to close
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Give the address that `dask scheduler` prints."
        ) from None


def run_on_cluster(jobs: Sequence[Job], client: Any) -> Generator[tuple[Job, Outcome]]:
    """Files are read here and sent as arrays. Dask itself repeats the job of a lost worker."""
    from distributed import as_completed

    waiting, finishing = deque(jobs), as_completed(loop=client.loop)
    sent: dict[Any, tuple[Job, int]] = {}
    held = 0
    while waiting or sent:
        while waiting and (held < _WAITING_BYTES or len(sent) <= _worker_count(client)):
            job = waiting.popleft()
            try:
                future, size = _submit(job, client)
            except Exception as error:
                yield job, Failure.of(error)
                continue
            sent[future], held = (job, size), held + size
            finishing.add(future)
            if finishing.has_ready():
                break  # a result is safe only once it is on the disk
        if sent:
            future = next(finishing)
            job, size = sent.pop(future)
            held -= size
            yield job, _outcome(future)


def _submit(job: Job, client: Any) -> tuple[Any, int]:
    data = job.source.load(job.options) if isinstance(job.source, Files) else None
    size = 0 if data is None else sum(series.values.nbytes for series in data.series)
    with warnings.catch_warnings():
        # Scattered data would avoid the warning, but would be lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_attempt, _Parcel(job, data), pure=False), size


class _Parcel:
    """Dask takes tuples and dataclasses apart to look for futures. It leaves this whole."""

    def __init__(self, job: Job, data: Data | None):
        self.job, self.data = job, data


def _attempt(parcel: _Parcel) -> Outcome:
    with _ONE_JOB_A_PROCESS:
        return attempt(parcel.job, parcel.data)


def _outcome(future: Any) -> Outcome:
    try:
        return future.result()
    except Exception as error:
        return Failure.of(error)
    finally:
        future.release()


def _worker_count(client: Any) -> int:
    return len(client.nthreads()) if client.status == "running" else 0
