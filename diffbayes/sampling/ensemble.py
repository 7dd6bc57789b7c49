"""A set of chains: one thread each on a CPU, or hundreds in lockstep on an accelerator."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from diffbayes.priors.coefficients import HYPERPARAMETERS
from diffbayes.runtime import QUICK_COMPILER, parallel_map
from diffbayes.sampling.chains import STRETCH, State, Trace, Tuning, advance
from diffbayes.sampling.transport import Transport

# Three doublings of a step this long cross a standard normal; more would only turn back.
_LONG_STEP = 0.2
_one_lane = jax.jit(advance, static_argnames="doublings", compiler_options=QUICK_COMPILER)


class Ensemble(NamedTuple):
    """How chains are run.

    Attributes:
        lanes: Each chain is a row of this many short ones. Above 1 they run HMC in lockstep.
    """

    chains: int
    lanes: int
    sampler: str

    def start(self, size: int, rng: np.random.Generator) -> State:
        """States shaped (chains, lanes, ...). A chain's lanes set out from one point."""
        latent, position = (
            np.repeat(rng.standard_normal((self.chains, 1, length)), self.lanes, axis=1)
            for length in (HYPERPARAMETERS, size)
        )
        return State(latent, position, np.full((self.chains, self.lanes), 0.35))

    def run(
        self,
        state: State,
        draws: int,
        tuning: Tuning,
        transport: Transport,
        likelihood: Callable[[Array], Any],
        seed: np.ndarray,
    ) -> tuple[State, Trace]:
        """At least `draws` more from every lane. The trace is shaped (chains, lanes, draws)."""
        rng = np.random.default_rng(seed)
        seeds = rng.integers(2**62, size=(-(-draws // STRETCH), self.chains, self.lanes, 2))
        fixed = jax.device_put((Tuning(*np.array(tuning)), transport, likelihood))
        if self.lanes > 1:
            seeds[..., 0] = seeds[:, :1, :1, 0]
            return _joined(_lockstep, seeds, state, fixed, axis=2)
        doublings = None
        if self.sampler == "nuts":
            doublings = 3 if state.step_size.mean() > _LONG_STEP else 7

        def one_chain(chain: int) -> tuple[State, Trace]:
            own = State(*(np.asarray(field[chain, 0]) for field in state))
            return _joined(_one_lane, seeds[:, chain, 0], own, (*fixed, doublings), axis=0)

        chains = parallel_map(one_chain, range(self.chains))
        return jax.tree.map(lambda *same: np.stack(same)[:, None], *chains)


def _joined(
    stretch: Callable[..., tuple[State, Trace]],
    seeds: np.ndarray,
    state: State,
    fixed: tuple[Any, ...],
    axis: int,
) -> tuple[State, Trace]:
    traces = []
    for own in seeds:
        state, trace = stretch(own, state, *fixed)
        traces.append(trace)
    joined = (np.concatenate(same, axis) for same in zip(*traces, strict=True))
    return State(*map(np.asarray, state)), Trace(*joined)


@jax.jit
def _lockstep(
    seeds: Array, state: State, tuning: Tuning, transport: Transport, likelihood: Any
) -> tuple[State, Trace]:
    # With one step size, every lane's trajectory has the same number of steps.
    shared = jnp.full_like(state.step_size, jnp.exp(jnp.log(state.step_size).mean()))
    fixed = tuning, transport, likelihood
    lanes = jax.vmap(jax.vmap(lambda own, one: advance(own, one, *fixed, None)))
    return lanes(seeds, state._replace(step_size=shared))
