"""A time column: numbers, or dates however they are written."""

import re
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from diffbayes.data.clock import Clock, as_clock
from diffbayes.data.files import cells
from diffbayes.data.files.table import Table
from diffbayes.errors import InputError

_NUMERIC_DATES = ("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%Y/%m/%d", "%Y/%m", "%m/%Y")
_NAMED_DATES = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%b %d %Y", "%b %Y")
_DATES = (
    *(layout.replace("/", mark) for mark in "/-" for layout in _NUMERIC_DATES),
    # Dates with points have the day first wherever they are in use.
    *("%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d", "%YM%m"),
    *(layout.replace("%b", name) for name in ("%b", "%B") for layout in _NAMED_DATES),
    *("%b-%Y", "%b-%y"),
)
_HOURS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_ENDINGS = ("", *(joint + hours for joint in (" ", ", ") for hours in _HOURS))
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_QUARTER = r"^(\d{4})[- ]?Q([1-4])$"
_OFFSET = r"(?:Z|[-+]\d\d:?\d\d)$"


def holds_dates(table: Table, index: int) -> bool:
    column = table.columns[index]
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind in "fiu":
        return False
    sample = cells.sample(table, index)
    return 2 * sum(cells.is_date(cell) for cell in sample) > len(sample)


def time_column(table: Table, index: int) -> Any:
    """A column as numbers, dates or durations, with NaN or NaT where it is empty."""
    column = table.columns[index]
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return column if isinstance(column, np.ndarray) else column.array
    if not holds_dates(table, index) and cells.holds_numbers(table, index):
        times = cells.numbers(table, index)
        return times if table.restartable else _packed_dates_or(times)
    written = cells.stripped(column)
    if written.empty:
        raise InputError(f"The times in {table.label(index)} are all missing. Choose another.")
    if index + 1 < len(table.columns) and _holds_hours(table, index + 1):
        hours = cells.stripped(table.columns[index + 1]).reindex(written.index, fill_value="?")
        written = written + " " + hours
    readings = _readings(written)
    complete = [reading for reading in readings if reading.notna().all()]
    if not complete:
        closest = min(readings, key=lambda reading: reading.isna().sum(), default=None)
        row = written.index[0] if closest is None else closest.isna().idxmax()
        raise InputError(
            f"{written[row]!r} on {table.place(row)}, in {table.label(index)}, is not a time "
            "or a date like the others. Write dates as 2024-01-31, or choose another column."
        )
    return _only_sensible(complete, written, table).reindex(range(len(column))).array


def _holds_hours(table: Table, index: int) -> bool:
    if table.columns[index].dtype.kind != "O":
        return False
    sample = cells.sample(table, index)
    return bool(sample) and all(cells.TIME_OF_DAY.fullmatch(cell) for cell in sample)


def _packed_dates_or(times: np.ndarray) -> np.ndarray:
    """Dates for 20240131 and 202401, whose differences as numbers jump at each month or year."""
    known = times[np.isfinite(times)]
    for layout, scale in (("%Y%m%d", 10_000), ("%Y%m", 100)):
        in_range = len(known) > 1 and known.min() > 1600 * scale and known.max() < 2200 * scale
        if in_range and np.all(known % 1 == 0):
            written = known.astype(np.int64).astype(str)
            parsed = pd.to_datetime(written, format=layout, errors="coerce")
            if parsed.notna().all():
                dates = np.full(len(times), "NaT", dtype="datetime64[s]")
                dates[np.isfinite(times)] = parsed.to_numpy()
                return dates
    return times


def _readings(written: pd.Series) -> list[pd.Series]:
    """The column under each layout that fits its first cell, with NaT where one does not fit."""
    first = written.iloc[0]
    if cells.TIME_OF_DAY.fullmatch(first) and first.count(":") == 2:
        return [pd.to_timedelta(written, errors="coerce")]
    if re.match(_QUARTER, first):
        written = written.str.replace(
            _QUARTER, lambda match: f"{match[1]}-{3 * int(match[2]) - 2:02d}-01", regex=True
        )
    if _ISO.match(written.iloc[0]):
        if re.search(_OFFSET, first[10:]):
            # Daily values at one local hour stay even when the clocks change.
            local = written.str.replace(_OFFSET, "", regex=True)
            written = local if local.str[10:].nunique() == 1 else written
        stamps = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True)
        return [stamps.dt.tz_localize(None)]
    layouts = [date + ending for date in _DATES for ending in _ENDINGS]
    return [
        _unwrap_century(pd.to_datetime(written, format=layout, errors="coerce"), layout)
        for layout in layouts
        if _fits(first, layout)
    ]


def _fits(cell: str, layout: str) -> bool:
    try:
        datetime.strptime(cell, layout)
    except ValueError:
        return False
    return True


def _unwrap_century(dates: pd.Series, layout: str) -> pd.Series:
    """Two-digit years are read as 1969 to 2068, which splits a series that began earlier."""
    if "%y" not in layout or not dates.dt.year.diff().abs().max() > 90:
        return dates
    years = np.unique(dates.dt.year.dropna())
    after_the_gap = years[np.argmax(np.diff(years)) + 1]
    return dates.mask(dates.dt.year >= after_the_gap, dates - pd.DateOffset(years=100))


def _only_sensible(readings: list[pd.Series], written: pd.Series, table: Table) -> pd.Series:
    """Settle day-first against month-first, where every date can be read both ways."""
    first, last = readings[0], readings[-1]
    if first.equals(last):
        return first
    clocks = [as_clock(first), as_clock(last)]
    for test in (_is_ordered, _is_even):
        passed = [test(clock) for clock in clocks]
        if sum(passed) == 1:
            return first if passed[0] else last
    row = (first != last).idxmax()
    raise InputError(
        f"The date {written[row]!r} on {table.place(row)} may be {first[row]:%Y-%m-%d} or "
        f"{last[row]:%Y-%m-%d}. Write dates with the year first, or give dt in place of time."
    )


def _is_ordered(clock: Clock) -> bool:
    steps = np.diff(clock.times)
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def _is_even(clock: Clock) -> bool:
    # Twelve dates or fewer may be the days of one month as well as the months of one year.
    return len(clock.times) > 12 and bool(np.ptp(np.diff(clock.times)) == 0)
