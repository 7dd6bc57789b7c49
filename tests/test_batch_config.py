"""From a configuration file to its jobs."""

import re
import shutil
from pathlib import Path

import pytest

from diffbayes.api.options import Options
from diffbayes.batch.outputs import OUTPUT_NAMES
from diffbayes.batch.plan import read_plan
from diffbayes.cli import main

REPOSITORY = Path(__file__).resolve().parents[1]
MODEL = """
import diffbayes as db

def model(s=2):
    return db.Diffusion(lambda x: s, lambda x: 0.0, (0, 1))
"""
SIMULATE = '[simulate]\nmodel = "model.py"\nn = 1e3\ndt = 0.1\n'
DATA = '[data]\nfiles = "data/*.csv"\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The configuration is not in the working folder."""
    monkeypatch.chdir(tmp_path)
    Path("project/data").mkdir(parents=True)
    Path("project/model.py").write_text(MODEL)
    for name in "ba":
        Path(f"project/data/{name}.csv").write_text("x\n1\n2\n")


def jobs(text):
    Path("project/sweep.toml").write_text(text)
    return read_plan(Path("project/sweep.toml")).jobs


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("configs/*.toml")), ids=lambda p: p.stem)
def test_shipped_configurations_list_their_jobs(path, capsys):
    assert main(["run", str(path), "--dry-run"]) == 0
    *listed, total = capsys.readouterr().out.splitlines()
    assert listed and total.startswith(f"Jobs: {len(listed):,},")
    assert not Path("out").exists()


def test_the_manual_s_configurations_are_valid():
    shutil.copytree(REPOSITORY / "models", "models")
    Path("project/scaled.py").write_text(MODEL)
    manual = (REPOSITORY / "docs" / "batch.md").read_text(encoding="utf-8")
    examples = re.findall(r"```toml\n# (\d+) jobs(.*?)\n(.*?)```", manual, re.DOTALL)
    assert len(examples) == manual.count("```toml")
    for count, _, text in examples:
        assert len(jobs(text)) == int(count)


def test_each_match_is_a_job_unless_together():
    assert [job.source.table.files for job in jobs(DATA)] == [("data/a.csv",), ("data/b.csv",)]
    [job] = jobs(DATA + "together = true")
    assert job.source.table.files == ("data/a.csv", "data/b.csv")
    assert job.options == Options()
    assert job.outputs == OUTPUT_NAMES and job.score.check


def test_sweeps_cross_cases_and_replicates():
    found = jobs(
        SIMULATE
        + """replicates = 2
        [fit.prior]
        paper = true
        [sweep]
        "fit.lag" = [1, 2, 2]
        fit.prior.interior = [[0.1, 0.9], false]
        [[cases.smoothness]]
        simulate.parameters.s = 2
        fit.prior.s = 2
        [[cases.smoothness]]
        simulate.parameters.s = 3
        fit.prior = { s = 3 }
        [[cases.size]]
        [[cases.size]]
        simulate.n = 1e7
        output.files = []
        """
    )
    assert len(found) == 2**5
    assert all(job.options.prior.s == job.source.table.parameters["s"] for job in found)
    assert {job.options.prior.interior for job in found} == {(0.1, 0.9), None}
    sizes = {(job.source.table.n, job.outputs) for job in found}
    assert sizes == {(1000, ("fit.nc", "summary.csv")), (10**7, ())}
    # One path for each smoothness, size and replicate, whatever the fit options.
    paths = {(job.source.seed, repr(job.source.table)) for job in found}
    assert len(paths) == len({seed for seed, _ in paths}) == 2**3


def test_a_job_does_not_depend_on_its_place():
    [alone] = jobs(SIMULATE + "seed = 1\n[fit]\nlag = 2\nchains = 4")
    shutil.move("project", "moved")
    Path("moved/sweep.toml").write_text(SIMULATE + "[sweep]\nfit.lag=[3,2]\nsimulate.seed=[0,1]")
    last = read_plan(Path("moved/sweep.toml")).jobs[-1]
    assert (last.name, last.options, last.source.seed) == (
        alone.name,
        alone.options,
        alone.source.seed,
    )


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        (DATA, "data/a.csv"),
        (SIMULATE, "model.py"),
        ('[data]\nwindows = "data/list.txt"\nenergy_unit = "kT"', "data/b.csv"),
    ],
)
def test_changed_data_make_another_job(text, changed):
    Path("project/data/list.txt").write_text("a.csv 0 1\nb.csv 1 1\n")
    before = jobs(text)[0].name
    with Path("project", changed).open("a") as file:
        file.write("3\n")
    assert jobs(text)[0].name != before


def test_globs_pass_over_the_output():
    Path("project/results.csv").write_text("job,status\n")
    assert len(jobs('[data]\nfiles = "**/*.csv"\n[output]\nfolder = "."')) == 2


def test_a_foreign_table_is_not_replaced(capsys):
    Path("project/sweep.toml").write_text(DATA)
    Path("results.csv").write_text("x\n1\n")
    assert main(["run", "project/sweep.toml", "-o", "."]) == 2
    assert "would be lost" in capsys.readouterr().err
    assert Path("results.csv").read_text() == "x\n1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "either a [data] table or a [simulate] table"),
        (DATA + SIMULATE, "either a [data] table or a [simulate] table"),
        ("[data", "not valid TOML"),
        ("data = 'a.csv'", "data must be a table"),
        ("[dta]\nfiles = 'a.csv'", "Did you mean 'data'?"),
        (DATA + "colum = 'x'", "Did you mean 'data.column'?"),
        (DATA + "dt = 1", "'fit.dt'"),
        (DATA + "log = 'yes'", "data.log is 'yes'; give a valid boolean"),
        (DATA + "[fit]\nchain = 2", "Did you mean 'fit.chains'?"),
        (DATA + "[fit]\nlag = 0", "lag is 0; give a whole number"),
        (DATA + "[fit.prior]\nlevel = 3", "Did you mean 'fit.prior.levels'?"),
        (DATA + "[score]\ninterval = [0, 1]", "needs a known truth"),
        (DATA + "[output]\nfiles = ['plot.png']", "'fit.png'"),
        ("[data]\nfiles = '*.xvg'", "No file matches '*.xvg'"),
        ("[data]\nwindows = 'absent'\nenergy_unit = 'kT'", "absent cannot be read"),
        ("[simulate]\nmodel = 'model.py'\nn = 10", "simulate.dt is missing"),
        (SIMULATE + "parameters.z = 1", "no model parameter 'z'"),
        (SIMULATE + "[fit]\ndt = 1", "Remove fit.dt"),
        (SIMULATE + "[score]\ninterval = [0, 2]", "outside the model's domain"),
        (SIMULATE + "[score]\ninterval = [0]", "give two numbers"),
        (SIMULATE + "[score]\nspectral = true", "Add interval"),
        (SIMULATE + "[sweep]\nn = [10]", "Did you mean 'simulate.n'?"),
        (SIMULATE + "[sweep]\nfit.lag = 2", "give a list"),
        (SIMULATE + "[sweep]\nsimulate.n = [10, 10.5]", "simulate.n is 10.5"),
        (SIMULATE + "[sweep]\nfit.lag = [1]\n[[cases]]\nfit.lag = 2", "varied twice"),
        (SIMULATE + "[cases]\nfit.lag = 2", "[[cases]]"),
        (SIMULATE + "replicates = 6000\n[sweep]\nfit.lag = [1, 2]", "limit of 10,000"),
        (
            SIMULATE + f"[sweep]\nfit.lag = {[*range(1, 1001)]}\nfit.seed = {[*range(1000)]}",
            "1,000,000 jobs",
        ),
    ],
    ids=lambda value: re.sub(r"\W+", "_", value)[-30:],
)
def test_bad_configurations_are_refused_before_any_work(text, message, capsys):
    Path("project/sweep.toml").write_text(text)
    assert main(["run", "project/sweep.toml"]) == 2
    [sentence] = capsys.readouterr().err.splitlines()
    assert message in sentence
    assert not Path("out").exists()
