"""`diffbayes fit` and `diffbayes simulate`."""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import diffbayes as db
from diffbayes.api.checkpoints import Journal
from diffbayes.api.options import Options
from diffbayes.batch.spreadsheets import write_csv
from diffbayes.cli import main

REPOSITORY = Path(__file__).resolve().parents[1]
WELL = str(REPOSITORY / "models" / "quartic_well.py")
OUTPUTS = ["fit.nc", "fit.png", "report.html", "summary.csv"]
SCALED_MODEL = """
import diffbayes as db

def model(width, name="x"):
    return db.Diffusion(lambda x: 1.0, lambda x: 0.0, (0, width), name=name, time_unit="ps")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, well_path):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"time": 0.25 * np.arange(len(well_path)), "x": well_path})
    table.to_csv("well.csv", index=False)


@pytest.fixture
def calls(monkeypatch, well_fit):
    """The calls of `db.fit`, which gives a finished fit at once. Nothing is written."""
    made = []

    def record(data, **options):
        made.append((data, options))
        return well_fit

    monkeypatch.setattr(db, "fit", record)
    monkeypatch.setattr("diffbayes.cli.fit.write_outputs", lambda fit, folder: None)
    return made


@pytest.mark.parametrize(("words", "absent"), [([], "numpy"), (["fit"], "jax"), (["run"], "jax")])
def test_help_imports_little(words, absent):
    command = [sys.executable, "-X", "importtime", "-m", "diffbayes", *words, "--help"]
    shown = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in shown.stderr.splitlines()}
    assert shown.stdout.startswith("usage: diffbayes")
    assert "argparse" in imported
    assert absent not in imported


def test_fit_writes_what_python_gives(well_fit, capsys):
    assert main(["fit", "well.csv"]) == 0
    assert sorted(path.name for path in Path("out/well").iterdir()) == OUTPUTS
    np.testing.assert_allclose(
        db.load("out/well/fit.nc").drift(0.5).mean(), well_fit.drift(0.5).mean(), rtol=0.02
    )
    summary = pd.read_csv("out/well/summary.csv")
    assert summary["x"].dtype == float and summary["x"].min() < -1
    assert Path("out/well/fit.png").read_bytes().startswith(b"\x89PNG")
    shown = capsys.readouterr().out
    assert shown.count("The times are taken from") == 1
    assert "Diagnostics pass" in shown and "Model check passes" in shown


def test_interrupted_fit_resumes_and_failed_diagnostics_are_saved(monkeypatch, well_path, capsys):
    np.save("well.npy", well_path)
    command = ["fit", "well.npy", "--dt", "0.25", "--draws", "20", "-o", "short"]
    recall, computed = Journal.recall, []

    def interrupt_third_step(journal, step):
        def counted():
            computed.append(journal.count)
            if computed == [1, 2, 3]:
                raise KeyboardInterrupt
            return step()

        return recall(journal, counted)

    monkeypatch.setattr(Journal, "recall", interrupt_third_step)
    assert main(command) == 130
    assert main(command) == 1
    assert computed[:4] == [1, 2, 3, 3]
    assert "Diagnostics FAIL" in capsys.readouterr().out
    assert sorted(path.name for path in Path("short").iterdir()) == OUTPUTS
    whole = db.fit(well_path, dt=0.25, draws=20, progress=False)
    np.testing.assert_array_equal(db.load("short/fit.nc").drift(0.5), whole.drift(0.5))


def test_a_failed_check_alone_is_success(calls, monkeypatch, well_fit):
    monkeypatch.setattr(type(well_fit.check()), "ok", False)
    assert not well_fit.check().ok
    assert main(["fit", "well.csv"]) == 0


def test_flags_are_the_options_with_their_defaults(calls, capsys):
    main(["fit", "well.csv"])
    assert Options().settings().items() <= calls[0][1].items()
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    shown = capsys.readouterr().out
    assert all(f"--{option.name.replace('_', '-')}" in shown for option in fields(Options))


def test_flags_reach_the_fit(calls):
    Path("other.csv").write_bytes(Path("well.csv").read_bytes())
    words = (
        "fit well.csv --domain -1e1 -.5e-3 other.csv --periodic --noise infer --draws 1e3 --dt 2 "
        "--column 2 --prior paper=true --prior interior=false --prior levels=[3,4] "
        "--prior distribution=truncated_normal"
    )
    assert main(words.split()) == 0
    series, options = calls[0]
    prior = db.WaveletPrior.paper(levels=(3, 4), interior=None, distribution="truncated_normal")
    expected = Options(domain=(-10, -5e-4), periodic=True, noise="infer", draws=1000, prior=prior)
    assert expected.settings().items() <= options.items()
    assert [one.dt for one in series] == [2, 2]


@pytest.mark.parametrize("flag", ["--windows", "--metadata"])
def test_windows_bring_their_biases(calls, flag):
    Path("listing.txt").write_text("well.csv -1 200\n")
    words = [flag, "listing.txt", "--temperature", "300", "--energy-unit", "kJ/mol", "--per-radian"]
    assert main(["fit", *words]) == 0
    [bias] = calls[0][1]["bias"]
    assert (bias.center, bias.k, bias.per_radian) == (-1, 200, True)
    assert bias.kT == pytest.approx(2.494, abs=1e-3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Give either data files or windows"),
        ("absent.csv", "absent.csv cannot be read"),
        ("well.csv ./well.csv", "given twice"),
        ("well.csv --colum x", "Did you mean --column?"),
        ("well.csv --column y", "There is no column 'y'"),
        ("well.csv --dt -1e-3", "dt is -0.001"),
        ("well.csv --lag two", "lag is 'two'"),
        ("well.csv --domain 0", "expected 2 arguments"),
        ("well.csv --domain 0 1", "domain"),
        ("well.csv --prior level=3", "Did you mean 'levels'?"),
        ("well.csv --prior paper", "NAME=VALUE"),
        ("well.csv --temperature 300", "describe umbrella windows"),
        ("--windows well.csv", "energy unit"),
        ("well.csv -o well.csv/below", "Nothing can be written"),
        ("old/summary.csv", "is an input"),
        ("--windows listing.txt --energy-unit kT", "is an input"),
    ],
)
def test_bad_input_changes_nothing(words, message, capsys):
    Path("old").mkdir()
    Path("old/fit.nc").write_text("an earlier fit")
    Path("old/summary.csv").write_bytes(Path("well.csv").read_bytes())
    Path("listing.txt").write_text("old/summary.csv 0 1\n")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = contents()
    assert main(["fit", "-o", "old", *words.split()]) == 2
    [sentence] = capsys.readouterr().err.splitlines()
    assert message in sentence
    assert contents() == before


def test_a_failed_write_keeps_the_fit_and_no_stale_file(monkeypatch, well_fit, capsys):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(db, "fit", lambda *data, **options: well_fit)
    monkeypatch.setattr("diffbayes.batch.outputs.write_csv", full_disk)
    Path("old").mkdir()
    Path("old/report.html").write_text("an earlier fit")
    assert main(["fit", "well.csv", "-o", "old"]) == 3
    assert "No space left" in capsys.readouterr().err
    assert [path.name for path in Path("old").iterdir()] == ["fit.nc"]


def test_text_stays_text_and_numbers_stay_numbers():
    texts = ["=1+1", "+x", "-log x", "@x", "\t=x", "a\r=b", "x²"]
    mixed = [-1, -2.5, "-x", None, [-1, 1], True, 3]
    table = pd.DataFrame({"=name": texts, "mixed": mixed, "number": -1.5})
    write_csv(table, Path("table.csv"))
    assert Path("table.csv").read_text(encoding="utf-8").splitlines() == [
        "'=name,mixed,number",
        "'=1+1,-1,-1.5",
        "'+x,-2.5,-1.5",
        "'-log x,'-x,-1.5",
        "'@x,,-1.5",
        '\'\t=x,"[-1, 1]",-1.5',
        "a =b,True,-1.5",
        "x²,3,-1.5",
    ]


def test_simulated_files_read_back():
    for name in ("path.csv", "path.npy"):
        assert main(["simulate", WELL, "-n", "1e3", "--dt", "0.1", "--seed", "3", "-o", name]) == 0
    series, values = db.read("path.csv"), np.load("path.npy")
    assert series.dt == 0.1 and values.shape == (1001,)
    np.testing.assert_allclose(series.values, values, atol=1e-14)
    assert 0.7 < np.mean(values**2) < 1.0


def test_simulate_passes_parameters():
    Path("scaled.py").write_text(SCALED_MODEL)
    words = "scaled.py -n 200 --dt 4 --x0 1 --parameter width=3 --parameter name==x -o path.csv"
    assert main(["simulate", *words.split()]) == 0
    series = db.read("path.csv")
    assert (series.name, series.time_unit) == ("'=x", "ps")
    assert series.values[0] == pytest.approx(1)
    assert 2.5 < series.values.max() <= 3


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        ("import numpyro\ndef model(x, dt):\n    numpyro.sample('a', None)", "", "NumPyro model"),
        ("from numpyro import sample\ndef model():\n    sample('a', None)", "", "NumPyro model"),
        ("diffusion = 1", "", "has no `model`"),
        ("model = 1", "", "Define `model` as"),
        ("\nmodel = (", "", "line 2 with SyntaxError"),
        ("model = well", "", "line 1 with NameError"),
        (SCALED_MODEL, "", "'width'"),
        (SCALED_MODEL, "--parameter widht=1", "Did you mean 'width'?"),
        (SCALED_MODEL, "--parameter width=1 -n -5", "n is -5"),
        (SCALED_MODEL, "--parameter width=1 -o model.py", ".csv or .npy"),
        (
            "import diffbayes\n"
            "model = diffbayes.Diffusion(lambda x: numpy.exp(x), lambda x: -x, (0, 1))",
            "",
            "line 2 with NameError",
        ),
    ],
)
def test_simulate_refuses(source, words, message, capsys):
    Path("model.py").write_text(source)
    assert main(f"simulate model.py -n 10 --dt 1 -o path.csv {words}".split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("path.csv").exists()
