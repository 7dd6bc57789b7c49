"""A fit, with everything that can be asked of it."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from diffbayes.errors import InputError
from diffbayes.results import storage, tables
from diffbayes.results.diffusion import MOST_STEPS, Diffusion, DrawnDiffusion
from diffbayes.results.posterior import Posterior
from diffbayes.validation import whole_number


class Fit(Posterior):
    """The posterior of a diffusion. Curves and derived quantities have dimensions (chain, draw)."""

    @property
    def dt(self) -> float:
        """The model's step: the typical time between rows, times the lag."""
        return self.observations.frame.step

    @property
    def noise(self) -> xr.DataArray | None:
        """The sd of the measurement error, if the model has one."""
        return self.draws.parameters.get("noise")

    def diffusion(self, chain: int = 0, draw: int = 0) -> Diffusion:
        """One draw."""
        coefficients = self.draws.parameters["coefficients"].values
        index = tuple(
            whole_number(value, name, -size, size - 1)
            for value, name, size in zip(
                (chain, draw), ("chain", "draw"), self.batch_shape, strict=True
            )
        )
        return DrawnDiffusion(self._one(coefficients[index]))

    def simulate(
        self,
        n: int,
        seed: int = 0,
        *,
        paths: int = 10,
        dt: float | None = None,
        x0: float | None = None,
    ) -> xr.DataArray:
        """Posterior predictive paths (path, time) of n + 1 values, each from another draw.

        They start in μ or at `x0`, and have no bias and no measurement error.
        """
        count = whole_number(paths, "paths", 1, 10_000)
        if count * whole_number(n, "n", 0, MOST_STEPS) > MOST_STEPS:
            raise InputError(f"paths × n is past the limit of {MOST_STEPS:,}. Ask for fewer.")
        rng = np.random.default_rng(whole_number(seed, "seed", 0, 2**64 - 1))
        step = self.dt if dt is None else dt
        values = [
            self.diffusion(*rng.integers(self.batch_shape)).simulate(n, step, int(own), x0)
            for own in rng.integers(2**62, size=count)
        ]
        coords = {"path": np.arange(count), "time": step * np.arange(n + 1)}
        return xr.DataArray(values, coords, name=self.name)

    def summary(self, x: ArrayLike | None = None, probability: float = 0.9) -> pd.DataFrame:
        """One row for each curve and point: mean, sd, central interval, ESS, R-hat and units."""
        return tables.summarise(self, x, probability)

    def to_arviz(self, x: ArrayLike | None = None, log_likelihood: bool = False) -> Any:
        """The draws, for the installed ArviZ. `log_likelihood` adds what `arviz.loo` needs."""
        return tables.inference_data(self, x, None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, from which `load` gives this fit back."""
        storage.write_fit(self, path)


def load(path: str | os.PathLike[str]) -> Fit:
    """A fit that `Fit.save` wrote."""
    return Fit(*storage.read_fit(path))
