"""A configuration file, as the dotted settings of each point of its sweep."""

import itertools
import math
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from diffbayes.batch.settings import MOST_JOBS, check_key
from diffbayes.data.files.text import read_text
from diffbayes.errors import InputError

Point = dict[str, Any]


def read_points(path: Path) -> list[Point]:
    """Every combination of one value of each swept key and one case of each list of cases."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"It is not valid TOML: {error}. Correct that place.") from None
    axes = [*_case_axes(document.pop("cases", {})), *_sweep_axes(document.pop("sweep", {}))]
    base = _checked(document)
    varied = [key for axis in axes for key in {key for choice in axis for key in choice}]
    for key in varied:
        if key == "output.folder":
            raise InputError("All jobs share output.folder. Set it under [output].")
        if varied.count(key) > 1:
            raise InputError(f"{key} is varied twice. Keep it in one sweep or one list of cases.")
    check_size(math.prod(map(len, axes)))
    return [
        base | {key: value for choice in choices for key, value in choice.items()}
        for choices in itertools.product(*axes)
    ]


def check_size(jobs: int) -> None:
    if jobs > MOST_JOBS:
        raise InputError(
            f"The sweep has at least {jobs:,} jobs, past the limit of {MOST_JOBS:,}. "
            "Split it, or sweep fewer values."
        )


def dotted(table: dict[str, Any]) -> Point:
    """Nested tables as one, with keys such as "fit.prior.s"."""
    flat: Point = {}
    for name, value in table.items():
        nested = isinstance(value, dict)
        inner = {f"{name}.{k}": v for k, v in dotted(value).items()} if nested else {name: value}
        if repeated := flat.keys() & inner.keys():
            raise InputError(f"{min(repeated)} is set twice. Remove one.")
        flat |= inner
    return flat


def _sweep_axes(sweep: Any) -> Iterator[list[Point]]:
    if not isinstance(sweep, dict):
        raise InputError("sweep must be a table. Put its lists under [sweep].")
    for key, values in dotted(sweep).items():
        if not isinstance(values, list) or not values:
            check_key(key)
            raise InputError(f"sweep.{key} is {values!r}; give a list of one or more values.")
        yield [_checked({key: value}) for value in values]


def _case_axes(cases: Any) -> Iterator[list[Point]]:
    for listed in cases.values() if isinstance(cases, dict) else [cases]:
        if not (isinstance(listed, list) and listed and all(isinstance(c, dict) for c in listed)):
            raise InputError("Start each case with [[cases]], in double brackets.")
        yield [_checked(case) for case in listed]


def _checked(table: dict[str, Any]) -> Point:
    point = dotted(table)
    for key in point:
        check_key(key)
    return point
