"""From a configuration file to checked jobs, before any work."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from diffbayes.api.options import Options
from diffbayes.batch.data_files import located
from diffbayes.batch.jobs import Files, Job, SimulatedPath, derived_seed, file_hash
from diffbayes.batch.model_files import ModelFile
from diffbayes.batch.outputs import OUTPUT_NAMES
from diffbayes.batch.settings import DataTable, Settings, Simulation, validated
from diffbayes.batch.store import Store
from diffbayes.batch.sweep import check_size, dotted, read_points
from diffbayes.errors import InputError, naming_file

# A plot and a report cost more than a small fit, and can be made from fit.nc at any time.
_SWEEP_OUTPUTS = ("fit.nc", "summary.csv")
_DESCRIBING = ("data.", "simulate.", "fit.", "score.")


@dataclass(frozen=True)
class Plan:
    """The jobs of a configuration, where they go, and the dotted keys that describe them."""

    jobs: list[Job]
    store: Store
    keys: list[str]

    def described(self, job: Job) -> dict[str, Any]:
        settings = dotted(job.settings())
        if len(settings.get("data.files", ())) == 1:
            settings["data.files"] = settings["data.files"][0]
        return {key: settings.get(key) for key in self.keys}

    def label(self, job: Job) -> str:
        """The job's name, and the settings that tell it from the others."""
        settings = self.described(job)
        varied = (f"{key}={settings[key]}" for key in self._varied if settings[key] is not None)
        return "  ".join([job.name, *varied])

    @cached_property
    def _varied(self) -> list[str]:
        rows = [self.described(job) for job in self.jobs]
        return [key for key in self.keys if any(row[key] != rows[0][key] for row in rows)]


def read_plan(path: Path, folder: Path | None = None) -> Plan:
    """The plan of a configuration file. `folder` overrides its output folder."""
    with naming_file(path):
        return _read_plan(path, folder)


def _read_plan(path: Path, folder: Path | None) -> Plan:
    root, points = path.absolute().parent, read_points(path)
    sweep = [validated(point) for point in points]
    if folder is None:
        named = sweep[0].output.folder
        folder = Path("out", path.stem) if named is None else located(named, path.parent)
    sources = _Sources(root, Store(folder))
    found: list[tuple[Settings, Files | SimulatedPath]] = []
    for settings in sweep:
        found += [(settings, source) for source in sources.of(settings)]
        check_size(len(found))
    outputs = OUTPUT_NAMES if len(found) == 1 else _SWEEP_OUTPUTS
    jobs = {job.name: job for job in (_job(*pair, outputs) for pair in found)}
    sources.store.check([path, *sources.paths])

    given = [key for point in points for key in point if key.startswith(_DESCRIBING)]
    if any(settings.simulate for settings in sweep):
        given.append("simulate.seed")
    keys = [key for key in dict.fromkeys(given) if key != "simulate.replicates"]
    return Plan(list(jobs.values()), sources.store, keys)


def _job(settings: Settings, source: Files | SimulatedPath, outputs: tuple[str, ...]) -> Job:
    options, score, files = dict(settings.fit), settings.score, settings.output.files
    if isinstance(source, SimulatedPath):
        # Replicates get Monte Carlo errors of their own, which then average out.
        options.setdefault("seed", derived_seed(source.seed))
    if score.check is None:
        score = replace(score, check=isinstance(source, Files))
    return Job(source, Options(**options), score, outputs if files is None else files)


class _Sources:
    """The data that settings name. Each file is hashed once, however many jobs share it."""

    def __init__(self, root: Path, store: Store):
        self.root, self.store = root, store
        self.paths: set[Path] = set()
        self._hash, self._model_file = cache(file_hash), cache(ModelFile.read)

    def of(self, settings: Settings) -> Iterator[Files | SimulatedPath]:
        if settings.data is not None:
            yield from self._files(settings.data)
        if settings.simulate is not None:
            yield from self._paths(settings.simulate, settings.score.interval)

    def _files(self, table: DataTable) -> Iterator[Files]:
        names = tuple(dict.fromkeys(name for p in table.files for name in self._matches(p)))
        for files in [names] if table.together or not names else [(name,) for name in names]:
            one = replace(table, files=files)
            paths = one.paths(self.root)
            self.paths.update(paths.values())
            yield Files(one, self.root, {name: self._hash(path) for name, path in paths.items()})

    def _matches(self, pattern: str) -> list[str]:
        if located(pattern, self.root).is_file():
            return [pattern]
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=self.root, recursive=True)
        files = [name for name in found if (self.root / name).is_file()]
        if not (files := [name for name in files if not self.store.wrote(self.root / name)]):
            raise InputError(
                f"No file matches {pattern!r}. Check it: paths start at the configuration's folder."
            )
        return sorted(files)

    def _paths(
        self, table: Simulation, interval: tuple[float, float] | None
    ) -> Iterator[SimulatedPath]:
        file = self._model_file(located(table.model, self.root))
        self.paths.add(file.path)
        low, high = file.diffusion(table.parameters).domain
        if interval is not None and not low <= interval[0] < interval[1] <= high:
            raise InputError(
                f"score.interval is {list(interval)}, outside the model's domain "
                f"({low:g}, {high:g}). Narrow it."
            )
        for seed in range(table.seed, table.seed + table.replicates):
            yield SimulatedPath(replace(table, seed=seed, replicates=1), file)
