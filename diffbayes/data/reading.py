"""Reading a series from a file."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from diffbayes.data.clock import as_clock, known_unit, unit_name
from diffbayes.data.files import cells
from diffbayes.data.files.binary import read_npy, read_parquet
from diffbayes.data.files.dates import holds_dates, time_column
from diffbayes.data.files.delimited import read_delimited
from diffbayes.data.files.runs import runs_by_header, runs_by_time
from diffbayes.data.files.simulation import bias_notes, read_simulation
from diffbayes.data.files.table import UNIT_IN_BRACKETS, Table, bare_name
from diffbayes.data.files.text import read_text, split_blocks
from diffbayes.data.series import Series
from diffbayes.data.timing import as_series, checked_step, checked_values
from diffbayes.errors import InputError, naming_file

_UNREADABLE = (".xlsx", ".xls", ".ods", ".npz", ".gz", ".bz2", ".xz", ".zip", ".h5", ".nc", ".mat")
_ROW_LABELS = ("", "index", "rownames", "unnamed: 0")
_MISSING_CODES = (-99.99, -999.0, -999.9, -999.99, -9999.0, -99999.0)


def read(
    path: str | os.PathLike[str],
    column: str | int | None = None,
    time: str | int | None = None,
    log: bool = False,
    dt: float | None = None,
    time_unit: str | None = None,
) -> Series | list[Series]:
    """Read one column of a text table, COLVAR, .xvg, Colvars .traj, .npy or Parquet file.

    Args:
        path: The file.
        column: The values, by name or by number from 1. Needed when there is a choice.
        time: The times, likewise. By default the column that the format defines, the one
            named "time" or "t", or the only column of dates.
        log: Take the natural logarithm of the values.
        dt: The step between rows. It overrides the file's times.
        time_unit: The unit to convert dates ("day" by default) and times of a stated unit to.

    Returns:
        The series in the order of time, or a list when the file holds several runs. Its
        `notes` tell what was done or noticed, such as a restart.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The path is a {type(path).__name__}; pass the name of one file.")
    dt = None if dt is None else checked_step(dt)
    time_unit = None if time_unit is None else unit_name(time_unit)
    with naming_file(path):
        runs = _read_runs(_read_table(Path(path).expanduser()), column, time, log, dt, time_unit)
    return runs[0] if len(runs) == 1 else runs


def _read_table(path: Path) -> Table:
    path.stat()  # so that a missing file is reported as one, whatever its format
    suffix = path.suffix.lower()
    if suffix in _UNREADABLE:
        raise InputError(f"{suffix} files are not read. Save it as CSV, .npy or Parquet.")
    if suffix == ".npy":
        return read_npy(path)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path)
    blocks = split_blocks(read_text(path))
    return read_simulation(blocks, path.name) or read_delimited(blocks)


def _read_runs(
    table: Table,
    column: str | int | None,
    time: str | int | None,
    log: bool,
    dt: float | None,
    time_unit: str | None,
) -> list[Series]:
    index = None if column is None else table.find(column)
    time_index = _default_time(table, index) if time is None else table.find(time)
    if index is None:
        index = _default_column(table, time_index)
    if index == time_index:
        raise InputError(
            f"Both the values and the times are {table.label(index)}. "
            f"Choose different columns: {table.choices()}."
        )
    whole = _whole_column(table, index, log)
    if time_index is not None:
        is_guess = time is None and table.time is None
        if is_guess and dt is None:
            whole = _noted(whole, [f"The times are taken from {table.label(time_index)}."])
        try:
            return as_series(_timed_runs(table, whole, time_index, dt), dt, time_unit=time_unit)
        except _UnreadableTimes:
            # With dt, times that nobody asked for only tell the direction and the restarts.
            if not is_guess or dt is None:
                raise
    return [
        _noted(replace(whole, values=whole.values[run.rows], dt=dt, time_unit=time_unit), run.notes)
        for run in runs_by_header(table, len(whole))
    ]


class _UnreadableTimes(InputError):
    """The time column cannot be parsed."""


def _timed_runs(table: Table, whole: Series, time_index: int, dt: float | None) -> list[Series]:
    try:
        times: Any = time_column(table, time_index)
    except InputError as error:
        raise _UnreadableTimes(str(error)) from None
    clock = as_clock(times)
    # A row with nothing in it is no observation: the times show any gap.
    rows = np.arange(len(whole)) if table.empty is None else np.flatnonzero(~table.empty)
    if dt is None:
        untimed = ~np.isfinite(clock.times[rows])
        lost = rows[untimed & ~np.isnan(whole.values[rows])]
        if len(lost):
            raise InputError(
                f"The value on {table.place(lost[0])} has no time in {table.label(time_index)}. "
                "Fill it in, or remove the row."
            )
        rows = rows[~untimed]
    whole = replace(whole, time_unit=_stated_unit(table, time_index))
    return [
        _noted(replace(whole, values=whole.values[run.rows], times=times[run.rows]), run.notes)
        for run in runs_by_time(table, clock, whole.values, rows)
    ]


def _noted(series: Series, notes: list[str]) -> Series:
    return replace(series, notes=(*series.notes, *notes))


def _stated_unit(table: Table, time_index: int) -> str | None:
    if time_index == table.time:
        return table.time_unit
    unit = UNIT_IN_BRACKETS.search(table.name(time_index))
    return known_unit(unit[1]) if unit else None


def _default_time(table: Table, chosen: int | None) -> int | None:
    if table.time is not None:
        return table.time
    others = [index for index in range(len(table.columns)) if index != chosen]
    dated = [index for index in others if holds_dates(table, index)]
    named = [index for index in others if bare_name(table.name(index)) in ("time", "t")]
    if not dated and len(named) == 1 and table.name(named[0]) == "T":
        return None  # as often a temperature
    candidates = dated or named
    return candidates[0] if len(candidates) == 1 and len(table.columns) > 1 else None


def _default_column(table: Table, time_index: int | None) -> int:
    numeric = [
        index
        for index in range(len(table.columns))
        if index != time_index
        and cells.holds_numbers(table, index)
        and not holds_dates(table, index)
    ]
    likely = [i for i in numeric if i not in table.auxiliary and not _labels_rows(table, i)]
    if len(likely or numeric) == 1:
        return (likely or numeric)[0]
    if not numeric:
        raise InputError(
            f"No column holds values that are numbers. The columns are: {table.choices()}."
        )
    raise InputError(
        f"Several columns hold numbers. Choose one as the column: {table.choices(numeric)}."
    )


def _labels_rows(table: Table, index: int) -> bool:
    """The counter that pandas and R write as a first column."""
    column = table.columns[index]
    return (
        index == 0
        and bool(table.headers)
        and table.name(index).casefold() in _ROW_LABELS
        and column.dtype.kind in "fiu"
        and bool(np.all(np.diff(column) == 1))
    )


def _whole_column(table: Table, index: int, log: bool) -> Series:
    values = cells.numbers(table, index)
    name = table.name(index) or "x"
    notes = [*table.notes, *bias_notes(table, index, values)]
    if not isinstance(values, np.memmap):
        _check_cells(table, index, values)
        notes += _code_notes(values)
    values = checked_values(values)
    if not log:
        return Series(values, name=name, period=table.periods.get(name), notes=tuple(notes))
    if (undefined := values <= 0).any():
        row = undefined.argmax()
        raise InputError(
            f"The value {values[row]:g} on {table.place(row)} has no logarithm (0 or less: "
            f"{undefined.sum()} in all). Read without log, or leave such cells empty."
        )
    return Series(np.log(values, dtype=np.float64), name=f"log {name}", notes=tuple(notes))


def _check_cells(table: Table, index: int, values: np.ndarray) -> None:
    if np.isnan(values).all():
        raise InputError(
            f"There are no values in {table.label(index)}. Choose another: {table.choices()}."
        )
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"The value on {table.place(infinite.argmax())}, in {table.label(index)}, is "
            "infinite. Correct it, or write NaN if it is missing."
        )


def _code_notes(values: np.ndarray) -> list[str]:
    lowest = np.nanmin(values)
    if lowest not in _MISSING_CODES:
        return []
    return [
        f"The lowest value, {lowest:g}, is often a code for a missing one, but is read as a "
        "number. If it is a code, write NaN in its place."
    ]
