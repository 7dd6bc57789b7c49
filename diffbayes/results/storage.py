"""A fit as one netCDF file. It holds numbers and JSON, and no code."""

import json
import os
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import H5NetCDFStore

from diffbayes.bases.daubechies import DaubechiesBasis
from diffbayes.bases.splines import SplineWavelets
from diffbayes.bases.warp import CircleWarp, Warp
from diffbayes.data.bias import Harmonic
from diffbayes.data.frame import Frame
from diffbayes.data.observations import Bias, Observations, TabulatedBias
from diffbayes.data.series import Series
from diffbayes.errors import InputError
from diffbayes.likelihood.layout import Resolution
from diffbayes.priors.expansion import Expansion
from diffbayes.results.diagnostics import Diagnostics
from diffbayes.results.draws import Draws
from diffbayes.results.posterior import Posterior
from diffbayes.saving import replacing

# Version 2 added the warp of a circle, and 3 the dispersion. Neither changed what older ones hold.
FORMAT_VERSION = 3
_BASES: dict[str, Any] = {"splines": SplineWavelets, "daubechies": DaubechiesBasis}
_STATISTICS = ["diverging", "acceptance_rate", "n_steps"]


def write_fit(posterior: Posterior, path: str | os.PathLike[str]) -> None:
    draws, observations = posterior.draws, posterior.observations
    expansion, first = draws.expansion, observations.series[0]
    description = {
        "basis": next(name for name, kind in _BASES.items() if isinstance(expansion.basis, kind)),
        "expansion": astuple(expansion),
        "resolution": asdict(draws.resolution),
        "log_share": draws.log_share,
        "frame": asdict(observations.frame),
        "lag": observations.lag,
        "stationary": observations.stationary,
        "name": first.name,
        "time_unit": first.time_unit,
        "diagnostics": asdict(posterior.diagnostics),
        "settings": posterior.settings,
    }
    dataset = xr.merge([draws.parameters, draws.statistics, _data_variables(observations)])
    dataset.attrs = {
        "format": "diffbayes fit",
        "format_version": FORMAT_VERSION,
        "diffbayes_version": draws.version,
        "description": json.dumps(description, default=lambda number: number.item()),
    }
    # `to_netcdf` would import Dask, where it is installed, only to choose a lock.
    with replacing(path) as partial, H5NetCDFStore.open(str(partial), "w", lock=False) as store:
        dataset.dump_to_store(store)


def read_fit(path: str | os.PathLike[str]) -> tuple[Draws, Observations, Diagnostics, Any]:
    """The arguments of `Posterior`."""
    try:
        dataset = xr.load_dataset(Path(path).expanduser(), engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a fit ({error}). Check the path.") from None
    if dataset.attrs.get("format") != "diffbayes fit":
        raise InputError(f"{path} is not a diffbayes fit. Load a file written by Fit.save.")
    if (version := dataset.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this diffbayes reads up to "
            f"{FORMAT_VERSION}. Upgrade diffbayes."
        )
    described, made_by = (
        json.loads(dataset.attrs["description"]),
        dataset.attrs["diffbayes_version"],
    )
    dataset.attrs = {}
    basis, warp, log_scale, *terms = described["expansion"]
    basis = _BASES[described["basis"]](*(tuple(v) if isinstance(v, list) else v for v in basis))
    on_arc = described["frame"]["periodic"] and not Warp(*warp).is_identity
    names = [name for name in ("coefficients", "bound", "smoothness", "noise") if name in dataset]
    draws = Draws(
        dataset[names],
        dataset[_STATISTICS],
        Expansion(basis, (CircleWarp if on_arc else Warp)(*warp), log_scale, *map(tuple, terms)),
        Resolution(**described["resolution"]),
        described["log_share"],
        made_by,
    )
    diagnostics = Diagnostics(**described["diagnostics"])
    return draws, _observations(dataset, described), diagnostics, described["settings"]


def _data_variables(observations: Observations) -> xr.Dataset:
    """Series end to end. Those with a `dt` have no times; those with no table have index -1."""
    series, biases = observations.series, observations.biases
    tables = list(dict.fromkeys(bias for bias in biases if isinstance(bias, TabulatedBias)))
    harmonic = [astuple(b) if isinstance(b, Harmonic) else [np.nan] * 4 for b in biases]
    variables: dict[str, Any] = {
        "values": ("value", np.concatenate([one.values for one in series])),
        "length": ("series", [len(one) for one in series]),
        "dt": ("series", [one.dt or np.nan for one in series]),
        "harmonic": (("series", "harmonic_field"), np.array(harmonic, dtype=float)),
        "table": ("series", [tables.index(b) if b in tables else -1 for b in biases]),
    }
    if times := [one.times for one in series if one.times is not None]:
        variables["times"] = "timed_value", np.concatenate(times)
    if tables:
        variables["energies"] = ("bias", "bias_point"), np.array([t.energies for t in tables])
    return xr.Dataset(variables)


def _observations(dataset: xr.Dataset, described: dict[str, Any]) -> Observations:
    frame = Frame(**described["frame"])
    lengths, steps = dataset["length"].values, dataset["dt"].values
    values = np.split(dataset["values"].values, np.cumsum(lengths)[:-1])
    times = np.split(np.asarray(dataset.get("times", [])), np.cumsum(lengths * np.isnan(steps)))
    labels = described["name"], described["time_unit"]
    series = tuple(
        Series(own, None, when, *labels) if np.isnan(dt) else Series(own, float(dt), None, *labels)
        for own, when, dt in zip(values, times, steps, strict=False)
    )
    energies = np.asarray(dataset.get("energies", []))
    tables = [TabulatedBias((frame.low, frame.high), row) for row in energies]

    def bias(harmonic: np.ndarray, table: int) -> Bias | None:
        center, k, kT, per_radian = harmonic
        if not np.isnan(center):
            return Harmonic(center, k, kT, bool(per_radian))
        return tables[table] if table >= 0 else None

    biases = tuple(map(bias, dataset["harmonic"].values, dataset["table"].values))
    return Observations(series, biases, frame, described["lag"], described["stationary"])
