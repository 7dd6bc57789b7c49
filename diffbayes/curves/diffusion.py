"""A diffusion whose curves are known."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from diffbayes.curves.base import Curves
from diffbayes.curves.functions import Function, Functions
from diffbayes.curves.landscape import Landscape
from diffbayes.curves.propagator import Propagator
from diffbayes.curves.simulation import simulate_path, stationary_point
from diffbayes.data.timing import checked_step, checked_values
from diffbayes.errors import InputError
from diffbayes.runtime import numerics
from diffbayes.validation import interval, one_of, whole_number

MOST_STEPS = 10**9
# A path is taken never to climb this many kT, and seldom the second number.
_HEIGHT = 40.0
_USUAL_HEIGHT = 20.0
# Below this share of a step's peak density, the mesh's error may be seen in the logarithm.
_FAR_TAIL = 1e-7


class Diffusion(Curves):
    """dX = b(X) dt + σ(X) dW, reflected at the ends of `domain` or reversible on a circle.

    Args:
        sigma2: σ², as a JAX-traceable function of an array.
        drift: b, likewise; or
        log_density: the log of the stationary density, which need not be normalised.
        domain: (low, high).
        periodic: The domain is a circle. The drift may then drive no net flux round it.
        name, time_unit: Labels for results.

    The functions are not called until a result is asked for, so they may hold traced values.
    """

    batch_shape = ()
    resolution = 32
    # Whether paths are drawn by compiled code.
    _compiles = True

    def __init__(
        self,
        sigma2: Function,
        drift: Function | None = None,
        domain: tuple[float, float] | None = None,
        *,
        log_density: Function | None = None,
        periodic: bool = False,
        name: str = "x",
        time_unit: str | None = None,
    ):
        if (drift is None) == (log_density is None):
            raise InputError("Give either drift or log_density; each fixes the other.")
        if not callable(sigma2) or not callable(log_density if drift is None else drift):
            raise InputError("sigma2, drift and log_density are functions of x, as lambda x: -x.")
        self.domain = self.visited = interval(domain, "domain")
        self.periodic = one_of(periodic, "periodic", (True, False))
        self.name, self.time_unit = name, time_unit
        self._functions = Functions(sigma2, drift, log_density, self.domain, self.periodic)

    def __repr__(self) -> str:
        shape = "the circle" if self.periodic else "the interval"
        return f"Diffusion on {shape} ({self.domain[0]:g}, {self.domain[1]:g})"

    def transition_density(self, dt: float, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """p(dt, x, y), the density at `y` a time `dt` after `x`, over broadcast `x` and `y`."""
        step, frame = checked_step(dt), self._landscape.frame
        try:
            start, end = np.broadcast_arrays(np.asarray(x, np.float64), np.asarray(y, np.float64))
        except (TypeError, ValueError) as error:
            raise InputError(f"x and y must be numbers that broadcast together: {error}") from None
        density = np.where(np.isnan(start) | np.isnan(end), np.nan, 0.0)
        known = ~np.isnan(start) & np.isfinite(end)
        s, t = self._in_domain(start[known], "x"), frame.to_unit(end[known])
        if known.any():
            with numerics():
                density[known] = self._propagator(step, s).density(s, t) / frame.width
        return density[()]

    def log_likelihood(self, path: ArrayLike, dt: float) -> float:
        """log μ(X₀) + Σ log p(dt, X_{i-1}, X_i). A step across NaN has its true length.

        A move too unlikely for the mesh, past about seven sds, gets a short-time approximation.
        """
        values, step = checked_values(path), checked_step(dt)
        rows = np.flatnonzero(~np.isnan(values))
        if not len(rows):
            raise InputError("The path has no values. Give at least one.")
        t, gaps = self._in_domain(values[rows], "The path"), np.diff(rows)
        with numerics():
            total = self._landscape.log_mu(t[:1]).item()
            for gap in np.unique(gaps):
                start, end = t[:-1][gaps == gap], t[1:][gaps == gap]
                total += self._log_steps(gap * step, start, end).sum()
        return float(total - len(t[1:]) * np.log(self._landscape.frame.width))

    def simulate(self, n: int, dt: float, seed: int = 0, x0: float | None = None) -> np.ndarray:
        """n + 1 values, `dt` apart, from the exact transition law. It starts in μ, or at `x0`."""
        steps, step = whole_number(n, "n", 0, MOST_STEPS), checked_step(dt)
        rng = np.random.default_rng(whole_number(seed, "seed", 0, 2**64 - 1))
        with numerics():
            if x0 is None:
                start = stationary_point(self._landscape.below(_HEIGHT), rng)
            else:
                start = self._in_domain(np.array([self._position(x0, "x0")]), "x0")[0]
            propagator = self._propagator(step, np.array([start]))
            path = simulate_path(propagator, start, steps, rng, self._compiles)
        return np.clip(self._wrap(self._landscape.frame.from_unit(path)), *self.domain)

    def traced(self, x: Any, edges: np.ndarray | None = None) -> tuple[Array, Array]:
        """log σ² and unnormalised log μ in JAX. A drift is integrated between `edges`, if given."""
        return self._functions.traced(x, edges)

    def _log_sigma2(self, x: np.ndarray) -> np.ndarray:
        return self._functions.log_sigma2_at(x)[None]

    def _log_density(self, x: np.ndarray) -> np.ndarray:
        return self._functions.log_density_at(x)[None]

    def _drift(self, x: np.ndarray) -> np.ndarray:
        return self._functions.drift_at(x)[None]

    def _nodes(self, cells: int) -> np.ndarray:
        return np.linspace(*self.domain, cells + 1)

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape(self)

    @cached_property
    def _usual(self) -> tuple[Landscape, tuple[float, float]]:
        """What serves most starts, and the range of those."""
        usual = self._landscape.below(_USUAL_HEIGHT).stretch
        return self._landscape.below(_HEIGHT), (usual.low, usual.high)

    @cached_property
    def _propagators(self) -> dict[tuple[Any, ...], Propagator]:
        return {}

    def _propagator(self, dt: float, starts: np.ndarray, refine: bool = True) -> Propagator:
        landscape, (low, high) = self._usual
        if starts.min() < low or starts.max() > high:
            landscape = self._landscape.below(_HEIGHT, starts)
        key = dt, landscape.ends, refine
        if key not in self._propagators:
            if len(self._propagators) >= 8:
                self._propagators.clear()
            self._propagators[key] = Propagator(landscape, dt, refine)
        return self._propagators[key]

    def _log_steps(self, dt: float, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """log p in the unit coordinate."""
        landscape = self._landscape
        # By reversibility each move is taken downhill, where its density is the larger.
        rise = landscape.log_mu(end)[0] - landscape.log_mu(start)[0]
        start, end = np.where(rise < 0, (end, start), (start, end))
        low, high = self._usual[1]
        usual = (start >= low) & (start <= high)
        density = np.zeros(len(start))
        if usual.any():
            density[usual] = self._resolved(dt, start[usual], end[usual])
        if not usual.all():
            # An outlier may lie too far up for any mesh.
            with suppress(InputError):
                density[~usual] = self._resolved(dt, start[~usual], end[~usual])
        far = density == 0
        result = np.log(density + far)
        if far.any():
            result[far] = self._short_time(dt, start[far], end[far])
        return result + np.minimum(rise, 0)

    def _resolved(self, dt: float, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The density, or 0 where it is too small for two meshes to agree on."""
        density = self._propagator(dt, start).density(start, end)
        far = np.flatnonzero(density < _FAR_TAIL * np.exp(self._log_peak(dt, end)))
        if len(far):
            coarse = self._propagator(dt, start, refine=False).density(start[far], end[far])
            density[far] *= np.abs(coarse - density[far]) < 0.3 * density[far]
        return density

    def _short_time(self, dt: float, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """log p for moves in the far tail, from the leading terms in dt."""
        landscape, log_peak = self._landscape, self._log_peak(dt, end)
        end = end - np.round(end - start) * self.periodic
        distance = landscape.position(end) - landscape.position(start)
        t = start + (end - start) * np.linspace(0, 1, 17)[:, None]
        log_root = (landscape.log_mu(t.ravel()) / 2 + landscape.log_sigma2(t.ravel()) / 4)[0]
        rises = np.diff(log_root.reshape(t.shape), axis=0)
        lengths = np.diff(landscape.position(t), axis=0)
        # Along the way the drift's square acts as a rate of killing.
        drift = rises / np.where(lengths == 0, 1, lengths)
        rate = np.average(drift**2, axis=0, weights=np.abs(lengths) + 1e-300) / 2
        # With time to spare, a path waits where that rate is low.
        killed = np.minimum(rate * dt, np.abs(rises).sum(axis=0))
        exponent = rises.sum(axis=0) - distance**2 / (2 * dt) - killed
        return log_peak + np.minimum(exponent, np.log(_FAR_TAIL))

    def _log_peak(self, dt: float, end: np.ndarray) -> np.ndarray:
        return -(self._landscape.log_sigma2(end)[0] + np.log(2 * np.pi * dt)) / 2

    def _in_domain(self, x: np.ndarray, what: str) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            t = self._landscape.frame.to_unit(x)
        if (outside := ~(np.abs(t - 0.5) <= 0.5 + 1e-12)).any():
            raise InputError(
                f"{what} holds {x[outside][0]:g}, outside the domain "
                f"({self.domain[0]:g}, {self.domain[1]:g}). Widen the domain."
            )
        return np.clip(t, 0, 1)


class DrawnDiffusion(Diffusion):
    """One draw of a fit."""

    def __init__(self, curves: Curves):
        self._curves = curves
        for name in ("domain", "periodic", "visited", "name", "time_unit", "resolution"):
            setattr(self, name, getattr(curves, name))

    def traced(self, x: Any, edges: np.ndarray | None = None) -> tuple[Array, Array]:
        nodes = self._nodes(64 * self.resolution)
        tables = self._log_sigma2(nodes)[0], self._log_density(nodes)[0]
        return jnp.interp(x, nodes, tables[0]), jnp.interp(x, nodes, tables[1])

    def _log_sigma2(self, x: np.ndarray) -> np.ndarray:
        return self._curves._log_sigma2(x)

    def _log_density(self, x: np.ndarray) -> np.ndarray:
        return self._curves._log_density(x)

    def _drift(self, x: np.ndarray) -> np.ndarray:
        return self._curves._drift(x)

    def _nodes(self, cells: int) -> np.ndarray:
        return self._curves._nodes(cells)
