import numpy as np
import pytest
from known_curves import KnownCurves, one_draw, random_waves
from numpy.testing import assert_allclose
from scipy import optimize, signal

from diffbayes.curves.extrema import find_minima
from diffbayes.errors import InputError

ACCURACY = 1e-4


def tilted_wells(heights, tilts, **options):
    """Double wells, one for each draw of a single chain."""
    height, tilt = np.reshape(heights, (-1, 1)), np.reshape(tilts, (-1, 1))
    return KnownCurves(
        lambda x: height * (x**2 - 1) ** 2 + tilt * x,
        lambda x: 1 + 0.5 * np.sin(2 * x),
        (-2, 2),
        batch_shape=(1, len(height)),
        resolution=32,
        **options,
    )


def test_double_wells_match_the_roots_of_their_slope():
    heights, tilts = [1.5, 3, 15, 40], [0.4, -1, 2, -6]
    curves = tilted_wells(heights, tilts)
    wells = curves.wells()
    assert wells.number == 2
    assert wells.rates.dims == ("chain", "draw", "barrier", "direction")
    for draw, (height, tilt) in enumerate(zip(heights, tilts, strict=True)):
        points = left, top, right = np.sort(np.roots([4 * height, 0, -4 * height, tilt]))
        energy = height * (points**2 - 1) ** 2 + tilt * points
        assert_allclose(wells.positions[0, draw], [left, right], ACCURACY)
        assert_allclose(wells.barrier_positions[0, draw], [top], ACCURACY)
        assert_allclose(wells.barrier_heights[0, draw, 0], energy[1] - energy[::2], ACCURACY)
        alone = one_draw(curves, draw)
        times = [alone.first_passage_time(left, right), alone.first_passage_time(right, left)]
        assert_allclose(1 / wells.rates[0, draw, 0], times, ACCURACY)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("periodic", [False, True])
def test_three_wells_have_the_rates_of_their_own_draw(seed, periodic):
    noise = random_waves(np.random.default_rng(seed), 4, 0.5)
    curves = KnownCurves(
        lambda x: 3 * np.cos(6 * np.pi * x) + noise(x),
        lambda x: np.exp(noise(x + 0.3)),
        (0, 1),
        periodic=periodic,
        batch_shape=(1, 4),
        resolution=32,
    )
    wells = curves.wells()
    assert wells.rates.sizes["barrier"] == (3 if periodic else 2)
    for draw in range(4):
        alone = one_draw(curves, draw)
        bottoms = [
            optimize.minimize_scalar(
                lambda x, alone=alone: alone.energy(np.array([x]))[0],
                bounds=(centre - 0.1, centre + 0.1),
                options={"xatol": 1e-8},
            ).x
            for centre in (1 / 6, 1 / 2, 5 / 6)
        ]
        assert_allclose(wells.positions[0, draw], bottoms, ACCURACY)
        for barrier, rates in enumerate(wells.rates[0, draw].values):
            here, there = bottoms[barrier], bottoms[(barrier + 1) % 3]
            times = [alone.first_passage_time(here, there), alone.first_passage_time(there, here)]
            assert_allclose(1 / rates, times, ACCURACY)


def test_a_ripple_is_not_a_well_and_its_draw_is_nan():
    curves = tilted_wells([0.2, 1.0, 1.0, 1.2], [0.05] * 4)
    wells = curves.wells()
    assert wells.counts.values.tolist() == [[1, 2, 2, 2]]
    assert wells.probabilities.values.tolist() == [0, 0.25, 0.75]
    for array in (wells.positions, wells.barrier_positions, wells.barrier_heights, wells.rates):
        assert array[0, 0].isnull().all()
        assert array[0, 1:].notnull().all()
    assert curves.wells(prominence=0.1).probabilities.sel(number=2) == 1
    assert curves.wells(prominence=2).number == 1


def test_a_deep_well_with_a_rippled_floor_counts_once():
    curves = KnownCurves(lambda x: 4 * (x**2 - 1) ** 2 + 0.15 * np.cos(60 * x), domain=(-2, 2))
    assert curves.wells().number == 2


def test_an_uncertain_dip_in_a_tail_is_no_well_but_a_certain_one_is():
    def with_dips(depths):
        return KnownCurves(
            lambda x: 6 * np.tanh(x**2) - depths[:, None] * np.exp(-(((x - 3) / 0.3) ** 2)),
            domain=(-4, 4),
            batch_shape=(1, len(depths)),
        )

    spread = np.linspace(-1, 1, 21)
    assert np.all(with_dips(1 + spread).wells().counts == 1)
    assert np.all(with_dips(2 + 0.2 * spread).wells().counts == 2)


def test_a_well_at_a_wall_counts_but_the_end_of_the_visited_range_is_no_wall():
    def hill(visited):
        return KnownCurves(lambda x: -3 * x**2, visited=visited)

    wells = hill((-0.99, 0.995)).wells()
    assert_allclose(wells.positions, [-1, 1])
    assert_allclose(wells.barrier_heights, [[3, 3]])
    assert_allclose(wells.rates, 1 / hill(None).first_passage_time(-1, 1).item(), ACCURACY)
    assert_allclose(hill((-1, 0.7)).wells().positions, [-1])


def test_wells_outside_the_visited_range_are_left_out():
    wells = tilted_wells([3, 3], [0, 0], visited=(0.2, 1.5)).wells()
    assert_allclose(wells.positions, [[[1], [1]]], ACCURACY)
    assert wells.rates.shape == (1, 2, 0, 2)


def test_a_well_on_the_seam_of_a_circle_keeps_its_rank():
    shift = np.array([-6.0, -2.0, 3.0])[:, None]
    curves = KnownCurves(
        lambda x: -2 * np.cos(2 * np.radians(x - shift)),
        domain=(-180, 180),
        periodic=True,
        batch_shape=(1, 3),
    )
    wells = curves.wells()
    assert_allclose(wells.positions[0], shift + np.array([0, 180]), ACCURACY)
    assert_allclose(wells.barrier_positions[0], shift + np.array([90, -90]), ACCURACY)
    assert_allclose(wells.barrier_heights, 4, ACCURACY)
    assert_allclose(wells.rates, 1 / curves.first_passage_time(-6, 174)[0, 0].item(), ACCURACY)


def test_one_well_on_a_circle_has_a_barrier_and_no_rate():
    wells = KnownCurves(np.cos, domain=(0, 2 * np.pi), periodic=True).wells()
    assert_allclose(wells.positions, [np.pi])
    assert_allclose(wells.barrier_heights, [[2, 2]])
    assert wells.rates.isnull().all()
    assert wells.table()["mean"].notna().all()


def test_part_of_a_circle_has_barriers_only_between_its_wells():
    curves = KnownCurves(
        lambda x: 2 * np.cos(6 * np.pi * x), domain=(0, 1), periodic=True, visited=(0.7, 1.3)
    )
    wells = curves.wells()
    assert_allclose(wells.positions, [5 / 6, 1 / 6], ACCURACY)
    assert_allclose(wells.rates, [[1 / curves.first_passage_time(5 / 6, 1 / 6)] * 2], ACCURACY)


@pytest.mark.parametrize("periodic", [False, True])
def test_a_flat_landscape_has_no_well(periodic):
    wells = KnownCurves(lambda x: 0 * x, periodic=periodic).wells()
    assert wells.table().empty
    assert repr(wells) == "0 wells at least 0.5 kT deep"


@pytest.mark.parametrize("length", [1e-9, 1e9])
def test_wells_follow_a_change_of_units(length):
    def wells(unit):
        return KnownCurves(
            lambda x: 5 * ((x / unit) ** 2 - 1) ** 2, domain=(-2 * unit, 2 * unit)
        ).wells()

    assert_allclose(wells(length).positions, [-length, length], ACCURACY)
    assert_allclose(wells(length).rates * length**2, wells(1).rates, ACCURACY)


def test_prominences_on_a_circle_match_scipy():
    values = np.random.default_rng(0).normal(size=(20, 50))
    minima = find_minima(values)
    for row, curve in enumerate(values):
        peaks, properties = signal.find_peaks(-np.tile(curve, 3), prominence=0)
        middle = peaks // 50 == 1
        assert_allclose(minima.column[minima.row == row], peaks[middle] - 50)
        assert_allclose(minima.prominence[minima.row == row], properties["prominences"][middle])


def test_the_table_and_the_text_summarise_draws_with_the_likeliest_number():
    heights = np.linspace(2, 4, 21)
    wells = tilted_wells([0.1, *heights], [0] * 22).wells()
    table = wells.table()
    assert list(table.columns) == ["mean", "5%", "95%", "units"]
    assert_allclose(table.loc["barrier 1 height from well 2"][:3].tolist(), [3, 2.1, 3.9], ACCURACY)
    assert table.loc["rate 2 → 1", "units"] == "1/ps"
    assert "2 wells" in repr(wells)
    assert "1: 0.0455, 2: 0.955" in repr(wells)
    with pytest.raises(InputError, match="probability"):
        wells.table(90)


@pytest.mark.parametrize("prominence", [0, -1, np.nan, "deep"])
def test_a_bad_prominence_is_refused(prominence):
    with pytest.raises(InputError, match="prominence"):
        tilted_wells([1], [0]).wells(prominence)
