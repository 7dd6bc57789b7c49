"""The real series in ../shared/data, as the arguments of `db.fit`."""

from collections.abc import Callable
from typing import Any

import numpy as np

import diffbayes as db
from benchmarks.cases import SHARED
from diffbayes.data.bias import thermal_energy

DATA = SHARED / "data"


def _file(path: str, *args: Any, **options: Any) -> Callable[[], dict[str, Any]]:
    return lambda: {"data": db.read(DATA / path, *args, **options)}


def _chi() -> dict[str, Any]:
    folder, kT = DATA / "umbrella-chi-gromacs", thermal_energy(300, "kJ/mol")
    table = np.loadtxt(folder / "centers.dat")
    return {
        "data": [db.read(folder / f"prod{k}_dihed.xvg") for k in range(len(table))],
        "bias": [db.Harmonic(center, k, kT, per_radian=True) for center, k in table[:, :2]],
        "domain": (-180, 180),
        "periodic": True,
    }


def _sds() -> dict[str, Any]:
    paths = sorted((DATA / "umbrella-sds-namd").rglob("*.traj"))
    kT = thermal_energy(300, "kcal/mol")
    return {
        "data": [db.read(path, "distZ", dt=1.0, time_unit="ps") for path in paths],
        "bias": [db.Harmonic(np.loadtxt(path, max_rows=1)[2], 5.0, kT) for path in paths],
    }


SERIES = {
    "NGRIP log Ca": _file("ngrip-10yr/NGRIP_10yr.csv", "Ca", "Age_BP", log=True),
    "NGRIP d18O": _file("ngrip-10yr/NGRIP_10yr.csv", "d18O", "Age_BP"),
    "GISP2": _file("gisp2-irregular/GISP2_d18O.csv", 2, 3),
    "Irates": _file("irates-monthly/Irates.csv", "r1", dt=1 / 12),
    "VIX": _file("vix-daily/VIX.csv", "VIX", dt=1),
    "T-bill": _file("fred-dtb3-daily/DTB3.csv", "DTB3", dt=1),
    "fish school": _file("fish-school/ectropus.csv", 1, dt=0.12),
    "alanine psi": _file("plumed-ala2/colvar.dat", "psi"),
    "pullx": _file("gromacs-pullx/pullx.xvg", 2),
    "chi windows": _chi,
    "SDS windows": _sds,
}
