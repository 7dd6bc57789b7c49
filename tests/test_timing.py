import datetime
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from diffbayes.data.series import Series
from diffbayes.data.timing import as_series
from diffbayes.errors import InputError


def timed(times, **options):
    (series,) = as_series(np.arange(len(times)), times=times, **options)
    return series


@pytest.mark.parametrize(
    "data",
    [
        [1, None, 3],
        (1.0, np.nan, 3.0),
        np.ma.masked_equal([1, -9, 3], -9),
        np.ma.masked_invalid([1, np.inf, 3]),
        pd.Series([1, None, 3], dtype="Int64"),
        Series(np.array([1, np.nan, 3]), dt=7.0),
    ],
)
def test_every_kind_of_series_marks_missing_values_with_nan(data):
    (series,) = as_series(data, dt=0.5)
    assert_array_equal(series.values, [1, np.nan, 3])
    assert (series.dt, series.times) == (0.5, None)


def test_nested_lists_are_flattened_in_order():
    runs = [Series(np.zeros(2)), Series(np.zeros(3))]
    assert [len(one) for one in as_series([runs, [1, 2, 3, 4], np.ones(5)], dt=1)] == [2, 3, 4, 5]


def test_a_memory_map_is_neither_copied_nor_scanned_at_once(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (20_000_000,))
    tracemalloc.start()
    (series,) = as_series(mapped, dt=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert series.values is mapped
    assert peak < 5e6


def test_arrays_need_neither_pandas_nor_jax():
    code = (
        "import sys; from diffbayes.data.timing import as_series; as_series([1, 2], times=[0, 1]);"
        "assert not {'pandas', 'jax'} & sys.modules.keys()"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1]).returncode == 0
    )


@pytest.mark.parametrize(
    ("times", "dt"),
    [
        ([0, 0.08, 0.17, 0.25], 1 / 12),
        (np.round(1950 + np.arange(500) / 12, 2), 1 / 12),
        (np.round(2000 + np.arange(2000) / 365, 3), 1 / 365),
        ([99.8, 99.9, 100.00001, 100.1], 0.1),
        (np.arange(100_000, dtype=np.float32) * np.float32(0.2), 0.2),
        (np.cumsum(np.full(100_000, 0.1)), 0.1),
        ([float(f"{k / 3:g}") for k in range(40_000)], 1 / 3),
        (np.round(np.arange(300) * 100 / 3), 100 / 3),
        (1.7e9 + 0.01 * np.arange(1000), 0.01),
        (1e-12 * np.arange(50), 1e-12),
    ],
)
def test_rounded_times_are_even(times, dt):
    assert timed(times).dt == pytest.approx(dt, rel=1e-4)


@pytest.mark.parametrize(
    "times",
    [
        [0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 14],
        np.cumsum([0] + [2, 2, 3] * 30),
        [0, 10, 21, 31, 42],
        np.cumsum([0] + [10] * 20 + [11] * 20),
        np.cumsum([0] + [0.1] * 20 + [0.11] * 20),
        [0, 0.5, 1.1],
        1.7e9 + np.cumsum(np.random.default_rng(0).integers(3500, 3700, 50)),
        np.cumsum(np.random.default_rng(0).exponential(size=500)),
    ],
)
def test_uneven_times_keep_their_steps(times):
    series = timed(times)
    assert series.dt is None
    assert_allclose(np.diff(series.times), np.diff(times), rtol=1e-12)


def test_skipped_rows_leave_exact_multiples_of_the_step():
    ticks = np.flatnonzero(np.random.default_rng(1).random(600) > 0.3)
    series = timed(np.round(1950 + ticks / 12, 2))
    assert_allclose(np.diff(series.times), np.diff(ticks) / 12, rtol=1e-10)


def test_series_that_agree_up_to_rounding_share_one_step():
    times = [np.round((start + np.arange(6)) / 12, 2) for start in range(2000)]
    steps = {one.dt for one in as_series([np.zeros(6)] * 2000, times=times)}
    assert len(steps) == 1
    assert steps.pop() == pytest.approx(1 / 12, rel=0.005)


def test_series_with_different_steps_keep_them():
    steps = [0.1, 0.11, 0.2, 10.0, 11.0]
    series = as_series([np.zeros(6)] * 5, times=[step * np.arange(6) for step in steps])
    assert [one.dt for one in series] == steps


def test_time_running_backwards_is_reversed():
    series = timed([9.5, 4, 3.3])
    assert_array_equal(series.values, [2, 1, 0])
    assert_array_equal(series.times, [3.3, 4, 9.5])


@pytest.mark.parametrize(
    ("times", "unit", "dt"),
    [
        (pd.date_range("2000", periods=9, freq="6h"), None, 0.25),
        (pd.date_range("2000", periods=9, freq="6h"), "Hours", 6),
        (pd.date_range("2000", periods=9, freq="20ms"), "ms", 20),
        (pd.date_range("2001-02", periods=3, freq="28D"), "week", 4),
        (pd.date_range("2000", periods=30, freq="ME"), "year", 1 / 12),
        (pd.date_range("2000", periods=30, freq="BME"), "month", 1),
        (pd.date_range("2001", periods=3, freq="YS"), "year", 1),
        (pd.period_range("2000", periods=9, freq="Q"), "year", 0.25),
        (pd.timedelta_range(0, periods=9, freq="90s"), "minute", 1.5),
        (pd.date_range("2024-03-29", periods=6, tz="Europe/Paris"), None, 1),
        (pd.date_range("2024-03-31", periods=6, freq="h", tz="Europe/Paris"), "hour", 1),
        ([datetime.date(2024, 2, day) for day in (1, 3, 5)], None, 2),
        (["2024-01-01", "2024-01-08", "2024-01-15"], "week", 1),
        (np.arange("2000-01", "2001-01", dtype="datetime64[M]"), "month", 1),
    ],
)
def test_dates_are_converted_to_the_time_unit(times, unit, dt):
    series = timed(times, time_unit=unit)
    assert series.dt == pytest.approx(dt, rel=1e-12)
    assert series.time_unit == {None: "day", "Hours": "hour"}.get(unit, unit)


def test_a_pandas_index_gives_the_times_unless_dt_overrides_it():
    prices = pd.Series(np.arange(7.0), pd.bdate_range("2024-01-01", periods=7)[::-1], name="VIX")
    (by_date,), (by_row,) = as_series(prices), as_series(prices, dt=1 / 252)
    assert_array_equal(by_date.times, [0, 1, 2, 3, 4, 7, 8])
    assert (by_row.dt, by_row.times, by_row.name) == (1 / 252, None, "VIX")
    assert_array_equal(by_row.values, np.arange(7.0)[::-1])
    assert as_series(pd.Series([1, 2, 3], index=[0, 0.5, 1]))[0].dt == 0.5


def test_stated_units_are_converted_to_that_of_the_first_series():
    runs = [Series(np.zeros(3), dt, time_unit=unit) for dt, unit in [(2, "ps"), (0.002, "ns")]]
    assert [(one.dt, one.time_unit) for one in as_series(runs)] == [(2, "ps"), (2, "ps")]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1, 2], {}, "Give the step with dt"),
        (pd.Series([1, 2]), {}, "Give the step with dt"),
        ([1, 2], {"dt": 1, "times": [0, 1]}, "Both dt and times"),
        ([1, 2], {"dt": 0}, "positive"),
        ([1, 2], {"dt": np.nan}, "finite"),
        ([1, 2], {"dt": "1"}, "one number"),
        ([[1, 2], [1, np.inf]], {"dt": 1}, "Series 2 of 2: Value 2 is infinite"),
        (np.ones((3, 2)), {"dt": 1}, r"shape \(3, 2\)"),
        (pd.DataFrame({"a": [1, 2]}), {"dt": 1}, "Choose one column"),
        (["a", "b"], {"dt": 1}, "text, such as 'a'"),
        (pd.Series(["a", "b"]), {"dt": 1}, "text, such as 'a'"),
        ([1j, 2], {"dt": 1}, "complex"),
        ("data.csv", {"dt": 1}, "diffbayes.read"),
        ([], {"dt": 1}, "empty"),
        ([1, [2, 3]], {"dt": 1}, "mix"),
        ([1, 2, 3], {"times": [0, 1]}, "3 values but 2 times"),
        ([[1, 2], [3, 4]], {"times": [[0, 1]]}, "2 series but 1"),
        ([1, 2, 3], {"times": [0, 1, 1]}, "time 1 is repeated"),
        ([1, 2, 3, 4], {"times": [0, 2, 1, 3]}, "2 is followed by 1"),
        ([1, 2, 3], {"times": [0, np.nan, 2]}, "Time 2 is missing"),
        ([1, 2], {"times": pd.to_datetime(["2024-01-01", None])}, "Time 2 is missing"),
        ([1, 2], {"times": ["1/2/2024", "1/3/2024"]}, "neither numbers nor dates"),
        ([1, 2], {"times": ["2024-01-01", "2024-01-02"], "time_unit": "eon"}, "known units"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(InputError, match=message):
        as_series(data, **options)
