import base64
import html
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from altered_fits import AWKWARD_NAME, altered, with_lower_bound
from matplotlib import pyplot

import diffbayes as db
from diffbayes.api.options import Options
from diffbayes.plots.recipe import fit_call
from diffbayes.plots.report import notebook_html, write_report
from diffbayes.plots.wording import estimate


def report_of(fit, verdict, folder):
    write_report(fit, verdict, folder / "new" / "report.html")
    return (folder / "new" / "report.html").read_text(encoding="utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def page(well_fit, tmp_path_factory):
    return report_of(well_fit, well_fit.check(), tmp_path_factory.mktemp("report"))


def test_the_verdicts_come_first(page):
    headings = re.findall(r"<h2[^>]*>(.*?)</h2>", page)
    assert headings == ["Verdicts", "Curves", "Derived quantities", "Diagnostics", "Settings"]
    assert page.index("Model check") < page.index("<img")
    assert f"diffbayes {db.__version__}" in page


def test_the_report_needs_no_other_file(page):
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 2 and all(source.startswith("data:image/") for source in sources)
    assert "<script" not in page and "url(" not in page


def test_the_numbers_are_those_of_the_fit(page, well_fit):
    assert "2 wells with probability" in words(page)
    expected = well_fit.wells().table().loc["rate 1 → 2"].iloc[:3].to_list()
    shown = re.search(r"rate 1 → 2 (\S+) (\S+) to (\S+) 1/time", words(page)).groups()
    assert list(map(float, shown)) == pytest.approx(expected, rel=0.03)
    slowest = re.search(r"relaxation time 1 (\S+)", words(page))[1]
    assert float(slowest) == pytest.approx(float(well_fit.timescales(1).median()), rel=0.03)


def test_a_report_ignores_the_style_and_leaves_no_figure(page, well_fit, tmp_path):
    before = pyplot.get_fignums()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert report_of(well_fit, well_fit.check(), tmp_path) == page
        assert matplotlib.rcParams["font.size"] == 30
    assert pyplot.get_fignums() == before


@pytest.mark.filterwarnings("error")
def test_names_stay_text(well_fit, tmp_path):
    fit = altered(well_fit, name=AWKWARD_NAME + "水\x01")
    page = report_of(fit, well_fit.check(), tmp_path)
    for text in (page, notebook_html(fit, well_fit.check())):
        assert "<b>" not in text and AWKWARD_NAME in words(text)
    picture = ElementTree.fromstring(base64.b64decode(re.search(r'base64,([^"]*)', page)[1]))
    assert AWKWARD_NAME + "水" in "".join(picture.itertext())


def test_a_lower_bound_withholds_rates_and_times(well_fit, tmp_path):
    fit = with_lower_bound(well_fit)
    text = words(report_of(fit, well_fit.check(), tmp_path))
    assert "Diagnostics fail" in text and "No rates or times are given" in text
    assert "barrier 1 height" in text
    assert "rate 1 → 2" not in text and "relaxation time" not in text
    assert "drift b" not in fit._repr_html_()


def test_a_failed_check_is_repeated_beside_the_numbers(well_fit, tmp_path):
    verdict = replace(well_fit.check(), causes={"jumps": "Some steps are jumps."})
    text = words(report_of(well_fit, verdict, tmp_path))
    assert text.index("Some steps are jumps.") < text.index("Curves")
    assert "Derived quantities The model check fails." in text


def test_the_notebook_form_is_small_and_styles_nothing_else(well_fit):
    fragment = altered(well_fit, time_unit="ps")._repr_html_()
    assert len(fragment) < 10_000 and "<style" not in fragment
    for phrase in ("Model check", "Diagnostics", "σ² = 2D [x]²/ps", "D = σ²/2"):
        assert phrase in words(fragment)


@pytest.mark.parametrize("noise", [0.05, "infer"])
def test_measurement_noise_is_shown(well_fit, noise):
    fit = altered(well_fit, settings={"noise": noise})
    sds = np.linspace(0.04, 0.06, fit._draws).reshape(fit.batch_shape)
    parameters = fit.draws.parameters.assign(noise=(("chain", "draw"), sds))
    fit.draws = replace(fit.draws, parameters=parameters)
    expected = "0.050 (0.041 to 0.059)" if noise == "infer" else "0.05 (given)"
    assert f"measurement error is {expected}" in words(notebook_html(fit, well_fit.check()))


@pytest.mark.parametrize(
    "prior",
    [None, db.WaveletPrior(s=3, wide=(4, 9)), db.WaveletPrior.paper(levels=(3, 4), interior=None)],
)
def test_the_printed_call_passes_the_same_options_and_biases(well_fit, monkeypatch, prior):
    options = Options(dt=1 / 12, domain=(-3, 3), lag=2, noise="infer", seed=7, prior=prior)
    biases = [db.Harmonic(0.5, 3, kT=0.6), None, np.cos, np.cos]
    saved = json.loads(json.dumps(options.settings()))
    fit = altered(well_fit, biases=biases, settings=saved, name="two\nlines")
    monkeypatch.setattr(db, "fit", lambda data, bias, **given: (Options(**given), bias))
    names = {"data": None, "potential_1": np.cos}
    exec(fit_call(fit), names)
    assert names["fit"] == (options, biases)


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ((1.2345, 1.1, 1.4), ("1.23", "1.10 to 1.40")),
        ((-0.0001, -0.2, 0.2), ("0.00", "−0.20 to 0.20")),
        ((12345.6, 11111, 13999), ("12,300", "11,100 to 14,000")),
        ((1000.00123, 1000.001, 1000.0015), ("1,000.00123", "1,000.00100 to 1,000.00150")),
        ((2.34e-9, 2.1e-9, 2.6e-9), ("2.34e−9", "2.10e−9 to 2.60e−9")),
        ((0.5, 0.00123, 45.6), ("0.5", "0.0012 to 46")),
        ((3.0, 3.0, np.inf), ("3", "3 to inf")),
    ],
)
def test_digits_follow_the_width_of_the_interval(numbers, expected):
    assert estimate(*numbers) == expected
