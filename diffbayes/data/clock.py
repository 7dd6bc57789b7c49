"""Times as numbers: dates, durations and their units."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from diffbayes.errors import InputError

_DAY = 86400.0
_SECONDS = {
    "fs": 1e-15,
    "ps": 1e-12,
    "ns": 1e-9,
    "us": 1e-6,
    "ms": 1e-3,
    "second": 1.0,
    "minute": 60.0,
    "hour": 3600.0,
    "day": _DAY,
    "week": 7 * _DAY,
    "month": 365.25 * _DAY / 12,
    "year": 365.25 * _DAY,
}
_SHORT_NAMES = {
    "µs": "us",
    "microsecond": "us",
    "millisecond": "ms",
    "s": "second",
    "sec": "second",
    "min": "minute",
    "h": "hour",
    "d": "day",
    "yr": "year",
}


class Clock(NamedTuple):
    """Float64 times, NaN where missing. For dates, `unit` is the one they are exact in."""

    times: np.ndarray
    unit: str | None = None
    dates: np.ndarray | None = None

    def show(self, position: int | np.integer) -> str:
        """One time, as the user would recognise it."""
        if self.dates is None:
            return f"{self.times[position]:.12g}"
        if self.dates.dtype.kind == "m":
            return str(self.dates[position])
        return str(np.datetime_as_string(self.dates[position], unit="auto"))


def unit_name(unit: str) -> str:
    """The usual name of a known unit. Any other is a label, and stays as it is."""
    if not isinstance(unit, str):
        raise InputError(f"time_unit is {unit!r}; pass a name, such as 'day'.")
    for spelling in (unit.lower(), unit.lower().removesuffix("s")):
        name = _SHORT_NAMES.get(spelling, spelling)
        if name in _SECONDS:
            return name
    return unit


def known_unit(text: str) -> str | None:
    """The unit of time that the text names, if any."""
    name = unit_name(text)
    return name if name in _SECONDS else None


def unit_ratio(source: str | None, target: str | None) -> float:
    """How many `target` make one `source`; 1 when either is not stated."""
    if source is None or target is None or source == target:
        return 1.0
    if source not in _SECONDS or target not in _SECONDS:
        raise InputError(
            f"Times in {source!r} cannot be converted to {target!r}. The known units are "
            f"{', '.join(_SECONDS)}; for any other, give the step in that unit with dt."
        )
    return _SECONDS[source] / _SECONDS[target]


def as_clock(times: Any) -> Clock:
    """Numbers, dates or durations, from NumPy, pandas or Python, as numbers."""
    array = _plain_array(times)
    if array.ndim != 1:
        raise InputError(f"The times have shape {array.shape}; give one time for each value.")
    if array.dtype.kind in "fiu":
        return Clock(array.astype(np.float64))
    if array.dtype.kind not in "mM":
        raise InputError(f"The times are of type {array.dtype}; give numbers or dates.")
    known = ~np.isnat(array)
    numbers = np.full(len(array), np.nan)
    unit = "day"
    if known.any():
        numbers[known], unit = _elapsed(array[known])
    return Clock(numbers, unit, array)


def _plain_array(times: Any) -> np.ndarray:
    # pandas objects are recognised by their methods, so that arrays need no pandas.
    holder = getattr(times, "array", times)
    if hasattr(holder, "to_timestamp"):
        holder = holder.to_timestamp()
    if getattr(holder, "tz", None) is not None:
        # Daily values at one local hour stay even when the clocks change.
        local = np.asarray(holder.tz_localize(None))
        daily = len(np.unique(local - local.astype("datetime64[D]"))) == 1
        return local if daily else np.asarray(holder.tz_convert(None))
    if np.ma.is_masked(holder):
        first = int(np.argmax(holder.mask)) + 1
        raise InputError(f"Time {first} is missing. Give every value its time, or remove that row.")
    try:
        array = np.asarray(holder)
        return _from_objects(array) if array.dtype.kind in "OUS" and array.ndim == 1 else array
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The times are neither numbers nor dates ({error}). Give numbers, date objects "
            "or text such as 2024-01-31."
        ) from None


def _from_objects(items: np.ndarray) -> np.ndarray:
    first = next((item for item in items if item is not None), None)
    if isinstance(first, datetime.timedelta | np.timedelta64):
        return items.astype("timedelta64[us]")
    if isinstance(first, datetime.datetime) and first.tzinfo is not None:
        utc = [item and item.astimezone(datetime.UTC).replace(tzinfo=None) for item in items]
        return np.array(utc, dtype="datetime64[us]")
    if isinstance(first, datetime.date | np.datetime64):
        return items.astype("datetime64[us]")
    try:
        return items.astype(np.float64)
    except ValueError:
        return items.astype("datetime64[us]")


def _elapsed(stamps: np.ndarray) -> tuple[np.ndarray, str]:
    """The time since the first stamp, in the coarsest unit that makes it whole."""
    if stamps.dtype.kind == "M" and _is_monthly(stamps):
        months = stamps.astype("datetime64[M]").astype(np.float64)
        return months - months[0], "month"
    elapsed = stamps - stamps[0]
    if np.datetime_data(elapsed.dtype)[0] in ("M", "Y"):
        return elapsed.astype("timedelta64[M]").astype(np.float64), "month"
    days = elapsed / np.timedelta64(1, "D")
    if np.all(days == np.rint(days)):
        return days, "day"
    return elapsed / np.timedelta64(1, "s"), "second"


def _is_monthly(dates: np.ndarray) -> bool:
    """Whether each date stands for its month, as in monthly, quarterly and yearly series."""
    months = dates.astype("datetime64[M]")
    if len(dates) < 2 or np.any(months[1:] == months[:-1]):
        return False
    days = dates.astype("datetime64[D]")
    from_start = (days - months).astype(np.int64)
    from_end = ((months + np.timedelta64(1, "M")) - days).astype(np.int64)
    wander = min(np.ptp(from_start), np.ptp(from_end))
    # The first or last working day of a month wanders; every 30th day is even already.
    uneven = np.ptp(np.diff(days).astype(np.int64)) > 0
    return bool(wander == 0 or (wander <= 4 and len(dates) >= 6 and uneven))
