"""Turning what a user passes into series with checked values and increasing times."""

import math
import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from diffbayes.data.clock import Clock, as_clock, unit_name, unit_ratio
from diffbayes.data.grid import NEGLIGIBLE, Grid, find_grid, share_steps, tidy
from diffbayes.data.series import Series
from diffbayes.errors import InputError

_CHUNK = 1 << 20


def as_series(
    data: Any, dt: float | None = None, times: Any = None, time_unit: str | None = None
) -> list[Series]:
    """Check one or several series, and put each in the order of time.

    Args:
        data: A 1-D array, a list of numbers, a pandas Series, a `Series`, or a list of these.
        dt: The step between values. It overrides the times of a file or an index.
        times: Numbers or dates, one for each value; a list of arrays for a list of series.
        time_unit: The unit that dates ("day" by default) and times of a stated unit are
            converted to. It only labels `dt` and bare numbers.

    Returns:
        Series with NaN for missing values, and either `dt` or strictly increasing `times`.
        On an even grid with skipped rows, `times` are multiples of the step, starting at 0.
    """
    if dt is not None and times is not None:
        raise InputError("Both dt and times are given. Pass dt for even steps, or times.")
    dt = None if dt is None else checked_step(dt)
    unit = None if time_unit is None else unit_name(time_unit)
    items = _flatten(data)
    timed = []
    for number, (item, own_times) in enumerate(
        zip(items, _times_of_each(times, len(items)), strict=True), start=1
    ):
        try:
            timed.append(_timed(item, dt, own_times, unit))
        except InputError as error:
            if len(items) == 1:
                raise
            raise InputError(f"Series {number} of {len(items)}: {error}") from None
        unit = unit or timed[-1][0].time_unit
    shared = iter(share_steps([grid for _, grid in timed if grid is not None]))
    return [series if grid is None else _on_grid(series, next(shared)) for series, grid in timed]


def checked_step(dt: Any) -> float:
    """`dt` as a positive, finite float."""
    if getattr(dt, "shape", None) == () and hasattr(dt, "dtype") and dt.dtype.kind in "fiu":
        dt = dt.item()
    if isinstance(dt, bool | np.timedelta64) or not isinstance(dt, numbers.Real):
        raise InputError(f"dt is {dt!r}; pass the step as one number, or pass times.")
    step = float(dt)
    if not 0 < step < math.inf:
        raise InputError(f"dt is {dt}; pass the step between values as a positive, finite number.")
    return step


def checked_values(data: Any) -> np.ndarray:
    """Shape (n,) real numbers with NaN for missing ones. Float arrays are not copied."""
    if np.ndim(data) == 1 and hasattr(data, "isna") and not isinstance(data.dtype, np.dtype):
        data = data.to_numpy(dtype=object, na_value=np.nan)
    values = data if isinstance(data, np.memmap) else np.asarray(data)
    if values.ndim != 1:
        raise InputError(
            f"The data have shape {values.shape}, but a series is 1-D. Choose one column, "
            "or pass several runs as a list of 1-D arrays."
        )
    if values.dtype.kind == "O" and not any(isinstance(item, str) for item in values):
        values = _floats_from_objects(values)
    if values.dtype.kind not in "fiu":
        example = next((item for item in values[:1000].tolist() if isinstance(item, str)), None)
        found = f"of type {values.dtype}" if example is None else f"text, such as {example!r}"
        raise InputError(f"The values are {found}. Pass real numbers, with NaN for missing ones.")
    if values.dtype.kind != "f" and not isinstance(values, np.memmap):
        values = values.astype(np.float64)
    if np.ma.is_masked(data):
        values = np.where(data.mask, np.nan, values)
    for start in range(0, len(values), _CHUNK):
        infinite = np.isinf(values[start : start + _CHUNK])
        if infinite.any():
            raise InputError(
                f"Value {start + int(infinite.argmax()) + 1} is infinite. "
                "Correct it, or mark it as missing with NaN."
            )
    return values


def _floats_from_objects(values: np.ndarray) -> np.ndarray:
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The values are not all numbers ({error}). Use NaN for missing ones."
        ) from None


def _is_sequence(item: Any) -> bool:
    return isinstance(item, Series | list | tuple | range) or getattr(item, "ndim", 0) > 0


def _flatten(data: Any) -> list[Any]:
    if not _is_sequence(data):
        raise InputError(
            f"The data are a {type(data).__name__}. Pass a 1-D array, a pandas Series, "
            "what diffbayes.read returns for a file, or a list of these."
        )
    if not isinstance(data, list | tuple):
        return [data]
    if not data:
        raise InputError("The data are empty. Pass at least one series of values.")
    if _is_sequence(data[0]):
        return [item for part in data for item in _flatten(part)]
    if any(_is_sequence(item) for item in data):
        raise InputError("The data mix numbers and series. Pass one series, or a list of series.")
    return [data]


def _times_of_each(times: Any, count: int) -> list[Any]:
    if not (isinstance(times, list | tuple) and times and _is_sequence(times[0])):
        return [times] * count
    if len(times) != count:
        raise InputError(
            f"There are {count} series but {len(times)} arrays of times. Give one for each."
        )
    return list(times)


def _timed(item: Any, dt: float | None, times: Any, unit: str | None) -> tuple[Series, Grid | None]:
    """One series in the order of time, and the grid that its times lie on, if any."""
    if isinstance(item, Series):
        series = replace(item, values=checked_values(item.values))
        own_times = item.times
    else:
        name = getattr(item, "name", None)
        series = Series(checked_values(item), name="x" if name is None else str(name))
        own_times = _index_times(item)

    if times is not None:
        return _with_clock(replace(series, dt=None, time_unit=None), as_clock(times), unit)
    if dt is not None:
        if own_times is not None and series.time_unit == "step":
            # A count of MD steps needs dt for its unit, and a jump in it is a true gap.
            counted, grid = _with_clock(series, as_clock(own_times), None)
            if grid is not None:
                return replace(counted, time_unit=unit), Grid(dt, 0.0, grid.ticks)
        if own_times is not None:
            series = _with_times_ignored(series, as_clock(own_times), dt)
        return replace(series, dt=dt, times=None, time_unit=unit), None
    if series.dt is not None:
        step = checked_step(series.dt)
        # A step with many digits was estimated from rounded times when its file was read.
        grid = Grid(step, 0.0 if step == tidy(step, 6) else NEGLIGIBLE / 2 * step)
        source = series.time_unit and unit_name(series.time_unit)
        return replace(series, time_unit=unit or source), _scaled(grid, unit_ratio(source, unit))
    if own_times is None:
        raise InputError(
            "The time between values is not known. Give the step with dt, or the time of each "
            "value with times (for a file, the time column with time)."
        )
    return _with_clock(series, as_clock(own_times), unit)


def _index_times(item: Any) -> Any:
    """A pandas index that holds times. Whole numbers are usually row labels."""
    index = getattr(item, "index", None)
    kinds = ("datetime64", "datetime", "date", "period", "timedelta64", "floating")
    return index if getattr(index, "inferred_type", None) in kinds else None


def _with_clock(series: Series, clock: Clock, unit: str | None) -> tuple[Series, Grid | None]:
    _check_length(series, clock)
    missing = ~np.isfinite(clock.times)
    if missing.any():
        raise InputError(
            f"Time {int(missing.argmax()) + 1} is missing or infinite. "
            "Give every value its time, or remove that row."
        )
    times, values = clock.times, series.values
    if _runs_backwards(clock, allow_repeats=False):
        times, values = times[::-1], values[::-1]
    source = clock.unit or (series.time_unit and unit_name(series.time_unit))
    unit = unit or ("day" if clock.unit else source)
    ratio = unit_ratio(source, unit)
    grid = find_grid(times) if len(times) > 1 else None
    if clock.unit and len(times):
        times = times - times[0]
    series = replace(series, values=values, times=times * ratio, time_unit=unit)
    return series, None if grid is None else _scaled(grid, ratio)


def _with_times_ignored(series: Series, clock: Clock, dt: float) -> Series:
    """Keep only the direction of the times."""
    _check_length(series, clock)
    if _runs_backwards(clock, allow_repeats=True):
        series = replace(series, values=series.values[::-1])
    steps = np.abs(np.diff(clock.times[np.isfinite(clock.times)]))
    if len(steps) and steps.max() > 1.6 * steps.min():
        note = f"The times are uneven, but dt = {dt:g} is taken as the step between all rows."
        series = replace(series, notes=(*series.notes, note))
    return series


def _check_length(series: Series, clock: Clock) -> None:
    if len(clock.times) != len(series):
        raise InputError(
            f"There are {len(series)} values but {len(clock.times)} times. "
            "Give one time for each value."
        )


def _runs_backwards(clock: Clock, allow_repeats: bool) -> bool:
    known = np.flatnonzero(np.isfinite(clock.times))
    steps = np.diff(clock.times[known])
    backwards = np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0)
    against = steps > 0 if backwards else steps < 0
    if against.any():
        before, after = known[against.argmax() :][:2]
        raise InputError(
            f"The times are not in order: {clock.show(before)} is followed by "
            f"{clock.show(after)} (value {after + 1}). Sort the rows by time, or pass "
            "separate runs as separate series."
        )
    if not allow_repeats and not steps.all():
        repeat = known[np.argmax(steps == 0) + 1]
        raise InputError(
            f"The time {clock.show(repeat)} is repeated (value {repeat + 1}). Remove the "
            "duplicate, or give dt if the times are printed with too few digits."
        )
    return bool(backwards)


def _scaled(grid: Grid, ratio: float) -> Grid:
    if ratio == 1:
        return grid
    step = grid.step * ratio
    if math.isclose(step, tidy(step, 6), rel_tol=1e-14):
        step = tidy(step, 6)
    return Grid(step, grid.uncertainty * ratio, grid.ticks)


def _on_grid(series: Series, grid: Grid) -> Series:
    if grid.ticks is None:
        return replace(series, dt=grid.step, times=None)
    return replace(series, dt=None, times=grid.ticks * grid.step)
