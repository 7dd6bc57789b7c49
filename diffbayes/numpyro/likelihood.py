"""The likelihood of one observed path, as a function of any diffusion on its domain."""

from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.api.intake import observe
from diffbayes.api.options import Options
from diffbayes.bases.warp import Warp, choose_warp
from diffbayes.curves.diffusion import Diffusion
from diffbayes.curves.functions import graded_edges
from diffbayes.curves.walls import INSIDE
from diffbayes.data.frame import Frame
from diffbayes.data.profile import step_profile
from diffbayes.data.transitions import Transitions
from diffbayes.likelihood.assembly import Discretisation, Experiment, Window
from diffbayes.likelihood.layout import Resolution, Scale
from diffbayes.likelihood.terms import Sites, Terms, log_likelihood
from diffbayes.numpyro.guard import Guard, build_guard

# The floor under the density, which keeps the logarithm clear of the mesh's error.
UNEXPLAINED = 1e-9
# The curves are taken to be simple on this many cells across the data.
_CELLS = 24
_CELLS_PER_FOLD = 6
_MOST_CACHED = 128
# At this penalty for each transition, the mesh no longer counts.
_FADED = 10.0


class PathLikelihood(NamedTuple):
    """The arrays of one path. The features of their sites are indices into `points`."""

    frame: Frame
    points: np.ndarray
    terms: Terms
    guard: Guard
    transitions: int

    def __call__(self, diffusion: Diffusion) -> Array:
        """In the user's units. Curves that are not finite give -inf."""
        edges = np.union1d(self.points[::4], graded_edges(diffusion.domain, 64))
        log_sigma2, log_mu = diffusion.traced(self.points, edges)
        table = log_sigma2 - self.frame.log_sigma2_unit, log_mu
        values = self.transitions + (self.terms.starts is not None)
        total = _evaluate(self.terms, self.guard, table, self.transitions)
        return total - values * np.log(self.frame.width)


_cache: dict[tuple[Any, ...], PathLikelihood] = {}


def path_likelihood(values: np.ndarray, options: Options, fineness: float) -> PathLikelihood:
    """NumPyro runs a model many times, so the pass over the data is kept, by their content."""
    values = np.ascontiguousarray(values, dtype=np.float64)
    key = blake2b(values.data).digest(), options, fineness
    if key not in _cache:
        if len(_cache) >= _MOST_CACHED:
            del _cache[next(iter(_cache))]
        _cache[key] = _prepare(values, options, fineness)
    return _cache[key]


def _prepare(values: np.ndarray, options: Options, fineness: float) -> PathLikelihood:
    observations = observe(values, None, None, options)
    (data,) = observations.windows
    warp = Warp() if options.periodic else choose_warp(data.sample.start, data.sample.end)
    step = _step(data, warp)
    # Where steps vary tenfold, the smallest are poorly known.
    varied = np.ptp(np.log(step(np.linspace(*data.span, 33)))) > np.log(10)
    resolution = Resolution(fineness * (4 / 3 if varied else 1))

    def discretise(least_layer: float) -> Discretisation:
        experiment = Experiment(
            [Window(data, step)],
            lambda t: np.clip(t, INSIDE, 1 - INSIDE)[:, None],
            _detail(data, warp, step, least_layer),
            observations.stationary,
        )
        return Discretisation(experiment, resolution)

    # Far smaller elements would cost the slow modes their accuracy. The short-time expansion
    # differentiates the curves four times, so it takes nothing finer than a step.
    discretisation = discretise(1e-3)
    if discretisation.has_short_steps:
        discretisation = discretise(10.0)
    arrays = discretisation.terms(), build_guard(discretisation.parts[0])
    # The user's functions are called once, and all that follows is compiled once for each size.
    leaves, structure = jax.tree.flatten(arrays, lambda node: isinstance(node, Sites))
    t = np.unique(np.concatenate([s.features.ravel() for s in leaves if isinstance(s, Sites)]))
    indexed = [
        s._replace(features=np.searchsorted(t, s.features[..., 0])) if isinstance(s, Sites) else s
        for s in leaves
    ]
    terms, guard = jax.tree.unflatten(structure, indexed)
    return PathLikelihood(data.frame, data.frame.from_unit(t), terms, guard, data.count)


def _step(data: Transitions, warp: Warp) -> Scale:
    """The local step, smoothed where steps are most alike, so that the smallest are not lost."""
    if warp.is_identity:
        return step_profile(data)
    runs = tuple(replace(run, values=warp(data.frame.to_unit(run.values))) for run in data.runs)
    profile = step_profile(Transitions(replace(data.frame, low=0.0, high=1.0), runs))
    return lambda t: profile(warp(t)) / warp.slope(t)


def _detail(data: Transitions, warp: Warp, step: Scale, least_layer: float) -> Scale:
    """The length on which unknown curves may vary, going by where the data lie.

    Towards a wall it shrinks, as far as the nearest value or `least_layer` steps.
    """
    low, high = data.span
    if data.frame.periodic:
        middle = (low + high) / 2
        return lambda t: np.hypot(high - low, np.sin(np.pi * (t - middle)) / np.pi) / _CELLS
    ends = warp(np.array([low, high]))
    both = np.r_[data.sample.start, data.sample.end]
    least = least_layer * step(np.array([0.0, 1.0]))
    layers = _wall_layer(both, least[0]), _wall_layer(1 - both, least[1])

    def detail(t: np.ndarray) -> np.ndarray:
        smooth = np.hypot(np.ptp(ends), warp(t) - ends.mean()) / (_CELLS * warp.slope(t))
        # Curves are often powers of the distance to a wall, which is simple on a share of it.
        near_wall = np.abs((t + layers[0]) * (1 - t + layers[1])) / _CELLS_PER_FOLD
        return 1 / np.hypot(1 / smooth, 1 / near_wall)

    return detail


def _wall_layer(distances: np.ndarray, least: float) -> float:
    nearest, nearer, near = np.quantile(distances[distances > 0], [0, 0.01, 0.1])
    # Values that crowd a wall show that σ vanishes there, and the steps with it.
    return max(nearest, least * min(20 * nearer / near, 1) ** 3, 1e-6)


@jax.jit
def _evaluate(terms: Terms, guard: Guard, table: tuple[Array, Array], transitions: int) -> Array:
    def curves(index: np.ndarray) -> tuple[Array, Array]:
        return table[0][index], table[1][index]

    penalty = guard.penalty(curves)
    # Under a heavy penalty the mesh gives noise, whose gradient would stall a sampler. So its
    # value fades to the floor, and it is then given harmless curves.
    fade = jnp.minimum(penalty / _FADED, 1)
    fade = fade**2 * (3 - 2 * fade)

    def harmless(index: np.ndarray) -> tuple[Array, Array]:
        log_sigma2, log_mu = jnp.where(fade < 1, jnp.stack(curves(index)), 0)
        return log_sigma2, log_mu

    share, noise = jnp.asarray(UNEXPLAINED), jnp.zeros(())
    moves = log_likelihood(terms._replace(starts=None), harmless, share, noise)
    start = log_likelihood(Terms(terms.weight, starts=terms.starts), curves, share, noise)
    total = start + (1 - fade) * moves + transitions * (fade * jnp.log(share) - penalty)
    return jnp.where(jnp.isfinite(total), total, -jnp.inf)
