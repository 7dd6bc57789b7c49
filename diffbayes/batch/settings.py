"""The tables of a configuration file, and their validation."""

import json
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from diffbayes.api.options import OPTION_NAMES, Options
from diffbayes.batch.data_files import DataFiles
from diffbayes.batch.outputs import OutputName
from diffbayes.data.timing import checked_step
from diffbayes.errors import InputError
from diffbayes.priors.wavelet import PaperPrior, WaveletPrior
from diffbayes.validation import interval, whole_number

MOST_JOBS = 10_000
MOST_SIMULATED_STEPS = 10**8


@dataclass(frozen=True, kw_only=True)
class DataTable(DataFiles):
    """`[data]`. Each file is a job, unless all are fitted `together`."""

    together: bool = False


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """`[simulate]`. The `replicates` count up from `seed`."""

    model: str
    n: int
    dt: float
    seed: int = 0
    replicates: int = 1
    x0: float | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checked_step(self.dt)
        whole_number(self.n, "n", 1, MOST_SIMULATED_STEPS)
        whole_number(self.seed, "seed", 0, 2**64 - 1)
        whole_number(self.replicates, "replicates", 1, MOST_JOBS)


@dataclass(frozen=True, kw_only=True)
class Score:
    """`[score]`: what is measured on each fit."""

    check: bool | None = None
    interval: tuple[float, float] | None = None
    spectral: bool = False

    def __post_init__(self) -> None:
        if self.interval is not None:
            interval(self.interval, "interval")
        elif self.spectral:
            raise InputError("The spectral estimate is scored on an interval. Add interval.")


@dataclass(frozen=True, kw_only=True)
class Output:
    """`[output]`."""

    folder: str | None = None
    files: tuple[OutputName, ...] | None = None


@with_config(ConfigDict(extra="forbid", strict=True))
@dataclass(frozen=True, kw_only=True)
class Settings:
    """A configuration at one point of its sweep."""

    data: DataTable | None = None
    simulate: Simulation | None = None
    fit: dict[str, Any] = field(default_factory=dict)
    score: Score = Score()
    output: Output = Output()

    def __post_init__(self) -> None:
        if (self.data is None) == (self.simulate is None):
            raise InputError("Give either a [data] table or a [simulate] table.")
        if self.simulate is None and self.score.interval is not None:
            raise InputError("score.interval needs a known truth. Use it with [simulate].")
        if self.simulate is not None and "dt" in self.fit:
            raise InputError("A simulated path has the step simulate.dt. Remove fit.dt.")
        Options(**self.fit)


_ADAPTER = TypeAdapter(Settings)
_TABLES = {"data": DataTable, "simulate": Simulation, "score": Score, "output": Output}
_PRIOR_NAMES = ["paper", *(f.name for prior in (WaveletPrior, PaperPrior) for f in fields(prior))]
_KEYS = [
    *(f"{name}.{setting.name}" for name, table in _TABLES.items() for setting in fields(table)),
    *(f"fit.{name}" for name in OPTION_NAMES),
    *(f"fit.prior.{name}" for name in dict.fromkeys(_PRIOR_NAMES)),
]


def check_key(key: str) -> None:
    """Refuse a dotted key that is not known, naming the nearest that is."""
    if key in _KEYS or key.startswith("simulate.parameters."):
        return
    table, _, rest = key.partition(".")
    tables = [*_TABLES, "fit", "sweep", "cases"]
    if table in tables and not rest:
        raise InputError(f"{table} must be a table. Put its settings under [{table}].")
    if rest and table not in tables and (near := get_close_matches(table.lower(), tables, n=1)):
        raise InputError(f"There is no table {table!r}. Did you mean {near[0]!r}?")
    name = key.rpartition(".")[2].lower().replace("-", "_")
    by_name = get_close_matches(name, {known.rpartition(".")[2] for known in _KEYS}, n=1)
    nearest = [known for known in _KEYS if known.rpartition(".")[2] in by_name]
    nearest = [known for known in nearest if known.startswith(f"{table}.")] or nearest
    if nearest:
        advice = f"Did you mean {' or '.join(map(repr, nearest))}?"
    else:
        siblings = [known for known in _KEYS if known.startswith(f"{table}.")]
        advice = f"Use {', '.join(siblings or (f'[{name}]' for name in tables))}."
    raise InputError(f"There is no setting {key!r}. {advice}")


def validated(values: dict[str, Any]) -> Settings:
    """Settings from the values of known dotted keys."""
    document: dict[str, Any] = {}
    for key, value in values.items():
        *tables, name = key.split(".")
        table = document
        for part in tables:
            table = table.setdefault(part, {})
            if not isinstance(table, dict):
                raise InputError(f"{part} is {table!r}, but {key} needs it to be a table.")
        table[name] = _as_meant(key, value)
    try:
        # In JSON mode, strict validation takes tables for dataclasses and lists for tuples.
        return _ADAPTER.validate_json(json.dumps(document, default=str))
    except ValidationError as errors:
        raise InputError(_sentence(errors.errors()[0], values)) from None


def _as_meant(key: str, value: Any) -> Any:
    if key in ("data.files", "output.files") and isinstance(value, str):
        return [value]
    is_count = key in ("simulate.n", "fit.draws") and isinstance(value, float)
    return int(value) if is_count and value.is_integer() else value  # TOML's 1e6 is a float


def _sentence(error: Any, values: dict[str, Any]) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    key = ".".join(map(str, error["loc"][:2]))
    if key not in values and error["type"] == "missing":
        return f"{key} is missing. Add it."
    expected = error["msg"].replace("Input should be", "give").replace("Tuple", "it")
    if error["type"] == "missing":
        expected = "give two numbers"
    return f"{key} is {values.get(key, error['input'])!r}; {expected}."
