import numpy as np
import pytest
from numpy.testing import assert_allclose

from diffbayes.data.bias import Harmonic, thermal_energy
from diffbayes.data.windows import read_windows
from diffbayes.errors import InputError


def test_harmonic_energy_is_in_kT():
    assert_allclose(Harmonic(1, 10, kT=2.5)(np.array([1, 3, -1])), [0, 8, 8])


def test_harmonic_takes_the_shortest_arc_in_radians():
    energy = Harmonic(170, 2, per_radian=True).energy(np.array([-170, 190, 150]), period=360)
    assert_allclose(energy, np.radians(20) ** 2)


@pytest.mark.parametrize("arguments", [(np.nan, 1), (0, -1), (0, "1"), (0, 1, 0)])
def test_harmonic_rejects_bad_numbers(arguments):
    with pytest.raises(InputError):
        Harmonic(*arguments)


def test_thermal_energy():
    assert thermal_energy(300, "kJ/mol") == pytest.approx(2.494339)
    assert thermal_energy(300, "KCAL/MOL") == pytest.approx(0.596161)
    assert thermal_energy(None, "kt") == 1


@pytest.fixture
def windows(tmp_path):
    (tmp_path / "my runs").mkdir()
    (tmp_path / "a.dat").write_text("0 1.1\n2 0.9\n")
    (tmp_path / "my runs/b.dat").write_text("0 2.1\n2 1.9\n0 2.2\n2 1.8\n")

    def write_and_read(text, **options):
        (tmp_path / "meta.txt").write_text(text)
        return read_windows(tmp_path / "meta.txt", time=1, **options)

    return write_and_read


def test_each_run_gets_the_bias_of_its_window(windows):
    text = '# umbrellas\nfile centre k\na.dat 1 50  # first\n\n"my runs/b.dat"\t2 60 10 300\n'
    series, biases = windows(text, temperature=300, energy_unit="kJ/mol")
    kT = thermal_energy(300, "kJ/mol")
    assert [(one.values[0], one.dt) for one in series] == [(1.1, 2), (2.1, 2), (2.2, 2)]
    assert biases == [Harmonic(1, 50, kT), Harmonic(2, 60, kT), Harmonic(2, 60, kT)]
    assert series[2].notes[0].startswith("my runs/b.dat: ")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a.dat 1 50", {"temperature": 300}, "energy unit.*not given"),
        ("a.dat 1 50 1 300", {"energy_unit": "kJ/mol"}, "need a temperature"),
        ("a.dat 1 50", {"energy_unit": "eV", "temperature": 300}, "kcal/mol"),
        ("a.dat 1 50", {"energy_unit": "kJ/mol", "temperature": -3}, "kelvin"),
        ("a.dat 1 50 1 310", {"energy_unit": "kJ/mol", "temperature": 300}, "310 K"),
        ("# nothing", {"energy_unit": "kT"}, "no windows"),
        ("a.dat 1", {"energy_unit": "kT"}, "Line 1.*spring constant"),
        ("a.dat 1,5 50", {"energy_unit": "kT"}, "decimal points"),
        ("a.dat 1 -50", {"energy_unit": "kT"}, "Line 1.*0 or more"),
        ("a.dat 1 50\na.dat 2 50", {"energy_unit": "kT"}, "Line 2 lists a.dat again"),
        ("c.dat 1 50", {"energy_unit": "kT"}, "c.dat cannot be read"),
    ],
)
def test_bad_metadata_names_the_cause(windows, text, options, message):
    with pytest.raises(InputError, match=message):
        windows(text, **options)


def test_real_gromacs_windows_sit_in_their_restraints(shared_data, tmp_path):
    folder = shared_data / "umbrella-chi-gromacs"
    rows = (folder / "centers.dat").read_text().splitlines()
    lines = [f'"{folder}/prod{number}_dihed.xvg" {row}' for number, row in enumerate(rows)]
    (tmp_path / "meta").write_text("\n".join(lines))
    series, biases = read_windows(
        tmp_path / "meta", temperature=300, energy_unit="kJ/mol", per_radian=True
    )
    assert [(len(one), one.dt, one.time_unit) for one in series] == [(501, 0.2, "ps")] * 26
    assert series[0].values[0] == 171.763
    for one, bias in zip(series, biases, strict=True):
        assert 0.1 < bias.energy(one.values, period=360).mean() < 8


def test_real_colvars_windows_sit_in_their_restraints(shared_data, tmp_path):
    folder = shared_data / "umbrella-sds-namd"
    lines = [f'"{folder}/win_{number}.colvars.traj" {20 - number} 5' for number in range(17)]
    (tmp_path / "meta").write_text("\n".join(lines))
    series, biases = read_windows(
        tmp_path / "meta", temperature=300, energy_unit="kcal/mol", dt=1, time_unit="ps"
    )
    assert [(len(one), one.dt, one.name) for one in series] == [(5001, 1, "distZ")] * 17
    for one, bias in zip(series, biases, strict=True):
        assert abs(one.values.mean() - bias.center) < 1
