"""The curves of a diffusion and what follows from them, for one diffusion or for many draws."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from diffbayes.curves import kinetics
from diffbayes.curves.forecast import Forecast
from diffbayes.curves.quadrature import Mesh, build_mesh, chunks
from diffbayes.curves.timescales import timescales
from diffbayes.curves.wells import Wells, find_wells
from diffbayes.errors import InputError
from diffbayes.runtime import numerics
from diffbayes.validation import positive_number, whole_number

_GRID_POINTS = 200
_MOST_MODES = 100


class Curves(ABC):
    """b, σ² and μ of dX = b dt + σ dW, reflected on an interval or reversible on a circle.

    Results are float64 DataArrays in the user's units. Those of a posterior have the leading
    dimensions (chain, draw). `x` is a number, a 1-D array, or None for a grid over the visited
    range. On a circle it is wrapped. Outside an interval the density is 0 and the rest is NaN.

    Attributes:
        domain: The walls, or the ends of the circle.
        periodic: Whether the domain is a circle.
        visited: The range of the default grid.
        name: What x is, for labels.
        time_unit: The unit of time, when known.
        batch_shape: () for one diffusion, (chains, draws) for a posterior.
        resolution: The number of cells of `_nodes` on each of which the curves are simple.
    """

    domain: tuple[float, float]
    periodic: bool
    visited: tuple[float, float]
    name: str
    time_unit: str | None
    batch_shape: tuple[int, ...]
    resolution: int

    @abstractmethod
    def _log_sigma2(self, x: np.ndarray) -> np.ndarray:
        """log σ² at points in the domain, shape (all draws, len(x))."""

    @abstractmethod
    def _log_density(self, x: np.ndarray) -> np.ndarray:
        """log μ, normalised, at points in the domain, shape (all draws, len(x))."""

    @abstractmethod
    def _drift(self, x: np.ndarray) -> np.ndarray:
        """b at points in the domain, shape (all draws, len(x))."""

    @abstractmethod
    def _nodes(self, cells: int) -> np.ndarray:
        """cells + 1 points from end to end: the image of an even grid under one smooth map."""

    def drift(self, x: ArrayLike | None = None) -> xr.DataArray:
        """The drift b of the Itô equation."""
        return self._curve(self._drift, x, "drift", "drift b", f"{self._x_unit}/{self._t_unit}")

    def sigma2(self, x: ArrayLike | None = None) -> xr.DataArray:
        """σ², the variance gained per unit of time. It is twice the diffusivity."""
        return self._curve(
            lambda points: np.exp(self._log_sigma2(points)),
            x,
            "sigma2",
            "diffusion σ² = 2D",
            f"{self._x_unit}²/{self._t_unit}",
        )

    def diffusivity(self, x: ArrayLike | None = None) -> xr.DataArray:
        """D = σ²/2."""
        return self._curve(
            lambda points: np.exp(self._log_sigma2(points)) / 2,
            x,
            "diffusivity",
            "diffusivity D = σ²/2",
            f"{self._x_unit}²/{self._t_unit}",
        )

    def density(self, x: ArrayLike | None = None) -> xr.DataArray:
        """The stationary density μ."""
        return self._curve(
            lambda points: np.exp(self._log_density(points)),
            x,
            "density",
            "stationary density μ",
            f"1/{self._x_unit}",
            outside=0.0,
        )

    def free_energy(self, x: ArrayLike | None = None) -> xr.DataArray:
        """F = -log μ, in kT."""
        return self._curve(
            lambda points: -self._log_density(points), x, "free_energy", "free energy −log μ", "kT"
        )

    def first_passage_time(self, start: float, target: float) -> xr.DataArray:
        """The mean time to reach `target` from `start`; on a circle, by either way round."""
        times = kinetics.first_passage_time(
            self, self._position(start, "start"), self._position(target, "target")
        )
        long_name = f"mean first-passage time from {float(start):g} to {float(target):g}"
        return self._label(times, "first_passage_time", long_name, self._t_unit)

    def permeability(self, a: float, b: float) -> xr.DataArray:
        """1 / ∫ exp(F(x) - F(a)) / D(x) dx, from `a` to `b`.

        On a circle the arc runs from `a` to `b` as written, for at most one turn: in degrees,
        (170, 190) is the short arc across the seam and (170, -170) is the long one.
        """
        start, end = self._position(a, "a"), self._position(b, "b")
        length = float(b) - float(a)
        if length == 0:
            raise InputError(f"a and b are both {start:g}. Give the two ends of the barrier.")
        if self.periodic:
            period = self.domain[1] - self.domain[0]
            if abs(length) > period * (1 + 1e-12):
                raise InputError(
                    f"The arc from a to b is {abs(length):g} long, but the circle is only "
                    f"{period:g}. Give ends at most one turn apart."
                )
            end = start + length
        return self._label(
            kinetics.permeability(self, start, end),
            "permeability",
            f"permeability from {float(a):g} to {float(b):g}",
            f"{self._x_unit}/{self._t_unit}",
        )

    def committor(self, a: float, b: float, x: ArrayLike | None = None) -> xr.DataArray:
        """The probability of reaching `b` before `a`, starting from `x`.

        On an interval it is 0 beyond `a` and 1 beyond `b`. On a circle `a` and `b` bound two
        arcs, and it rises from 0 to 1 along each.
        """
        first, second = self._position(a, "a"), self._position(b, "b")
        if first == second:
            raise InputError(f"a and b are the same point, {first:g}. Give two different states.")
        return self._curve(
            lambda points: kinetics.committor(self, first, second, points),
            x,
            "committor",
            f"probability of reaching {float(b):g} before {float(a):g}",
            "1",
            at_once=True,
        )

    def timescales(self, k: int = 3) -> xr.DataArray:
        """The `k` slowest finite relaxation times 1/λ, along the dimension `mode` (from 1)."""
        return self._label(
            timescales(self, whole_number(k, "k", 1, _MOST_MODES)),
            "timescales",
            "relaxation time 1/λ",
            self._t_unit,
            mode=np.arange(1, k + 1),
        )

    @numerics()
    def forecast(self, x0: float, horizon: float, x: ArrayLike | None = None) -> xr.DataArray:
        """The density of the state a time `horizon` after it was at `x0`.

        Its mean over draws is the posterior predictive density. `x` defaults to a grid over where
        the state can be, which on a circle may run past the seam.
        """
        law = Forecast(self, self._position(x0, "x0"), positive_number(horizon, "horizon"))
        return self._curve(
            law.density,
            law.grid(_GRID_POINTS) if x is None else x,
            "forecast",
            f"density {float(horizon):g} after {float(x0):g}",
            f"1/{self._x_unit}",
            outside=0.0,
        )

    @numerics()
    def forecast_quantiles(
        self, x0: float, horizon: ArrayLike, quantiles: ArrayLike = (0.05, 0.5, 0.95)
    ) -> xr.DataArray:
        """Quantiles of the predictive distribution, pooled over draws, at one or more horizons.

        A circle is cut opposite `x0`, and the quantiles are not wrapped.
        """
        horizons, levels = self._points(horizon), self._points(quantiles)
        if not np.all((levels > 0) & (levels < 1)):
            raise InputError(f"quantiles is {quantiles!r}; give numbers between 0 and 1.")
        start = self._position(x0, "x0")
        laws = (Forecast(self, start, positive_number(h, "horizon")) for h in horizons.ravel())
        values = np.array([law.quantiles(levels) for law in laws]) + (float(x0) - start)
        coords = {"horizon": horizons, "quantile": levels}
        return xr.DataArray(
            values.reshape(horizons.shape + levels.shape),
            dims=[dim for dim, coordinate in coords.items() if coordinate.ndim],
            coords=coords,
            name="forecast",
            attrs={"long_name": self.name, "units": self._x_unit},
        )

    def wells(self, prominence: float = 0.5) -> Wells:
        """The wells of the free energy over the visited range, with barriers and rates.

        Args:
            prominence: How far the free energy must rise, in kT, on every way from a minimum to
                a lower one. A shallower minimum is a ripple.
        """
        return find_wells(self, positive_number(prominence, "prominence"))

    @property
    def _draws(self) -> int:
        return math.prod(self.batch_shape)

    @property
    def _typical(self) -> "Curves":
        """One diffusion that stands for all draws."""
        return self

    @property
    def _x_unit(self) -> str:
        """The unit of x, which is known only by the name of x."""
        return f"[{self.name}]"

    @property
    def _t_unit(self) -> str:
        return self.time_unit or "time"

    @cached_property
    def _mesh(self) -> Mesh:
        return build_mesh(self)

    def _wrap(self, x: np.ndarray) -> np.ndarray:
        """Points of a circle in [low, high). Points of an interval are unchanged."""
        if not self.periodic:
            return x
        low, high = self.domain
        with np.errstate(invalid="ignore"):
            wrapped = low + (x - low) % (high - low)
        return np.where((x >= low) & (x < high), x, np.where(wrapped >= high, low, wrapped))

    def _position(self, value: Any, argument: str) -> float:
        """One finite point of the domain, wrapped on a circle."""
        try:
            position = float(value) if np.ndim(value) == 0 else math.nan
        except (TypeError, ValueError):
            position = math.nan
        if not math.isfinite(position):
            raise InputError(f"{argument} must be one finite number, not {value!r}.")
        low, high = self.domain
        if not self.periodic and not low <= position <= high:
            raise InputError(
                f"{argument} = {position:g} lies outside the domain [{low:g}, {high:g}]. "
                "Choose a point inside it, or widen the domain."
            )
        return float(self._wrap(np.array(position)))

    def _points(self, x: ArrayLike | None) -> np.ndarray:
        """`x` as a float64 array of zero or one dimension; the default grid for None."""
        if x is None:
            return np.linspace(*self.visited, _GRID_POINTS)
        try:
            points = np.array(x, dtype=np.float64)
        except (TypeError, ValueError):
            raise InputError(f"x must be a number or a 1-D array of numbers, not {x!r}.") from None
        if points.ndim > 1:
            raise InputError(f"x must be a number or 1-D, but has shape {points.shape}. Ravel it.")
        return points

    def _curve(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        x: ArrayLike | None,
        name: str,
        long_name: str,
        units: str,
        *,
        outside: float = np.nan,
        at_once: bool = False,
    ) -> xr.DataArray:
        """Evaluate `function` at those `x` that lie in the domain, and label the result."""
        points = self._points(x)
        flat = self._wrap(points.ravel())
        inside = np.flatnonzero((flat >= self.domain[0]) & (flat <= self.domain[1]))
        values = np.empty((self._draws, len(flat)))
        everywhere = len(inside) == len(flat)
        if not everywhere:
            values[:] = np.where(np.isnan(flat), np.nan, outside)
        for part in chunks(len(inside), 1 if at_once else self._draws):
            values[:, part if everywhere else inside[part]] = function(flat[inside[part]])
        return self._label(values, name, long_name, units, x=points)

    def _label(
        self, values: np.ndarray, name: str, long_name: str, units: str, **coords: ArrayLike
    ) -> xr.DataArray:
        """Name the axes of `values`, shape (all draws, ...).

        Each keyword is a trailing dimension with its coordinate, in order. A scalar coordinate
        is kept as a label and makes no dimension.
        """
        labels = {
            dim: np.arange(size)
            for dim, size in zip(("chain", "draw"), self.batch_shape, strict=False)
        }
        labels |= {dim: np.asarray(coordinate) for dim, coordinate in coords.items()}
        sizes = {dim: len(coordinate) for dim, coordinate in labels.items() if coordinate.ndim}
        result = xr.DataArray(
            np.asarray(values, dtype=np.float64).reshape(tuple(sizes.values())),
            dims=tuple(sizes),
            coords=labels,
            name=name,
            attrs={"long_name": long_name, "units": units},
        )
        if "x" in labels:
            result["x"].attrs["long_name"] = self.name
        return result
