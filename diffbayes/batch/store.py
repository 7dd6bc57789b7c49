"""A sweep's folder. A job's folder in it is either whole or absent."""

import json
import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from diffbayes.batch.jobs import Job
from diffbayes.batch.outputs import check_destination
from diffbayes.errors import InputError
from diffbayes.saving import replacing

RESULTS, CURVES = "results.csv", "curves.csv"
_RECORD = "job.json"


@dataclass(frozen=True)
class Store:
    """Only the process that runs the sweep writes results, so workers need not see this disk."""

    folder: Path

    def check(self, inputs: Collection[Path]) -> None:
        """Refuse a folder that is unusable, or where a file of the user's would be replaced."""
        check_destination(self.folder, (RESULTS, CURVES), inputs)
        check_destination(self.folder / "jobs", (), ())
        for table in (self.folder / RESULTS, self.folder / CURVES):
            if table.exists() and not self.wrote(table):
                raise InputError(
                    f"{table} was not written by a sweep, and would be lost. "
                    "Move it, or choose another output."
                )

    def wrote(self, path: Path) -> bool:
        """Whether an existing file is a sweep's own output, which a glob must pass over."""
        path, folder = path.resolve(), self.folder.resolve()
        if path in (folder / RESULTS, folder / CURVES):
            with path.open("rb") as table:
                return table.read(4) == b"job,"
        in_job = path.parent.parent == folder / "jobs" and path.with_name(_RECORD).exists()
        return in_job or (path.parent == folder / "errors" and path.suffix == ".log")

    def job_folder(self, job: Job) -> Path:
        return self.folder / "jobs" / job.name

    def checkpoint(self, job: Job) -> Path:
        return (self.folder / "jobs" / f".{job.name}.checkpoint").absolute()

    def results(self, job: Job) -> dict[str, Any] | None:
        """Those of a finished job. None when any of its files is absent or cut short."""
        folder = self.job_folder(job)
        try:
            record = json.loads((folder / _RECORD).read_bytes())
            sizes = {name: (folder / name).stat().st_size for name in job.outputs}
            return record["results"] if sizes.items() <= record["files"].items() else None
        except (OSError, ValueError, KeyError):
            return None

    def save(self, job: Job, record: dict[str, Any], files: dict[str, bytes]) -> None:
        record = record | {"files": {name: len(content) for name, content in files.items()}}
        target = self.job_folder(job)
        partial = target.with_name(f".{uuid4().hex}.partial")
        try:
            partial.mkdir(parents=True)
            for name, content in files.items():
                _write(partial / name, content)
            _write(partial / _RECORD, json.dumps(record, indent=2).encode())
            if target.exists():
                _replace_files(partial, target, list(files))
            else:
                partial.rename(target)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        self._error_log(job).unlink(missing_ok=True)

    def save_error(self, job: Job, details: str) -> None:
        with replacing(self._error_log(job)) as partial:
            partial.write_text(details, encoding="utf-8", errors="backslashreplace")

    def clear_unfinished(self) -> None:
        """Remove what a killed run left half written, and the table that is about to go stale."""
        for partial in self.folder.glob(f"jobs/.{'?' * 32}.partial"):
            shutil.rmtree(partial, ignore_errors=True)
        (self.folder / CURVES).unlink(missing_ok=True)

    def _error_log(self, job: Job) -> Path:
        return self.folder / "errors" / f"{job.name}.log"


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the rename without the content


def _replace_files(source: Path, target: Path, names: list[str]) -> None:
    """Complete a folder that lacks an output, keeping whatever its user has added."""
    (target / _RECORD).unlink(missing_ok=True)
    for name in (*names, _RECORD):
        (source / name).replace(target / name)
