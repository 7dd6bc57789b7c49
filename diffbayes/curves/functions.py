"""From a user's functions to log σ² and log μ: in JAX for gradients, or checked and normalised."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.bases.splines import gauss_points
from diffbayes.curves.walls import INSIDE, Walls
from diffbayes.errors import InputError
from diffbayes.runtime import numerics

Function = Callable[[Any], Any]

_CELLS = 512
_MOST_CELLS = 50_000
_TOLERANCE = 1e-10
# Functions see arrays of these sizes only, so that JAX compiles each operation twice at most.
_SMALL, _LARGE = 1 << 10, 1 << 14
_GAUSS = gauss_points(np.array([0.0, 1.0]))


@dataclass(frozen=True, eq=False)
class Functions:
    """σ², and either the drift or the unnormalised log density."""

    sigma2: Function
    drift: Function | None
    log_density: Function | None
    domain: tuple[float, float]
    periodic: bool

    def traced(self, x: Any, edges: np.ndarray | None = None) -> tuple[Array, Array]:
        """log σ² and unnormalised log μ. A drift is integrated between `edges`."""
        log_sigma2 = jnp.log(_call(self.sigma2, x))
        if self.drift is None:
            return log_sigma2, _call(self.log_density, x)
        cuts = graded_edges(self.domain, _CELLS) if edges is None else edges

        def slope(points: Any) -> Array:
            return 2 * _call(self.drift, points) / _call(self.sigma2, points)

        table = _sum_outwards(_integral(slope, cuts[:-1], cuts[1:]), len(cuts) // 2)
        return log_sigma2, _antiderivative(slope, cuts, table, x) - log_sigma2

    def log_sigma2_at(self, x: np.ndarray) -> np.ndarray:
        self._log_mass  # noqa: B018  checks the functions
        with np.errstate(divide="ignore"):
            return np.log(_values(self.sigma2, x))

    def log_density_at(self, x: np.ndarray) -> np.ndarray:
        """Normalised."""
        log_mass = self._log_mass
        return self._log_mu(x) - log_mass

    def drift_at(self, x: np.ndarray) -> np.ndarray:
        self._log_mass  # noqa: B018  checks the functions

        def from_density(points: Array) -> Array:
            slopes = jax.jvp(self.traced, (points,), (jnp.ones_like(points),))[1]
            return _call(self.sigma2, points) * (slopes[0] + slopes[1]) / 2

        if self.drift is None:
            return _values(from_density, np.clip(x, *self._edges[[0, -1]]))
        return _values(self.drift, x)

    @cached_property
    def _edges(self) -> np.ndarray:
        return graded_edges(self.domain, _CELLS)

    def _log_mu(self, x: np.ndarray) -> np.ndarray:
        if self.drift is None:
            return _values(self.log_density, x)
        x = np.clip(x, *self._edges[[0, -1]])
        return _antiderivative(self._slope, *self._slope_table, x) - np.log(self._positive(x))

    def _positive(self, x: np.ndarray) -> np.ndarray:
        sigma2 = _values(self.sigma2, x)
        _require((sigma2 > 0) & (sigma2 < np.inf), x, "sigma2 is not positive and finite")
        return sigma2

    def _slope(self, x: np.ndarray) -> np.ndarray:
        """That of log σ²μ."""
        slope = 2 * _values(self.drift, x) / self._positive(x)
        _require(np.isfinite(slope), x, "The drift is not finite")
        return slope

    @cached_property
    def _slope_table(self) -> tuple[np.ndarray, np.ndarray]:
        edges = _subdivide(self._edges, self._slope, relative=False)
        pieces = _integral(self._slope, edges[:-1], edges[1:])
        return edges, _sum_outwards(pieces, int(np.cumsum(pieces).argmax()))

    @cached_property
    def _log_mass(self) -> float:
        def log_mu(x: np.ndarray) -> np.ndarray:
            values = self._log_mu(x)
            _require(np.isfinite(values), x, "The log density is not finite")
            return values

        def scaled(x: np.ndarray) -> np.ndarray:
            values = log_mu(x)
            return np.exp(values - values.max())

        self._positive(gauss_points(self._edges)[0])
        ends, (low, high) = self._edges[[0, -1]], self.domain
        if self.periodic:
            require_closed(seam_is_closed(np.array([np.log(self._positive(ends)), log_mu(ends)])))
        walls = Walls(lambda t: log_mu(low + (high - low) * t))
        if (endless := walls.powers < -0.99).any():
            raise InputError(
                f"The density has no finite mass at the wall x = {self.domain[endless.argmax()]:g}"
                ": a path would be absorbed there. Move the wall a little inwards."
            )
        x, weights = gauss_points(_subdivide(self._edges, scaled, relative=True))
        values, weights = log_mu(np.r_[x, ends]), np.r_[weights, (high - low) * walls.slivers]
        return float(values.max() + np.log(np.exp(values - values.max()) @ weights))


def graded_edges(domain: tuple[float, float], cells: int) -> np.ndarray:
    """Cells that shrink towards the walls, where the curves may be singular, and stop short."""
    u = np.arange(3, cells - 2) / cells
    t = u**3 / (u**3 + (1 - u) ** 3)
    near = np.geomspace(INSIDE, t[0], int(2 * np.log(t[0] / INSIDE)) + 2)[:-1]
    return np.unique(domain[0] + (domain[1] - domain[0]) * np.r_[near, t, 1 - near])


def seam_is_closed(ends: Any) -> Any:
    """Whether the two curves, as (curves, ends), join round a circle."""
    return abs(ends[:, 1] - ends[:, 0]).max() <= 1e-4


def require_closed(closed: bool) -> None:
    if not closed:
        raise InputError(
            "σ² or the density differs between the two ends of the circle. Both must be "
            "periodic, and the drift may drive no net flux: ∫ b/σ² dx must be 0."
        )


def _require(good: np.ndarray, x: np.ndarray, fault: str) -> None:
    if not good.all():
        bad = x[~good]
        raise InputError(
            f"{fault} at x = {bad[len(bad) // 2]:g}. Correct the function, or narrow the domain."
        )


def _call(function: Any, x: Any) -> Array:
    """The function is given a 1-D array, and may return a constant."""
    flat = jnp.ravel(x)
    try:
        values = jnp.broadcast_to(jnp.asarray(function(flat), dtype=flat.dtype), flat.shape)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            "sigma2, drift and log_density must each map a JAX array to one value for each "
            "element. Use jax.numpy, and jnp.where in place of `if`. "
            f"One raised {type(error).__name__}: {str(error).partition(chr(10))[0]}"
        ) from error
    return values.reshape(jnp.shape(x))


def _values(function: Any, x: np.ndarray) -> np.ndarray:
    size = _SMALL if x.size <= 4 * _SMALL else _LARGE
    padded = np.resize(x, (-(-x.size // size), size))
    with numerics():
        parts = [_call(function, part) for part in padded]
    if any(isinstance(part, jax.core.Tracer) for part in parts):
        raise InputError(
            "A diffusion gives no NumPy results while JAX is tracing. Inside a model use "
            "diffusion.traced(x), and afterwards diffbayes.numpyro.diffusions."
        )
    return np.ravel(parts)[: x.size].reshape(x.shape)


def _integral(function: Function, low: Any, high: Any) -> Any:
    width = high - low
    return width * (function(low[..., None] + width[..., None] * _GAUSS[0]) @ _GAUSS[1])


def _antiderivative(function: Function, edges: Any, table: Any, x: Any) -> Any:
    xp = jnp if isinstance(x, jax.Array) else np
    anchor = xp.minimum(xp.searchsorted(edges, x), len(edges) - 1)
    return table[anchor] + _integral(function, xp.asarray(edges)[anchor], x)


def _sum_outwards(pieces: Any, center: int) -> Any:
    """Cumulative sums that are 0 at edge `center`, so that far and huge terms spoil nothing."""
    xp = pieces.__array_namespace__()
    left = -xp.cumsum(pieces[:center][::-1])[::-1]
    return xp.concatenate([left, xp.zeros(1), xp.cumsum(pieces[center:])])


def _subdivide(edges: np.ndarray, function: Function, relative: bool) -> np.ndarray:
    """Halve cells until Gauss's rule agrees with one that also sees their ends."""
    points = np.r_[_GAUSS[0], (1 - np.cos(np.linspace(0, np.pi, 9))) / 2]
    check = np.linalg.solve(np.vander(points[-9:], increasing=True).T, 1 / np.arange(1, 10))
    least = max(INSIDE * (edges[-1] - edges[0]), 1e-14 * np.abs(edges).max())
    while len(edges) < _MOST_CELLS:
        widths = np.diff(edges)
        values = function(edges[:-1, None] + widths[:, None] * points) * widths[:, None]
        pieces = values[:, :-9] @ _GAUSS[1]
        allowed = _TOLERANCE * (pieces.sum() if relative else np.maximum(np.abs(pieces), 1))
        rough = (np.abs(pieces - values[:, -9:] @ check) > allowed) & (widths > least)
        if not rough.any():
            break
        edges = np.sort(np.r_[edges, (edges[:-1] + widths / 2)[rough]])
    return edges
