"""Umbrella windows, from a WHAM-style metadata file."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from diffbayes.data.bias import Harmonic, thermal_energy
from diffbayes.data.files.text import read_text
from diffbayes.data.reading import read
from diffbayes.data.series import Series
from diffbayes.errors import InputError, naming_file

_CELL = re.compile(r'"([^"]*)"|(#.*)|(\S+)')
_EXPECTED = "a path, a centre and a spring constant"


class _Window(NamedTuple):
    path: str
    center: float
    k: float


def read_windows(
    metadata: str | os.PathLike[str],
    *,
    temperature: float | None = None,
    energy_unit: str | None = None,
    per_radian: bool = False,
    column: str | int | None = None,
    time: str | int | None = None,
    dt: float | None = None,
    time_unit: str | None = None,
) -> tuple[list[Series], list[Harmonic]]:
    """Read the windows that a metadata file lists, with the bias of each.

    Each line has a path (relative to the metadata file), a centre and the spring constant k
    of `k/2 (x - center)^2`. WHAM's further columns, a correlation time and a temperature,
    may follow.

    Args:
        metadata: The file that lists the windows.
        temperature: In kelvin. Needed unless `energy_unit` is "kT".
        energy_unit: That of the spring constants: "kJ/mol", "kcal/mol" or "kT".
        per_radian: The spring constants are per rad², and the angles in degrees.
        column, time, dt, time_unit: As in `read`, for every window.

    Returns:
        The series, and one bias for each. A window with several runs gives several of both.
    """
    kT = thermal_energy(temperature, energy_unit)
    listing = Path(metadata).expanduser()
    with naming_file(listing):
        windows = parse_windows(read_text(listing), temperature)
        biases = [Harmonic(window.center, window.k, kT, per_radian) for window in windows]

    all_series, all_biases = [], []
    for window, bias in zip(windows, biases, strict=True):
        path = listing.parent / Path(window.path).expanduser()
        runs = read(path, column, time, dt=dt, time_unit=time_unit)
        for run in runs if isinstance(runs, list) else [runs]:
            notes = tuple(f"{window.path}: {note}" for note in run.notes)
            all_series.append(replace(run, notes=notes))
            all_biases.append(bias)
    return all_series, all_biases


def parse_windows(text: str, temperature: float | None) -> list[_Window]:
    windows: dict[str, _Window] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        cells = [quoted or bare for quoted, comment, bare in _CELL.findall(line) if not comment]
        is_header = not windows and len(cells) >= 3 and not re.search(r"\d", "".join(cells[1:]))
        if not cells or is_header:
            continue
        try:
            center, k, *further = (float(cell) for cell in cells[1:])
        except ValueError:
            raise InputError(
                f"Line {number} is {line.strip()!r}, but needs {_EXPECTED}, separated by spaces. "
                "Use decimal points, and put a path with spaces in double quotes."
            ) from None
        if k < 0:
            raise InputError(f"Line {number} has the spring constant {k:g}; it must be 0 or more.")
        if len(further) == 2:
            _check_temperature(further[1], temperature, number)
        if cells[0] in windows:
            raise InputError(f"Line {number} lists {cells[0]} again. List each file once.")
        windows[cells[0]] = _Window(cells[0], center, k)
    if not windows:
        raise InputError(f"It lists no windows. Give one on each line: {_EXPECTED}.")
    return list(windows.values())


def _check_temperature(listed: float, temperature: float | None, number: int) -> None:
    # One degree is allowed, so that 298 and 298.15 agree.
    if temperature is not None and abs(listed - temperature) > 1:
        raise InputError(
            f"Line {number} has the temperature {listed:g} K in its fifth column, but "
            f"{temperature:g} K is given. All windows must share the one temperature."
        )
