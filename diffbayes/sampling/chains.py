"""Markov chains, advanced a stretch at a time.

Each draw moves the hyperparameters by Metropolis, with the whitened coefficients held fixed, and
then moves those by blackjax's NUTS or HMC.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
from jax import Array

from diffbayes.priors.coefficients import HYPERPARAMETERS
from diffbayes.sampling.transport import Transport, Whitening

STRETCH = 25
_MOST_STEPS = 128


class State(NamedTuple):
    latent: Any
    position: Any
    step_size: Any


class Tuning(NamedTuple):
    """The step size moves by `rate` times its acceptance less `acceptance`, in log, each draw."""

    rate: float
    acceptance: float


class Trace(NamedTuple):
    """What chains visited. Leading axes are (chains, draws)."""

    hyper: Any
    coefficients: Any
    acceptance: Any
    divergent: Any
    gradients: Any


def advance(
    seeds: Array,
    state: State,
    tuning: Tuning,
    transport: Transport,
    likelihood: Callable[[Array], Any],
    doublings: int | None,
) -> tuple[State, Trace]:
    """`STRETCH` draws of one chain. They use NUTS with at most `doublings`, or HMC for None.

    HMC's trajectories have one length in time for all chains that share `seeds[0]`, so that they
    can run in lockstep.
    """
    unit_mass, whiten = jnp.ones(len(state.position)), jax.jit(transport.whitening)

    @jax.jit  # traced once, though it is used in three places
    def log_density(whitening: Whitening, position: Array) -> Array:
        coefficients, log_prior = whitening(position)
        value = log_prior + likelihood(coefficients)
        return jnp.where(jnp.isnan(value), -jnp.inf, value)

    def draw(carry: tuple[State, Whitening, Array], random: tuple[Array, ...]) -> tuple[Any, Trace]:
        (latent, position, step_size), whitening, current = carry
        key, length, fresh, memory, threshold = random

        # This proposal keeps a standard normal, which therefore divides the target.
        proposed = memory * latent + jnp.sqrt(1 - memory**2) * fresh
        other = whiten(proposed)
        ratio = log_density(other, position) - current + (proposed @ proposed - latent @ latent) / 2
        latent, whitening = jax.tree.map(
            lambda new, old: jnp.where(ratio > threshold, new, old),
            (proposed, other),
            (latent, whitening),
        )

        def target(position: Array) -> Array:
            return log_density(whitening, position)

        start = blackjax.hmc.init(position, target)
        extent: Any = doublings
        if doublings is not None:
            kernel = blackjax.nuts.build_kernel()
        else:
            kernel = blackjax.hmc.build_kernel()
            extent = jnp.clip(jnp.ceil(length / step_size), 1, _MOST_STEPS).astype(int)
        end, info = kernel(key, start, target, step_size, unit_mass, extent)
        step_size *= jnp.exp(tuning.rate * (info.acceptance_rate - tuning.acceptance))
        trace = Trace(
            whitening.hyper,
            whitening(end.position)[0],
            info.acceptance_rate,
            info.is_divergent,
            info.num_integration_steps,
        )
        return (State(latent, end.position, step_size), whitening, end.logdensity), trace

    keys = jax.random.split(jax.random.key(seeds[1]), STRETCH + 2)
    uniform = jax.random.uniform(keys[-1], (2, STRETCH))
    random = (
        keys[:STRETCH],
        jax.random.uniform(jax.random.key(seeds[0]), (STRETCH,), minval=1.0, maxval=3.0),
        jax.random.normal(keys[-2], (STRETCH, HYPERPARAMETERS)),
        jnp.maximum(1.6 * uniform[0] - 0.7, 0),
        jnp.log(uniform[1]),
    )
    whitening = whiten(state.latent)
    carry = state, whitening, log_density(whitening, state.position)
    carry, trace = jax.lax.scan(draw, carry, random)
    return carry[0], trace
