"""The real series in ../shared/data, as the arguments of `db.fit`, and what to compare."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

import diffbayes as db
from benchmarks.cases import SHARED
from diffbayes.arrays import evenly
from diffbayes.data.bias import thermal_energy
from diffbayes.likelihood.assembly import Discretisation
from diffbayes.runtime import numerics
from diffbayes.sampling.problem import Measurement
from diffbayes.sampling.tempering import Tempered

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
    "alanine phi": _file("plumed-ala2/colvar.dat", "phi"),
    "alanine phi, OPES": _file("plumed-ala2/COLVAR.opes-multiumbrella", "phi"),
    **{
        f"alanine {angle}, state {state}": _file(f"plumed-ala2/COLVAR.unbiased-s{state}", angle)
        for state in "AB"
        for angle in ("phi", "psi")
    },
    "pullx": _file("gromacs-pullx/pullx.xvg", 2),
    "chi windows": _chi,
    "SDS windows": _sds,
}


def mesh_doubling(fit: db.Fit) -> float:
    """The sd of the weights that would turn the draws into those of a mesh twice as fine.

    By Cauchy and Schwarz, no posterior mean moves by more than this many posterior sds.
    """
    draws, measurement = fit.draws, Measurement(fit.observations, None)
    rows = draws.parameters["coefficients"].values.reshape(-1, draws.expansion.size)
    experiment, rows = measurement.experiment(draws.expansion), evenly(rows, 100)
    powers = np.array([1, fit.diagnostics.dispersion - 1]) / fit.diagnostics.dispersion
    values = []
    with numerics():
        for resolution in (draws.resolution, draws.resolution.refined(2)):
            discretisation = Discretisation(experiment, resolution)
            exact = measurement.likelihood(draws.expansion, discretisation, draws.log_share)
            # A fit does not keep its anchor, which lies close to the mean.
            tempered = Tempered(exact, powers, rows.mean(axis=0), draws.expansion.terms[1])
            values.append((tempered if powers[1] else exact).values(rows))
    own, doubled = values
    return float(np.std(len(rows) * softmax(doubled - own), ddof=1))


def published_figures(name: str, fit: db.Fit) -> dict[str, list[float]]:
    """The posterior means that the data's README has figures for."""
    places = {
        "NGRIP log Ca": [3.8, 5.6],
        "Irates": [2.1, 4.5, 6.8],
        "VIX": [13.7, 17.6, 22.9],
        "T-bill": [2.1, 4.2, 5.9],
        "fish school": [-0.8, 0.0, 0.8],
    }
    found = {}
    if name in places:
        found = {"σ²": fit.sigma2(places[name]), "wells": fit.wells().positions}
    elif name == "chi windows":
        found = {
            "F in kT": fit.free_energy([-125, -65, 5, 65, 115])
            - fit.free_energy(175).data[..., None]
        }
    elif name == "SDS windows":
        energy = fit.free_energy([5.7, 7.52, 10.26, 13.9]) - fit.free_energy(3.88).data[..., None]
        found = {
            "F in kcal/mol": energy * thermal_energy(300, "kcal/mol"),
            "D": fit.diffusivity([12, 14, 16, 18]),
        }
    return {
        key: draws.mean(("chain", "draw")).values.round(4).tolist() for key, draws in found.items()
    }
