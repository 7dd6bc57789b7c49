"""A fit, with everything that can be asked of it."""

import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from diffbayes.api.intake import checked_biases
from diffbayes.curves.diffusion import MOST_STEPS, Diffusion, DrawnDiffusion
from diffbayes.data.timing import as_series
from diffbayes.errors import InputError
from diffbayes.results import scores, storage, tables
from diffbayes.results.posterior import Posterior
from diffbayes.results.verdict import Verdict, judge
from diffbayes.validation import whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Check(Verdict):
    """The verdict on the model."""

    def plot(self, ax: Any = None) -> "Figure":
        """The residuals' law, memory, spread at longer lags and course in time, on four axes."""
        from diffbayes.plots.residuals import plot_check

        return plot_check(self, ax)


class Fit(Posterior):
    """The posterior of a diffusion. Curves and derived quantities have dimensions (chain, draw)."""

    def __repr__(self) -> str:
        return "\n".join([tables.describe(self), repr(self.diagnostics), repr(self.check())])

    def _repr_html_(self) -> str:
        from diffbayes.plots.report import notebook_html

        return notebook_html(self, self.check())

    def check(self) -> Check:
        """Whether a diffusion describes the data. `diagnostics` judges only the computation."""
        return self._check

    def plot(self, ax: Any = None, **options: Any) -> "Figure":
        """Bands for b, σ² and μ, over the data's histogram. See `plots.curves.plot_fit`."""
        from diffbayes.plots.curves import plot_fit

        return plot_fit(self, ax, **options)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file, with the verdicts first."""
        from diffbayes.plots.report import write_report

        write_report(self, self.check(), path)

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
        return tables.inference_data(self, x, self.log_likelihood() if log_likelihood else None)

    def log_likelihood(self) -> xr.DataArray:
        """log p of every fitted transition under every draw: (chain, draw, transition)."""
        return scores.pointwise_log_likelihood(self)

    def log_score(
        self, data: Any, dt: float | None = None, *, times: Any = None, bias: Any = None
    ) -> xr.DataArray:
        """The log predictive density of each transition of held-out data, given as to `fit`.

        Compare models by its mean; higher is better. `dt` is the time between rows. With a lag,
        the transitions are those between every lag-th row.
        """
        series = as_series(data, dt, times, self.time_unit)
        biases = checked_biases(bias, len(series))
        held_out = replace(self.observations, series=tuple(series), biases=biases)
        return scores.log_scores(self, held_out)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, from which `load` gives this fit back."""
        storage.write_fit(self, path)

    @cached_property
    def _check(self) -> Check:
        return Check(**vars(judge(self)))


def load(path: str | os.PathLike[str]) -> Fit:
    """A fit that `Fit.save` wrote."""
    return Fit(*storage.read_fit(path))
