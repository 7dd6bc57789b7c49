"""The log-likelihood, as a pure function of two curves and of arrays prepared once.

Gaps, circles, biases, rounding and noise change those arrays, and nothing else.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.generator import spectral
from diffbayes.generator.filtering import Segments, States, forward_filter
from diffbayes.generator.short_time import ShortSteps, short_density
from diffbayes.likelihood.summation import sum_over_groups
from diffbayes.runtime import on_accelerator

# From the features of some points to log σ² and unnormalised log μ there, in internal units.
CurveFunction = Callable[[np.ndarray], tuple[Array, Array]]
# At this log σ², a step spans a thousand domains. Any faster, and rounding swamps the slow rates.
_FASTEST = 14.0


class Sites(NamedTuple):
    """Points at which the curves are needed.

    Attributes:
        features: Shape (points, features). With rounding, a first axis holds the features one
            rounding sd to the left, at the point, and one to the right.
        bias: The potential in kT, shaped like `features` without its last axis.
        rounding: The variance of the rounding error at each point, per unit of time, or None.
    """

    features: np.ndarray
    bias: np.ndarray
    rounding: np.ndarray | None

    def evaluate(self, curves: CurveFunction) -> tuple[Array, Array]:
        """log σ² and log μ of the process as it is observed."""
        log_sigma2, log_mu = curves(self.features)
        log_mu -= self.bias
        if self.rounding is None:
            return log_sigma2, log_mu
        # To first order in its variance, rounding blurs μ, stretches x, and adds to every
        # squared increment (Sheppard's correction). So ties cannot drive σ² to zero.
        left, middle, right = log_mu
        stretch = jnp.tanh(2 * middle - left - right)
        observed = jnp.logaddexp(log_sigma2[1] + stretch, jnp.log(2 * self.rounding))
        return observed, jnp.logaddexp(left, right)


class Mesh(NamedTuple):
    sites: Sites
    elements: spectral.Elements
    longest_step: np.ndarray

    def modes(self, curves: CurveFunction) -> spectral.Modes:
        log_sigma2, log_mu = self.sites.evaluate(curves)
        log_sigma2 = jnp.minimum(log_sigma2, _FASTEST)
        return spectral.generator_modes(self.elements, log_sigma2, log_mu, self.longest_step)


class Tally(NamedTuple):
    """How often each density counts, and the density of an unexplained move there."""

    weights: np.ndarray
    floor: np.ndarray

    def total(self, density: Array, share: Array) -> Array:
        return (self.weights * self.logs(density, share)).sum()

    def logs(self, density: Array, share: Array) -> Array:
        """log(density + share × floor)."""
        floor = share * self.floor
        # A mesh can give a slightly negative density. That part is bounded, smoothly.
        negative = jnp.minimum(density, 0)
        return jnp.log(floor + density * floor / (floor - 2 * negative))


class GridTerm(NamedTuple):
    """Transitions of a few common steps, as weights (steps, nodes, nodes) on a grid."""

    sites: Sites
    elements: np.ndarray
    steps: np.ndarray
    tally: Tally


class PairTerm(NamedTuple):
    """Transitions taken one by one on the mesh. `sites` are their ends."""

    sites: Sites
    start: np.ndarray
    end: np.ndarray
    steps: np.ndarray
    tally: Tally


class ChainTerm(NamedTuple):
    """Transitions that each begin where the last one ended, with steps (groups, links).

    Attributes:
        points: The elements at each group's points, shaped (groups, links + 1, elements).
    """

    sites: Sites
    points: np.ndarray
    steps: np.ndarray
    tally: Tally


class ShortTerm(NamedTuple):
    """Transitions too short for the mesh."""

    sites: Sites
    pairs: ShortSteps
    tally: Tally


class FilterTerm(NamedTuple):
    """Noisy observations. `segments` has a first axis of groups, to bound the memory."""

    sites: Sites
    states: States
    segments: Segments


class StartTerm(NamedTuple):
    """Runs that start in μ: `sites` hold the starts, then a quadrature of the whole domain."""

    sites: Sites
    weights: np.ndarray
    quadrature: np.ndarray


class Terms(NamedTuple):
    """Everything about the data. With several biases, every array has a first axis for them."""

    weight: np.ndarray
    mesh: Mesh | None = None
    grid: GridTerm | None = None
    pairs: PairTerm | None = None
    chain: ChainTerm | None = None
    short: ShortTerm | None = None
    filtered: FilterTerm | None = None
    starts: StartTerm | None = None


def log_likelihood(terms: Terms, curves: CurveFunction, share: Array, variance: Array) -> Array:
    """The log-likelihood in internal units.

    Args:
        share: The probability of a move that the diffusion does not explain.
        variance: That of the measurement error.
    """
    if terms.weight.ndim:

        def window(one: Terms) -> Array:
            return log_likelihood(one, curves, share, variance)

        # Batched LAPACK calls wait on JAX's thread pool, which deadlocks when chains fill it.
        return (jax.vmap(window)(terms) if on_accelerator() else jax.lax.map(window, terms)).sum()
    total = jnp.zeros(())
    if terms.mesh is not None:
        modes = terms.mesh.modes(curves)
    if (grid := terms.grid) is not None:
        log_mu = grid.sites.evaluate(curves)[1]
        density = spectral.matrix_density(modes, grid.elements, grid.elements, log_mu, grid.steps)
        total += grid.tally.total(density, share)
    if terms.pairs is not None:
        total += terms.pairs.tally.total(mesh_density(terms.pairs, modes, curves), share)
    if terms.chain is not None:
        total += _chained(terms.chain, modes, curves, share)
    if (short := terms.short) is not None:
        total += short.tally.total(short_density(short.pairs, *short.sites.evaluate(curves)), share)
    if terms.filtered is not None:
        total += _filtered(terms.filtered, modes, curves, share, variance)
    if (starts := terms.starts) is not None:
        at_starts, everywhere = jnp.split(starts.sites.evaluate(curves)[1], [len(starts.weights)])
        total += starts.weights @ (at_starts - jax.nn.logsumexp(everywhere, b=starts.quadrature))
    return terms.weight * total


def mesh_density(term: PairTerm, modes: spectral.Modes, curves: CurveFunction) -> Array:
    log_mu = term.sites.evaluate(curves)[1]
    return spectral.pair_density(modes, term.start, term.end, log_mu, term.steps)


def _chained(term: ChainTerm, modes: spectral.Modes, curves: CurveFunction, share: Array) -> Array:
    def group(shared: Any, log_mu: Array, data: Any) -> Array:
        (modes, share), (points, steps, tally) = shared, data
        return tally.total(spectral.chain_density(modes, points, log_mu, steps), share)

    log_mu = term.sites.evaluate(curves)[1].reshape(term.steps.shape)
    return sum_over_groups(group, (modes, share), log_mu, term[1:])


def _filtered(
    term: FilterTerm, modes: spectral.Modes, curves: CurveFunction, share: Array, variance: Array
) -> Array:
    def group(shared: Any, _: None, segments: Segments) -> Array:
        modes, states, log_mu, variance = shared
        density = forward_filter(modes, states, log_mu, variance, segments)[0]
        return (segments.counted * jnp.log(density)).sum()

    states = term.states._replace(floor=share * term.states.floor)
    shared = modes, states, term.sites.evaluate(curves)[1], variance
    return sum_over_groups(group, shared, None, term.segments)
