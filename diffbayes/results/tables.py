"""Draws as tables, and in the form that ArviZ takes."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from diffbayes.results.posterior import Posterior
from diffbayes.sampling.convergence import rhat_and_ess
from diffbayes.validation import tails

CURVES = ("drift", "sigma2", "diffusivity", "density", "free_energy")


def central_points(posterior: Posterior, count: int) -> np.ndarray:
    """Even points across the central 99% of the data."""
    if posterior.periodic and posterior.visited == posterior.domain:
        return np.linspace(*posterior.domain, count, endpoint=False)
    ends = np.concatenate([window.sample.end for window in posterior.observations.windows])
    frame, (first, last) = posterior.observations.frame, posterior.visited
    if frame.periodic:
        ends = ends + (frame.from_unit(ends) < first)
    low, high = frame.from_unit(np.quantile(ends, [0.005, 0.995]))
    return np.clip(np.linspace(low, high, count), first, last)


def describe(posterior: Posterior) -> str:
    """One sentence on what was fitted."""
    low, high = posterior.domain
    chains, draws = posterior.batch_shape
    unit = f" {posterior.time_unit}" if posterior.time_unit else ""
    return (
        f"Posterior of {posterior.name} on the {'circle' if posterior.periodic else 'interval'} "
        f"({low:.6g}, {high:.6g}), from {posterior.diagnostics.transitions:,} transitions of "
        f"dt = {posterior.dt:.6g}{unit}: {chains} × {draws:,} draws."
    )


def summarise(posterior: Posterior, x: ArrayLike | None, probability: float) -> pd.DataFrame:
    points = central_points(posterior, 21) if x is None else np.atleast_1d(posterior._points(x))
    quantities = [getattr(posterior, name)(points) for name in CURVES]
    if posterior.settings["noise"] == "infer":
        noise = posterior.draws.parameters["noise"].assign_attrs(units=posterior._x_unit)
        quantities.append(noise.expand_dims(x=[np.nan], axis=2))
    tables = []
    for draws in quantities:
        values = np.ascontiguousarray(draws.values.transpose(2, 0, 1))
        flat = values.reshape(len(values), -1)
        columns = {"quantity": draws.name, "x": draws["x"].values}
        columns |= {"mean": flat.mean(axis=1), "sd": flat.std(axis=1, ddof=1)}
        columns |= {f"{100 * q:.4g}%": np.quantile(flat, q, axis=1) for q in tails(probability)}
        rhat, ess = rhat_and_ess(values)
        tables.append(pd.DataFrame(columns | {"ess": ess, "rhat": rhat, "units": draws.units}))
    return pd.concat(tables, ignore_index=True)


def inference_data(
    posterior: Posterior, x: ArrayLike | None, log_likelihood: xr.DataArray | None
) -> Any:
    """A DataTree for ArviZ 1, and an InferenceData before it."""
    points = central_points(posterior, 21) if x is None else x
    curves = {name: getattr(posterior, name)(points) for name in ("drift", "sigma2", "density")}
    parameters = posterior.draws.parameters
    # A fixed hyperparameter has no R-hat.
    varying = [
        name
        for name, draws in parameters.items()
        if draws.std(("chain", "draw")).max() > 1e-9 * abs(draws).max()
    ]
    groups: dict[str, Any] = {
        "posterior": xr.Dataset(curves).merge(parameters[varying]),
        "sample_stats": posterior.draws.statistics,
    }
    if log_likelihood is not None:
        groups["log_likelihood"] = log_likelihood.to_dataset(name="transitions")
    if version("arviz").startswith("0."):
        import arviz

        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
