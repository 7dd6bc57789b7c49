import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from diffbayes.data.reading import read
from diffbayes.errors import InputError

NAN = np.nan
PLUMED = "#! FIELDS time phi\n#! SET min_phi -pi\n#! SET max_phi pi\n"


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="data.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n0,1.5\n2,\n4,-3.25\n",
        "\ufefft,x\r\n0,1.5\r\n2,.\r\n4,-3.25",
        "t,x\r0,1.5\r2,#N/A\r4,-3.25\r",
        "t,x\r\r\n0,1.5\r\r\n2,NA\r\r\n4,-3.25\r\r\n",
        "t;x\n0;1,5\n2;\n4;-3,25\n",
        "sep=;\nt;x;\n0;1.5;\n2;;\n4;-3.25;\n;;\n",
        "t\tx\n0\t1.5\n2\t\n4\t-3.25\n",
        "t\t\tx\n0\t\t1.5\n2\tnan\n4\t\t-3.25\n",
        "  t   x\n  0  1.5 # start\n  2  nan\n\n  4 -3.25\n",
        "t x\n0 1,5\n2 NaN\n4 -3,25\n",
        "# t x\n0 1.5\n# a remark\n2 nan\n4 -3.25\n",
        "t (s)  x (nm)\n0 1.5\n2 nan\n4 -3.25\n",
        '"t","x"\n"0","1,5"\n"2",""\n"4","−3,25"\n',
        "Run 7, at 300.5 K\nRows,3\n\nT, X \n(s),(nm)\n0, 1.5\n2, n/a\n\n4, -3.25\nTotal,-1.75\n",
        "```\nsite,t,x\nA 1,0,1.5D0\nA 1,2,\nA 1,4,-3.25\n```\n",
        '"t" "x"\n"1" 0 1.5\n"2" 2 NA\n"3" 4 -3.25\n',
        "t,x\n4,-3.25\n2,\n0,１．５\nSource: a survey\n",
    ],
)
def test_ways_of_saving_one_table(read_text, text):
    series = read_text(text, column="x", time="t")
    assert_array_equal(series.values, [1.5, NAN, -3.25])
    assert series.dt == 2


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1.5\n\n2.5\n3\n\n\n", [1.5, NAN, 2.5, 3]),
        ('x\n1.5\n""\n2.5\n', [1.5, NAN, 2.5]),
        ("x\n1.5\n#N/A\n2.5\n", [1.5, NAN, 2.5]),
        ("Level of the lake\n17,24\n18\n\n16,5\n", [17.24, 18, NAN, 16.5]),
        ("x,y\n1,2\n,\n3,4\n", [1, NAN, 3]),
        ("x,y\n1,2\n\n3,4\n", [1, 3]),
        ("1 2\n\n3 4\n", [1, NAN, 3]),
        ("A run at 300.0 K\n1.5,2\n2.5,3\n", [1.5, 2.5]),
        ("x,y\n-,-\n1,2\n3,4\n", [1, 3]),
        ('x,y\n"1,234.5",0\n999.5,0\n"2,000",0\n', [1234.5, 999.5, 2000]),
        ("x;y\n1.234,5;0\n999,5;0\n", [1234.5, 999.5]),
        ("x;y\n1,234;0,5\n2,345;1,5\n", [1.234, 2.345]),
    ],
)
def test_values_without_times(read_text, text, values):
    series = read_text(text, column=1)
    assert_array_equal(series.values, values)
    assert (series.dt, series.times) == (None, None)


def test_columns_are_chosen_by_name_before_number(read_text):
    text = "a,A,Age_BP [yr],r1\n1,2,3,4\n5,6,7,8\n"
    for column, first in [("a", 1), ("A", 2), ("age_bp", 3), ("R1", 4), (3, 3), ("2", 2)]:
        assert read_text(text, column=column).values[0] == first
    assert read_text("id,3,1\n1.5,2.5,3.5\n4.5,5.5,6.5\n", column="1").values[0] == 3.5


def test_an_obvious_column_and_time_need_no_choice(read_text):
    assert_array_equal(read_text(",0\n0,1.5\n1,2.5\n").values, [1.5, 2.5])
    series = read_text("Time (ms),x\n0,1\n500,2\n", log=True, time_unit="s")
    assert (series.name, series.dt, series.time_unit) == ("log x", 0.5, "second")
    assert_allclose(series.values, [0, np.log(2)])


@pytest.mark.parametrize(
    ("dates", "days"),
    [
        (["2024-01-12", "2024-01-13", "2024-01-14"], 1),
        (["1/12/2024", "1/13/2024", "1/14/2024"], 1),
        (["12/1/24", "13/1/24", "14/1/24"], 1),
        (["31/01/2024", "01/02/2024", "02/02/2024"], 1),
        (["01.02.2024", "02.02.2024", "03.02.2024"], 1),
        (["12/30/68", "12/31/68", "1/1/69"], 1),
        (["31-Jan-24", "01-Feb-24", "02-Feb-24"], 1),
        (['"January 31, 2024"', '"February 1, 2024"'], 1),
        (["20240131", "20240201", "20240202"], 1),
        (["1/13/2024 11:00 AM", "1/13/2024 5:00 PM"], 0.25),
        (
            ["2024-03-30 00:00:00+01:00", "2024-03-31 00:00:00+01:00", "2024-04-01 00:00:00+02:00"],
            1,
        ),
        (["2023-11", "2023-12", "2024-01"], 365.25 / 12),
        (["202311", "202312", "202401"], 365.25 / 12),
        (["2023Q3", "2023Q4", "2024Q1"], 365.25 / 4),
        ([f"1/{month % 12 + 1}/{2020 + month // 12}" for month in range(30)], 365.25 / 12),
        (["06:00:00", "12:00:00", "18:00:00"], 0.25),
    ],
)
def test_ways_of_writing_dates(read_text, dates, days):
    series = read_text("when,x\n" + "".join(f"{date},1.5\n" for date in dates), time="when")
    assert (series.dt, series.time_unit) == (pytest.approx(days), "day")


def test_a_date_and_its_hour_may_be_two_columns(read_text):
    text = "date hour x\n2024-01-01 23:00 1\n2024-01-02 01:00 2\n"
    assert read_text(text, time_unit="hour").dt == 2


def test_dt_overrides_dates_but_keeps_their_direction(read_text):
    series = read_text("date,x\n2024-01-08,3\n2024-01-05,2\n2024-01-04,1\n", dt=1 / 252)
    assert_array_equal(series.values, [1, 2, 3])
    assert series.dt == 1 / 252
    assert read_text("date,x\n1/2/2024,1\n1/3/2024,2\n", dt=1).dt == 1


def test_a_restart_replaces_the_overlap(read_text):
    series = read_text(f"{PLUMED}0 .1\n1 .2\n2 .3\n3 .4\n4\n{PLUMED}2 .5\n3 .6\n", "COLVAR")
    assert_array_equal(series.values, [0.1, 0.2, 0.5, 0.6])
    assert (series.dt, series.name, series.period) == (1, "phi", (-np.pi, np.pi))
    assert "Line 8 is cut short" in series.notes[0]
    assert "replace the 2 that overlap" in series.notes[1]


def test_a_restart_may_print_other_columns(read_text):
    text = f"{PLUMED}0 .1\n1 .2\n#! FIELDS time d phi\n1 9 .2\n2 9 .3\n"
    assert_array_equal(read_text(text, "COLVAR", column="phi").values, [0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("COLVAR", f"{PLUMED}0 1\n1 2\n{PLUMED}0 3\n1 4\n"),
        ("sets.xvg", "@TYPE xy\n0 1\n1 2\n&\n0 3\n1 4\n&\n"),
        ("long.csv", "t,x\n0,1\n1,2\n0,3\n1,4\n"),
        ("joined.csv", "x\n1\n2\nx\n3\n4\n"),
    ],
)
def test_a_return_to_the_start_begins_a_new_series(read_text, name, text):
    first, second = read_text(text, name)
    assert (first.values.tolist(), second.values.tolist()) == ([1, 2], [3, 4])
    assert "new series" in second.notes[-1]


def test_static_and_time_dependent_biases_are_told_apart(read_text):
    x = np.random.default_rng(0).normal(size=300)
    for growth, expected in [(0, "static bias"), (0.01, "time-dependent bias")]:
        rows = "".join(f"{k} {x[k]:.6f} {x[k] ** 2 + growth * k:.6f}\n" for k in range(300))
        (note,) = read_text("#! FIELDS time d wall.bias\n" + rows, "COLVAR").notes
        assert f"'wall.bias' shows a {expected}" in note


def test_xvg_legends_name_the_columns(read_text):
    text = '@ xaxis label "Time (ns)"\n@ s0 legend "1 X"\n@ s1 legend "1 Z"\n0 1 2\n0.002 3 4\n'
    series = read_text(text, "pullx.xvg", column="1 Z", time_unit="ps")
    assert (series.values.tolist(), series.dt, series.time_unit) == ([2, 4], 2, "ps")


def test_colvars_vectors_moving_centres_and_skipped_steps(read_text):
    rows = "".join(f"{step} ( 1 , 2 , {step} ) {step / 10}\n" for step in (0, 10, 20, 50))
    series = read_text("# step r x0_r\n" + rows, "a.colvars.traj", column="r.3", dt=0.5)
    assert_array_equal(series.values, [0, 10, 20, 50])
    assert_array_equal(series.times, [0, 0.5, 1, 2.5])
    assert "'x0_r' shows a time-dependent bias" in series.notes[0]


def test_a_likely_code_for_missing_values_is_pointed_out(read_text):
    assert "-999" in read_text("1\n-999\n2\n").notes[0]


def test_npy_is_memory_mapped_and_never_unpickled(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.array([[0, 5.0], [2, 6], [4, 7]]))
    assert isinstance(read(path, column=2, dt=1).values, np.memmap)
    series = read(path, time=1)
    assert (series.values.tolist(), series.dt) == ([5, 6, 7], 2)
    np.save(tmp_path / "objects.npy", np.array([{}, 1], dtype=object))
    with pytest.raises(InputError, match="never loaded"):
        read(tmp_path / "objects.npy")


def test_parquet_takes_its_times_from_the_index(tmp_path):
    index = pd.date_range("2024", periods=3, freq="12h", tz="UTC")
    frame = pd.DataFrame({"x": pd.array([1, None, 3], dtype="Int64"), "site": "A"}, index=index)
    frame.to_parquet(tmp_path / "x.parquet")
    series = read(tmp_path / "x.parquet")
    assert_array_equal(series.values, [1, NAN, 3])
    assert series.dt == 0.5


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no rows of numbers"),
        ("a,b\n", {}, "no rows of numbers"),
        ("a,b\n1,2\n3,4\n", {}, "Choose one as the column: 1 a, 2 b"),
        ("a,b\n1,2\n", {"column": "c"}, "no column 'c'.*1 a, 2 b"),
        ("a,b\n1,2\n", {"column": 0}, "number from 1"),
        ("ab,AB\n1,2\n", {"column": "Ab"}, "Several columns are named"),
        ("a,b\n1,2\n", {"column": 1, "time": "a"}, "Both the values and the times"),
        ("t,x\n0,1\n1,2\n2,oops\n3,4\n", {}, "'oops' on line 4"),
        ("x\nabout 1.5\n2.5\n3.5\n4.5\n", {}, "Line 2 has 2 cells"),
        ("t,x\n0,1\n1,2,5\n2,3\n3,4\n4,5\n", {}, "Line 3 has 3 cells"),
        ("t x y\n0 1 2\n1 3\n2 4 5\n", {"column": 2}, "Line 3 has 2 of 3 cells"),
        ("t,x\n0,1\n1,inf\n", {}, "line 3.*infinite"),
        ("t,x\n0,1\n1,0\n", {"log": True}, "line 3 has no logarithm"),
        ("t,x\n0,1\n,2\n2,3\n", {}, "line 3 has no time"),
        ("t,x\n0,1\n1,2\n1,3\n2,4\n", {}, "time 1 is repeated"),
        ("t,x\n0,1\n2,2\n1,3\n3,4\n", {}, "not in order"),
        ("t,x\n1/2/2024,1\n1/3/2024,2\n", {}, "may be 2024-01-02 or 2024-02-01"),
        ("t,x\n2024-02-28,1\n2024-02-30,2\n", {}, "'2024-02-30' on line 3"),
        ("t;x\n0;1,234\n1;2,345\n", {}, "decimals or thousands"),
        ("t;x\n0;1,5\n1;2.5\n2;3,5\n", {}, "'1,5' on line 2.*another decimal mark"),
        ("17,24\n18,19\n16,5\n", {"column": 1}, "two columns, or one number"),
    ],
)
def test_bad_or_ambiguous_files_name_the_cause(read_text, text, options, message):
    with pytest.raises(InputError, match=f"data.csv: .*{message}"):
        read_text(text, **options)


def test_unreadable_files_name_the_cause(tmp_path):
    for name, message in [("a.csv", "UTF-8"), ("a.xlsx", "as CSV"), ("a.parquet", "not a Parquet")]:
        (tmp_path / name).write_bytes("µm\n1\n".encode("utf-16"))
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)
    with pytest.raises(InputError, match="Check the path"):
        read(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("name", "options", "count", "missing", "last", "dt"),
    [
        ("ngrip-10yr/NGRIP_10yr.csv", {"column": "Ca", "time": "Age_BP"}, 4985, 13, 241.2806, 10),
        ("gisp2-irregular/GISP2_d18O.csv", {"column": 2, "time": 3}, 1404, 14, -40.35, None),
        ("irates-monthly/Irates.csv", {"column": "r1", "dt": 1 / 12}, 531, 0, 5.677, 1 / 12),
        ("vix-daily/VIX.csv", {"time": "Date"}, 7900, 0, 18.81, None),
        ("fred-dtb3-daily/DTB3.csv", {"dt": 1}, 17188, 725, 1.54, 1),
        ("fish-school/ectropus.csv", {"column": 1, "dt": 0.12}, 24635, 15, 0.049725, 0.12),
        ("plumed-ala2/colvar.dat", {"column": "psi"}, 2001, 0, 1.400286, 0.2),
        ("plumed-ala2/COLVAR.unbiased-sA", {"column": "phi"}, 1001, 0, -2.05042, 1),
        ("plumed-ala2/COLVAR.unbiased-sB", {"column": "psi"}, 1001, 0, -0.575384, 1),
        ("plumed-ala2/COLVAR.opes-multiumbrella", {"column": "phi"}, 10001, 0, -3.08172, 1),
        ("plumed-restart/COLVAR.rt-acc-1", {}, 21, 0, 1.9296, 1),
        ("plumed-restart/COLVAR.rt-fametad-2-restart", {}, 201, 0, 0.7027, 1),
        ("umbrella-sds-namd/win_0.colvars.traj", {}, 5001, 0, 19.6527361100427, 1000),
    ],
)
def test_real_series(shared_data, name, options, count, missing, last, dt):
    series = read(shared_data / name, **options)
    assert (len(series), np.isnan(series.values).sum(), series.dt) == (count, missing, dt)
    assert series.values[-1] == pytest.approx(last)


def test_what_real_files_say_about_their_series(shared_data):
    opes = read(shared_data / "plumed-ala2/COLVAR.opes-multiumbrella", column="phi")
    assert opes.period == (-np.pi, np.pi)
    assert "time-dependent" in opes.notes[0]
    restarted = read(shared_data / "plumed-restart/COLVAR.rt-acc-1")
    assert restarted.values[5] == 2.0306
    assert "restart" in restarted.notes[-1]
    pull = read(shared_data / "gromacs-pullx/pullx.xvg")
    assert (len(pull), pull.values[1], pull.dt, pull.time_unit) == (5001, -0.0115858, 2, "ps")
    vix = read(shared_data / "vix-daily/VIX.csv")
    assert vix.times[-1] == (pd.Timestamp("2021-05-14") - pd.Timestamp("1990-01-02")).days
    ice = read(shared_data / "gisp2-irregular/GISP2_d18O.csv", column="d18O", time="Age")
    assert_allclose(ice.times[[0, 1, -1]], [-36.88, -33.99, 110977])
