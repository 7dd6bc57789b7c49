"""One fit of a sweep: all that decides its result, and nothing of its order or worker."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from diffbayes.api.options import Options
from diffbayes.batch.data_files import Data
from diffbayes.batch.model_files import ModelFile
from diffbayes.batch.settings import DataTable, Score, Simulation
from diffbayes.data.series import Series
from diffbayes.errors import InputError


@dataclass(frozen=True)
class Files:
    """Data on the disk of the machine that read the configuration."""

    table: DataTable
    root: Path
    hashes: dict[str, str]

    @property
    def name(self) -> str:
        return self.table.name

    def settings(self) -> dict[str, Any]:
        return {"data": asdict(self.table)}

    def load(self, options: Options) -> Data:
        data = self.table.read(self.root, options)
        for name, path in self.table.paths(self.root).items():
            if file_hash(path) != self.hashes.get(name):
                raise InputError(f"{name} changed while the jobs ran. Run them again.")
        return data


@dataclass(frozen=True)
class SimulatedPath:
    """A path that any worker can make for itself."""

    table: Simulation
    file: ModelFile

    @property
    def name(self) -> str:
        return self.file.path.stem

    @property
    def hashes(self) -> dict[str, str]:
        return {self.table.model: hashlib.sha256(self.file.source.encode()).hexdigest()}

    @property
    def seed(self) -> int:
        """Paths of other lengths or parameters are independent. Fit options play no part."""
        table = self.table
        return derived_seed([table.seed, table.n, table.dt, table.x0, table.parameters])

    def settings(self) -> dict[str, Any]:
        return {"simulate": asdict(self.table)}

    def load(self, options: Options) -> Data:
        table, model = self.table, self.file.diffusion(self.table.parameters)
        values = self.file.simulate(table.parameters, table.n, table.dt, self.seed, table.x0)
        period = model.domain if model.periodic else None
        return Data([Series(values, table.dt, None, model.name, model.time_unit, period)])


@dataclass(frozen=True)
class Job:
    source: Files | SimulatedPath
    options: Options
    score: Score
    outputs: tuple[str, ...]

    def settings(self) -> dict[str, Any]:
        """Resolved, with every default filled in."""
        return self.source.settings() | {
            "fit": self.options.settings(),
            "score": asdict(self.score),
        }

    @cached_property
    def name(self) -> str:
        """It changes with the settings and the data, so a stale result is never taken for it."""
        label = re.sub(r"[\W_]+", "_", self.source.name).strip("_")[:40] or "job"
        return f"{label}-{_digest([self.settings(), self.source.hashes])[:12]}"


def derived_seed(settings: Any) -> int:
    return int(_digest(settings)[:12], 16)  # few enough digits to survive a spreadsheet


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(settings: Any) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
