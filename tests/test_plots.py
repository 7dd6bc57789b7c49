import io
import pickle
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from altered_fits import AWKWARD_NAME, altered, with_lower_bound
from matplotlib import pyplot
from matplotlib.figure import Figure

import diffbayes as db
from diffbayes.plots import evidence, plot_curve, plot_forecast
from diffbayes.plots.lags import plot_lag_scan

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def line(ax, label):
    return next(one for one in ax.lines if one.get_label() == label).get_data()


def band_at(ax, x, index=0):
    vertices = ax.collections[index].get_paths()[0].vertices
    heights = vertices[np.isclose(vertices[:, 0], x), 1]
    return heights.min(), heights.max()


def test_panels_show_the_posterior_median_and_band(well_fit):
    figure = well_fit.plot(probability=0.8)
    assert pyplot.get_fignums() == [figure.number]
    for ax, name in zip(figure.axes, ("drift", "sigma2", "density"), strict=True):
        x, median = line(ax, "median")
        draws = getattr(well_fit, name)(x[60]).values
        low, high = band_at(ax, x[60])
        shares = [np.mean(draws < value) for value in (low, median[60], high)]
        assert shares == pytest.approx([0.1, 0.5, 0.9], abs=0.05)


def test_labels_give_names_units_and_the_meaning_of_sigma2(well_fit):
    fit = altered(well_fit, name="z", time_unit="ps")
    first, second = fit.plot(curves=["sigma2", "diffusivity"]).axes
    assert first.get_xlabel() == "z"
    assert first.get_ylabel() == "diffusion σ² = 2D\n([z]²/ps)"
    assert second.get_ylabel() == "diffusivity D = σ²/2\n([z]²/ps)"


def test_names_are_drawn_as_text(well_fit):
    figure, svg = plot_curve(altered(well_fit, name=AWKWARD_NAME), "drift"), io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert r"_p $\bad{ $ &lt;b&gt;&amp;Ωж</text>" in svg.getvalue()


def test_given_axes_are_drawn_in(well_fit):
    figure = Figure()
    axes = figure.subplots(3)
    assert well_fit.plot(axes) is figure
    assert figure.axes == list(axes) and all(ax.collections for ax in axes)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("in_grid", [True, False])
def test_a_single_axes_is_divided_within_its_room(well_fit, in_grid):
    figure = Figure()
    ax = figure.add_subplot(2, 1, 2) if in_grid else figure.add_axes((0.1, 0.1, 0.8, 0.4))
    room = ax.get_position().padded(1e-9)
    assert well_fit.plot(ax) is figure
    boxes = [one.get_position() for one in figure.axes]
    assert len(boxes) == 3 and ax.collections
    assert all(room.contains(*box.p0) and room.contains(*box.p1) for box in boxes)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_wild_band_beyond_the_data_leaves_the_limits_alone(well_fit):
    drift = well_fit.drift()
    wild = drift.copy()
    wild[..., :3] *= 1e6
    limits = [plot_curve(well_fit, one).axes[0].get_ylim() for one in (drift, wild)]
    assert limits[1] == pytest.approx(limits[0], rel=0.05)


def test_a_second_fit_does_not_push_the_first_out_of_view(well_fit):
    ax = plot_curve(well_fit, "drift").axes[0]
    before = ax.get_ylim()
    plot_curve(well_fit, well_fit.drift() / 100, ax, color="red", histogram=False)
    assert ax.get_ylim() == before


def test_the_histogram_is_to_scale_only_without_biases(well_fit):
    ax = plot_curve(well_fit, "density").axes[0]
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)
    windows = altered(well_fit, biases=[db.Harmonic(0, 1)]).plot().axes
    assert windows[2].patches[0].get_data_transform() == windows[2].get_xaxis_transform()
    assert [ax.get_ylabel().split()[0] for ax in windows[3:]] == ["free", "diffusivity"]


def test_bins_hold_equally_many_rounded_levels(well_fit, well_path):
    edges = evidence.histogram(altered(well_fit, values=np.round(well_path, 1))).edges
    np.testing.assert_allclose(edges * 10 % 1, 0.5, atol=1e-6)


def test_curves_that_are_not_identified_say_so(well_fit):
    titles = [ax.get_title("left") for ax in with_lower_bound(well_fit).plot().axes]
    assert titles == ["not identified", "a lower bound only", ""]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curves": ["drfit"]}, "choose from 'drift'"),
        ({"curves": []}, "curves is empty"),
        ({"probability": 90}, "between 0 and 1"),
        ({"x": 0.5}, "at least two points"),
        ({"ax": "left"}, "Matplotlib axes"),
        ({"ax": Figure().subplots(2)}, "3 panels, but ax holds 2"),
    ],
)
def test_bad_options_are_named_and_open_no_figure(well_fit, options, message):
    with pytest.raises(db.InputError, match=message):
        well_fit.plot(**options)
    assert not pyplot.get_fignums()


def test_a_figure_is_withdrawn_from_pyplot_only_when_shown_inline(well_fit, monkeypatch):
    figure = plot_curve(well_fit, "sigma2")
    figure._repr_mimebundle_(include=None, exclude=None)
    assert pyplot.fignum_exists(figure.number)
    monkeypatch.setattr(matplotlib, "get_backend", lambda: "inline")
    figure._repr_mimebundle_(include=None, exclude=None)
    assert not pyplot.get_fignums()


def test_a_figure_can_be_sent_to_another_process(well_fit):
    figure = well_fit.check().plot()
    assert len(pickle.loads(pickle.dumps(figure)).axes) == 4


def test_the_fan_opens_from_the_start_to_the_predictive_quantiles(well_fit):
    ax = plot_forecast(well_fit, 1.0, 2.0).axes[0]
    assert band_at(ax, 0) == (1, 1)
    expected = well_fit.forecast_quantiles(1.0, 2.0, (0.05, 0.95)).values
    assert band_at(ax, 2.0) == pytest.approx(expected, abs=0.02)


def test_the_check_shows_memory_and_a_change_of_size(well_fit):
    check = well_fit.check()
    z, late = check.residuals.z, check.residuals.progress > 0.5
    z = (z - np.roll(z, 1)) / np.sqrt(2) * np.where(late, 1, 0.5)
    faulty = replace(check, residuals=check.residuals._replace(z=z))
    _, memory, spread, course = faulty.plot().axes
    assert line(memory, "residuals")[1][:2] == pytest.approx([-0.5, 0], abs=0.07)
    assert band_at(memory, 1)[1] == pytest.approx(1.96 / np.sqrt(len(z)), rel=0.01)
    assert spread.lines[-1].get_ydata() == pytest.approx(check.spread.to_numpy())
    sizes = line(course, "root mean square")[1]
    assert [sizes[:10].mean(), sizes[10:].mean()] == pytest.approx([0.5, 1], abs=0.05)


def test_memory_is_not_measured_across_runs(well_fit):
    check = well_fit.check()
    in_pairs = check.residuals._replace(follows=np.arange(len(check.residuals.z)) % 2 == 1)
    correlations = line(replace(check, residuals=in_pairs).plot().axes[1], "residuals")[1]
    assert np.isfinite(correlations[0]) and np.isnan(correlations[1:]).all()


def test_the_lag_scan_marks_the_suggested_lag_and_failed_fits(well_fit):
    x = np.linspace(-1, 1, 5)
    times, curves = plot_lag_scan({4: with_lower_bound(well_fit), 1: well_fit}, x, 1, None).axes
    lags, slowest = line(times, "slowest")
    assert list(lags) == [1, 4] and list(line(times, "diagnostics fail")[0]) == [4]
    assert slowest == pytest.approx(float(well_fit.timescales(1).median()), rel=0.02)
    expected = well_fit.diffusivity(x).median(("chain", "draw")).values
    for label in ("lag 1 (suggested)", "lag 4 (lower bound)"):
        assert line(curves, label)[1] == pytest.approx(expected, rel=0.02)
