"""Markov chains from blackjax, advanced a compiled stretch at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.sampling.transport import Transport

STRETCH = 25
_TARGET_ACCEPTANCE = 0.8
_MOST_DOUBLINGS = 7


class Trace(NamedTuple):
    """What chains visited. Leading axes are (chains, draws)."""

    position: np.ndarray
    hyper: np.ndarray
    coefficients: np.ndarray
    acceptance: np.ndarray
    divergent: np.ndarray
    gradients: np.ndarray
    step_size: np.ndarray


@jax.jit(static_argnames="sampler")
def advance(
    seed: Array,
    position: Array,
    step_size: Array,
    adaptation: Array,
    transport: Transport,
    likelihood: Callable[[Array], Any],
    sampler: str,
) -> Trace:
    """`STRETCH` draws of one chain. With `adaptation` above 0, the step size is tuned on the way.

    HMC's trajectories have one length for all chains that share `seed[0]`, so that they can run
    in lockstep.
    """

    def log_density(position: Array) -> Array:
        value = transport.log_density(position, likelihood)
        return jnp.where(jnp.isnan(value), -jnp.inf, value)

    unit_mass = jnp.ones(len(position))

    def draw(carry: tuple[Any, Array], random: tuple[Array, Array]) -> tuple[Any, Any]:
        (state, step_size), (key, length) = carry, random
        if sampler == "nuts":
            kernel = blackjax.nuts.build_kernel()
            state, info = kernel(key, state, log_density, step_size, unit_mass, _MOST_DOUBLINGS)
        else:
            count = jnp.clip(jnp.ceil(length / step_size), 1, 2**_MOST_DOUBLINGS).astype(int)
            kernel = blackjax.hmc.build_kernel()
            state, info = kernel(key, state, log_density, step_size, unit_mass, count)
        record = info.acceptance_rate, info.is_divergent, info.num_integration_steps, step_size
        step_size *= jnp.exp(adaptation * (info.acceptance_rate - _TARGET_ACCEPTANCE))
        return (state, step_size), (state.position, *record)

    keys = jax.random.split(jax.random.key(seed[1]), STRETCH)
    lengths = jax.random.uniform(jax.random.key(seed[0]), (STRETCH,), minval=1.0, maxval=3.0)
    start = blackjax.hmc.init(position, log_density), step_size
    positions, *record = jax.lax.scan(draw, start, (keys, lengths))[1]
    hyper, coefficients, _ = jax.vmap(lambda position: transport(position))(positions)
    return Trace(positions, hyper, coefficients, *record)
