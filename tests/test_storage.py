from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import diffbayes as db

SAVED = Path(__file__).parent / "saved"


def test_a_loaded_fit_gives_the_same_results(well_fit, tmp_path):
    well_fit.save(tmp_path / "fit.nc")
    loaded = db.load(tmp_path / "fit.nc")
    assert loaded.summary().equals(well_fit.summary())
    assert loaded.check().statistics.equals(well_fit.check().statistics)
    assert loaded.diagnostics == well_fit.diagnostics and repr(loaded) == repr(well_fit)
    assert loaded.simulate(5, paths=1).identical(well_fit.simulate(5, paths=1))


def test_times_and_biases_survive_without_code(well_fit, tmp_path):
    one = well_fit.observations.series[0]
    timed = replace(one, values=one.values[:3], dt=None, times=np.array([0.0, 0.1, 0.5]))
    biases = (db.Harmonic(1, 2, kT=3), lambda x: np.sin(x), None)
    data = replace(well_fit.observations, series=(one, timed, one), biases=biases).record()
    db.Fit(well_fit.draws, data, well_fit.diagnostics, well_fit.settings).save(tmp_path / "fit.nc")
    loaded = db.load(tmp_path / "fit.nc").observations
    assert [s.dt for s in loaded.series] == [0.25, None, 0.25]
    assert list(loaded.series[1].times) == [0.0, 0.1, 0.5]
    assert loaded.biases[::2] == biases[::2]
    assert loaded.biases[1](np.array([0.3])) == pytest.approx(np.sin(0.3), abs=1e-9)


def test_a_long_series_is_kept_as_stretches(well_fit):
    assert 900 < sum(map(len, well_fit.observations.record(1000).series)) <= 1000


@pytest.mark.parametrize("name", ["1-warped", "1-circle", "1-paper", "2-arc", "3-tempered"])
def test_fits_of_every_format_still_open(name):
    """Each CSV holds what the release that saved the fit computed from it."""
    fit = db.load(SAVED / f"format-{name}.nc")
    x, *expected = np.loadtxt(SAVED / f"format-{name}.csv", delimiter=",", skiprows=1).T
    for curve, values in zip((fit.drift, fit.sigma2, fit.density), expected, strict=True):
        assert curve(x).mean(("chain", "draw")).values == pytest.approx(values, rel=1e-6, abs=1e-9)
    assert fit.diagnostics.dispersion == (2 if "tempered" in name else 1)
    assert "Model check" in repr(fit) and np.isfinite(fit.log_likelihood()).all()


def test_other_files_are_refused(well_fit, tmp_path):
    (tmp_path / "text.nc").write_text("x\n1\n")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    newer = xr.Dataset(attrs={"format": "diffbayes fit", "format_version": 99})
    newer.to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    messages = {
        "absent": "cannot",
        "text": "cannot",
        "other": "not a diffbayes",
        "newer": "Upgrade",
    }
    for name, message in messages.items():
        with pytest.raises(db.InputError, match=message):
            db.load(tmp_path / f"{name}.nc")


def test_a_failed_save_keeps_the_old_file(well_fit, tmp_path, monkeypatch):
    def fail(self, store):
        store.set_attribute("half", 1)
        raise OSError("no space")

    (tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(xr.Dataset, "dump_to_store", fail)
    with pytest.raises(OSError, match="no space"):
        well_fit.save(tmp_path / "fit.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
