"""Fits at several lags, to find the shortest at which the data behave as a diffusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from diffbayes.api.fit_result import Fit
from diffbayes.api.fitting import fit
from diffbayes.errors import InputError
from diffbayes.results.tables import central_points
from diffbayes.validation import whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A change in log D below this does not count, however significant.
_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class LagScan:
    """Fits by lag.

    Attributes:
        failures: Why each of the other lags could not be fitted.
    """

    fits: dict[int, Fit]
    failures: dict[int, str]

    @cached_property
    def x(self) -> np.ndarray:
        """The points at which the diffusivities are compared."""
        inner = central_points(next(iter(self.fits.values())), 22)[1:-1]
        lows, highs = zip(*(one.domain for one in self.fits.values()), strict=True)
        return np.clip(inner, max(lows), min(highs))

    @cached_property
    def table(self) -> pd.DataFrame:
        """For each lag: the slowest timescale, the geometric mean of D, and both verdicts."""
        rows = {}
        for lag, one in self.fits.items():
            row: dict[str, Any] = {"step": one.dt}
            draws = {"timescale": one.timescales(1), "diffusivity": np.exp(self._log_level(lag))}
            for name, values in draws.items():
                quantiles = np.quantile(np.asarray(values), [0.5, 0.05, 0.95])
                row |= dict(zip((name, f"{name} 5%", f"{name} 95%"), quantiles, strict=True))
            rows[lag] = row | {"diagnostics": one.diagnostics.ok, "check": one.check().ok}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("lag")

    @cached_property
    def suggested(self) -> int | None:
        """The shortest sound lag that shows no memory and whose D the next sound lag confirms."""
        sound = [lag for lag, one in self.fits.items() if one.diagnostics.ok]
        for lag, following in zip(sound, [*sound[1:], None], strict=False):
            if {"noise", "inertia"} & set(self.fits[lag].check().causes):
                continue
            if following is None:
                return lag if self.fits[lag].check().ok else None
            here, there = self._log_level(lag), self._log_level(following)
            if abs(here.mean() - there.mean()) <= max(_TOLERANCE, 2 * there.std()):
                return lag
        return None

    def plot(self, ax: Any = None) -> "Figure":
        """Timescales and D(x) against the lag. `ax` is a pair of axes."""
        from diffbayes.plots.lags import plot_lag_scan

        return plot_lag_scan(self.fits, self.x, self.suggested, ax)

    def __repr__(self) -> str:
        advice = f"Suggested lag: {self.suggested}."
        if self.suggested is None:
            advice = "No lag here is free of memory with a settled D. Try others, or noise."
        failures = [f"Lag {lag} failed: {reason}" for lag, reason in self.failures.items()]
        return "\n".join([advice, self.table.to_string(float_format="{:.4g}".format), *failures])

    def _log_level(self, lag: int) -> np.ndarray:
        return np.log(self.fits[lag].diffusivity(self.x).values).mean(axis=-1)


def lag_scan(
    data: Any, dt: float | None = None, lags: Sequence[int] = (1, 2, 4, 8, 16), **options: Any
) -> LagScan:
    """Fit at each of `lags`, with the other options of `fit`. A lag that fails is passed over."""
    if "lag" in options or np.ndim(lags) != 1 or not len(lags):
        raise InputError("Give the lags of a scan as a list, such as lags=(1, 2, 4).")
    fits, failures = {}, {}
    for lag in sorted({whole_number(lag, "lag", 1, 10_000) for lag in lags}):
        try:
            fits[lag] = fit(data, dt, lag=lag, **options)
        except (InputError, np.linalg.LinAlgError) as error:
            failures[lag] = str(error)
    if not fits:
        raise InputError(next(iter(failures.values())))
    return LagScan(fits, failures)
