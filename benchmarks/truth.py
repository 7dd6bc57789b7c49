"""A known diffusion, and a simulator that shares no code or method with the product.

It takes many small Heun steps in Y = ∫ dx/σ, where the noise is additive, and folds at the walls.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import cumulative_trapezoid

Curve = Callable[[np.ndarray], np.ndarray]

_TABLE = 4096
_CHUNK = 1 << 17
# A small step has an sd of at most this share of the domain, in Y.
_SMALL_STEP = 1 / 250


@dataclass(frozen=True)
class Truth:
    """`walls` says whether a user would know the domain."""

    log_mu: Curve
    sigma2: Curve
    domain: tuple[float, float]
    dt: float
    walls: bool = False
    periodic: bool = False

    def drift(self, x: np.ndarray) -> np.ndarray:
        e = 1e-7 * (self.domain[1] - self.domain[0])
        slope, log_slope = ((f(x + e) - f(x - e)) / (2 * e) for f in (self.sigma2, self.log_mu))
        return (slope + self.sigma2(x) * log_slope) / 2

    def biased(self, potential: Curve) -> "Truth":
        return replace(self, log_mu=lambda x: self.log_mu(x) - potential(x))

    def simulate(self, n: int, seed: int, start: float | None = None) -> np.ndarray:
        return self.runs(np.full((1, n), self.dt), seed, start)[0]

    def runs(self, steps: np.ndarray, seed: int, start: float | None = None) -> np.ndarray:
        """One run for each row of `steps`. They start in μ, or at `start`."""
        x, length, drift = self._tables
        rng, y = np.random.default_rng(seed), np.linspace(0, 1, len(x))
        if start is None:
            middles = (x[1:] + x[:-1]) / 2
            log_mu = self.log_mu(middles)
            mass = np.r_[0, np.cumsum(np.exp(log_mu - log_mu.max()) * np.diff(x))]
            starts = np.interp(rng.random(len(steps)) * mass[-1], mass, y)
        else:
            starts = np.full(len(steps), np.interp(start, x, y))
        # Each run opens with a step of no length, which moves the state to its start.
        durations = np.pad(steps / length**2, [(0, 0), (1, 0)]).ravel()
        resets = np.pad(starts[:, None], [(0, 0), (0, steps.shape[1])], constant_values=-1).ravel()
        pieces = np.maximum(np.ceil(durations / _SMALL_STEP**2), 2).astype(int)
        ends, values, state = np.cumsum(pieces), np.empty(len(pieces)), 0.5
        with jax.enable_x64(True):
            for first in range(0, ends[-1], _CHUNK):
                owner = np.searchsorted(ends, first + np.arange(_CHUNK), "right")
                owner = np.minimum(owner, len(ends) - 1)
                small = durations[owner] / pieces[owner]
                kicks = np.sqrt(small) * rng.standard_normal(_CHUNK)
                path = np.asarray(_heun(state, drift, small, kicks, resets[owner], self.periodic))
                done = slice(*np.searchsorted(ends, [first, first + _CHUNK], "right"))
                values[done], state = path[ends[done] - 1 - first], float(path[-1])
        return np.interp(values, y, x).reshape(len(steps), -1)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, float, np.ndarray]:
        """x at even Y, the domain's length in Y, and the drift of Y / length in each cell."""
        fine = np.linspace(*self.domain, 400_001)
        y = cumulative_trapezoid(self.sigma2(fine) ** -0.5, fine, initial=0)
        x = np.interp(np.linspace(0, y[-1], _TABLE + 1), y, fine)
        drift = np.diff(self.log_mu(x) + np.log(self.sigma2(x)) / 2) * _TABLE / 2
        return x, y[-1], np.clip(drift, -1 / _SMALL_STEP, 1 / _SMALL_STEP)


@jax.jit(static_argnums=5)
def _heun(state, drift, small, kicks, resets, periodic):
    def confine(y):
        return y - jnp.floor(y) if periodic else 1 - jnp.abs(1 - jnp.abs(y))

    def pull(y):
        return drift[jnp.minimum((y * _TABLE).astype(int), _TABLE - 1)]

    def step(y, row):
        duration, kick, reset = row
        first = pull(y)
        second = pull(confine(y + first * duration + kick))
        y = jnp.where(reset < 0, confine(y + (first + second) / 2 * duration + kick), reset)
        return y, y

    return jax.lax.scan(step, state, (small, kicks, resets))[1]
