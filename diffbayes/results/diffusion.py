"""A diffusion whose curves are known."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from diffbayes.bases.splines import gauss_points
from diffbayes.data.timing import checked_step, checked_values
from diffbayes.errors import InputError
from diffbayes.results.curves import Curves
from diffbayes.results.landscape import Landscape
from diffbayes.results.propagator import Propagator
from diffbayes.results.simulation import simulate_path, stationary_point
from diffbayes.runtime import numerics
from diffbayes.validation import interval, one_of, whole_number

Function = Callable[[Any], Any]

MOST_STEPS = 10**9
# A path is taken never to climb this many kT above its start.
_HEIGHT = 40.0
# Below this share of a step's peak density, the mesh's error would be seen in the logarithm.
_FAR_TAIL = 1e-9
_CHUNK = 1 << 14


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
        self._functions = sigma2, drift, log_density

    def __repr__(self) -> str:
        shape = "the circle" if self.periodic else "the interval"
        return f"Diffusion on {shape} ({self.domain[0]:g}, {self.domain[1]:g})"

    def transition_density(self, dt: float, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """p(dt, x, y), the density at `y` a time `dt` after `x`, over broadcast `x` and `y`."""
        start, end = np.broadcast_arrays(np.asarray(x, np.float64), np.asarray(y, np.float64))
        known = ~np.isnan(start + end)
        frame = self._landscape.frame
        s, t = self._in_domain(start[known], "x"), frame.to_unit(end[known])
        density = np.full(start.shape, np.nan)
        if known.any():
            with numerics():
                density[known] = self._propagator(checked_step(dt), s).density(s, t) / frame.width
        return density[()]

    def log_likelihood(self, path: ArrayLike, dt: float) -> float:
        """log μ(X₀) + Σ log p(dt, X_{i-1}, X_i). A step across NaN has its true length.

        A move whose density is under 1e-9 of the peak is scored by a short-time approximation.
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
            path = simulate_path(self._propagator(step, np.array([start])), start, steps, rng)
        return np.clip(self._wrap(self._landscape.frame.from_unit(path)), *self.domain)

    def traced(self, x: Any, cells: int = 1024) -> tuple[Array, Array]:
        """log σ² and unnormalised log μ in JAX. A drift is integrated over `cells` cells."""
        sigma2, drift, log_density = self._functions
        log_sigma2 = jnp.log(_call(sigma2, x))
        if drift is None:
            return log_sigma2, _call(log_density, x)
        edges = self._quadrature_edges(cells)
        points, weights = gauss_points(np.array([0.0, 1.0]))

        def integral(low: Any, high: Any) -> Array:
            inner = low[..., None] + (high - low)[..., None] * points
            return 2 * (high - low) * ((_call(drift, inner) / _call(sigma2, inner)) @ weights)

        # Summed outwards from the middle, so that a singular wall spoils nothing else.
        left, right = jnp.split(integral(edges[:-1], edges[1:]), 2)
        table = jnp.concatenate([-jnp.cumsum(left[::-1])[::-1], jnp.zeros(1), jnp.cumsum(right)])
        anchor = jnp.clip(jnp.searchsorted(edges, x), 1, cells - 1)
        return log_sigma2, table[anchor] + integral(jnp.asarray(edges)[anchor], x) - log_sigma2

    def _log_sigma2(self, x: np.ndarray) -> np.ndarray:
        self._log_mass  # noqa: B018  checks the functions
        return self._evaluate(x)[:1]

    def _log_density(self, x: np.ndarray) -> np.ndarray:
        return self._evaluate(x)[1:2] - self._log_mass

    def _drift(self, x: np.ndarray) -> np.ndarray:
        sigma2, drift, _ = self._functions
        with numerics():
            points = jnp.asarray(x)
            if drift is not None:
                return np.asarray(_call(drift, points))[None]
            slopes = jax.jvp(self.traced, (points,), (jnp.ones_like(points),))[1]
            return np.asarray(_call(sigma2, points) * (slopes[0] + slopes[1]) / 2)[None]

    def _nodes(self, cells: int) -> np.ndarray:
        return np.linspace(*self.domain, cells + 1)

    def _evaluate(self, x: np.ndarray) -> np.ndarray:
        """`traced` as an array (2, len(x)). It is compiled for two sizes only."""
        size = 1024 if len(x) < _CHUNK else _CHUNK
        padded = np.r_[x, np.full(-len(x) % size, np.mean(self.domain))].reshape(-1, size)
        with numerics():
            return np.hstack([np.empty((2, 0)), *map(self._compiled, padded)])[:, : len(x)]

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], Array]:
        return jax.jit(lambda x: jnp.stack(self.traced(x)))

    @cached_property
    def _log_mass(self) -> float:
        x, weights = gauss_points(self._quadrature_edges(1024))
        log_sigma2, log_mu = self._evaluate(x)
        for values, what in (
            (log_sigma2, "sigma2 is not positive and"),
            (log_mu, "The drift or log density is not"),
        ):
            if (bad := ~np.isfinite(values)).any():
                raise InputError(
                    f"{what} finite at x = {x[bad][bad.sum() // 2]:g}. "
                    "Correct the function, or narrow the domain."
                )
        if self.periodic and np.abs(np.diff(self._evaluate(np.array(self.domain)))).max() > 1e-4:
            raise InputError(
                "σ² or the density differs between the two ends of the circle. Both must be "
                "periodic, and the drift may drive no net flux: ∫ b/σ² dx must be 0."
            )
        return float(log_mu.max() + np.log(np.exp(log_mu - log_mu.max()) @ weights))

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape(self)

    @cached_property
    def _propagators(self) -> dict[tuple[float, float], Propagator]:
        return {}

    def _propagator(self, dt: float, starts: np.ndarray) -> Propagator:
        key = dt, _HEIGHT + 20 * np.floor(self._landscape.height(starts) / 20)
        if key not in self._propagators:
            if len(self._propagators) >= 8:
                self._propagators.clear()
            self._propagators[key] = Propagator(self._landscape.below(key[1]), dt, refine=True)
        return self._propagators[key]

    def _log_steps(self, dt: float, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """log p in the unit coordinate."""
        landscape = self._landscape
        density = self._propagator(dt, start).density(start, end)
        log_peak = -(landscape.log_sigma2(end)[0] + np.log(2 * np.pi * dt)) / 2
        least = np.log(_FAR_TAIL) + log_peak
        with np.errstate(divide="ignore"):
            result = np.log(density)
        if (far := result < least).any():
            start, end = start[far], end[far]
            end = end - np.round(end - start) * self.periodic
            distance = landscape.position(end) - landscape.position(start)
            first, last = (
                landscape.log_mu(t)[0] / 2 + landscape.log_sigma2(t)[0] / 4 for t in (start, end)
            )
            guess = log_peak[far] + last - first - distance**2 / (2 * dt)
            result[far] = np.minimum(guess, least[far])
        return result

    def _in_domain(self, x: np.ndarray, what: str) -> np.ndarray:
        t = self._landscape.frame.to_unit(x)
        if (outside := ~(np.abs(t - 0.5) <= 0.5 + 1e-12)).any():
            raise InputError(
                f"{what} holds {x[outside][0]:g}, outside the domain "
                f"({self.domain[0]:g}, {self.domain[1]:g}). Widen the domain."
            )
        return np.clip(t, 0, 1)

    def _quadrature_edges(self, cells: int) -> np.ndarray:
        """Cells that shrink towards the walls, where the curves may be singular."""
        u = np.linspace(0, 1, cells + 1)
        return np.interp(u**3 / (u**3 + (1 - u) ** 3), [0, 1], self.domain)


def _call(function: Any, x: Any) -> Array:
    """The function is given a 1-D array, and may return a constant."""
    flat = jnp.ravel(x)
    return jnp.broadcast_to(function(flat), flat.shape).astype(flat.dtype).reshape(jnp.shape(x))


class DrawnDiffusion(Diffusion):
    """One draw of a fit."""

    def __init__(self, curves: Curves):
        self._curves = curves
        for name in ("domain", "periodic", "visited", "name", "time_unit", "resolution"):
            setattr(self, name, getattr(curves, name))

    def traced(self, x: Any, cells: int = 1024) -> tuple[Array, Array]:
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
