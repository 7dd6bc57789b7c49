"""The wavelet prior as sample sites."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from diffbayes.api.intake import observe
from diffbayes.api.options import Options
from diffbayes.bases.splines import DEGREE
from diffbayes.bases.warp import Warp
from diffbayes.curves.diffusion import Diffusion
from diffbayes.data.frame import Frame
from diffbayes.errors import InputError
from diffbayes.numpyro.requirements import concrete, require_float64
from diffbayes.priors.coefficients import (
    HYPERPARAMETERS,
    SHOULDER,
    CoefficientPrior,
    shouldered_log_density,
)
from diffbayes.priors.expansion import Expansion, multipliers
from diffbayes.priors.wavelet import DEFAULT_LEVELS, PaperPrior, WaveletPrior
from diffbayes.sampling.problem import Problem
from diffbayes.validation import interval

# Without data: the paper's levels are those for this many transitions, and the default prior is
# centred on a σ that covers this share of the domain in one unit of time.
_TRANSITIONS = 1000
_UNIT_STEP = 0.1


class Shouldered(dist.Distribution):
    """The law of a coefficient under a local bound: a uniform plus a logistic variable."""

    support = dist.constraints.real

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return shouldered_log_density(jnp.asarray(value))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        (first, second), shape = jax.random.split(key), self.shape(sample_shape)
        flat = jax.random.uniform(first, shape, minval=-1, maxval=1)
        return flat + jax.random.logistic(second, shape) / SHOULDER


def sample_prior(
    prior: WaveletPrior | PaperPrior | None,
    domain: tuple[float, float],
    *,
    periodic: bool = False,
    data: Any = None,
    dt: float | None = None,
    name: str = "wavelet",
) -> Diffusion:
    """A diffusion drawn from `prior`, through sample sites whose names begin with `name`.

    Args:
        data, dt: As in `fit`. They settle what the prior leaves to the data: the σ² that it is
            centred on, the warp, and the paper's levels.
    """
    require_float64()
    ends = interval(domain, "domain")
    options = Options(dt=concrete(dt, "dt"), domain=ends, periodic=periodic, prior=prior)
    if data is not None:
        observations = observe(concrete(data, "the data"), None, None, options)
        frame = observations.frame
        expansion, law = Problem(observations, None, options.prior).model(DEFAULT_LEVELS)
    elif dt is not None:
        raise InputError("dt is given without data. Give both, or set the prior's scale.")
    else:
        frame = Frame(*ends, options.periodic, 1.0)
        if isinstance(options.prior, PaperPrior):
            expansion, law = options.prior.arrays(frame, _TRANSITIONS)
        else:
            log_scale = 2 * np.log(_UNIT_STEP)
            expansion, law = options.prior.arrays(
                frame, Warp(), log_scale, DEFAULT_LEVELS, _TRANSITIONS
            )
    coefficients = numpyro.deterministic(f"{name}_coefficients", _sample_coefficients(law, name))
    log_sigma2, log_mu = _curves(expansion, frame, coefficients)
    diffusion = Diffusion(
        lambda x: jnp.exp(log_sigma2(x) + frame.log_sigma2_unit),
        log_density=log_mu,
        domain=ends,
        periodic=frame.periodic,
    )
    diffusion.resolution = max(diffusion.resolution, 2 * expansion.cells)
    return diffusion


def _sample_coefficients(law: CoefficientPrior, name: str) -> Array:
    hyper = jnp.zeros(HYPERPARAMETERS)
    if law.log_bound_sd.any() or (law.smoothness_high > law.smoothness_low).any():
        hyper = jnp.asarray(numpyro.sample(f"{name}_hyper", dist.Normal(hyper).to_event(1)))
    flat, bell = (
        law.local + np.flatnonzero(which) for which in (law.sharpness == 0, law.sharpness)
    )
    sd = 1 / law.sharpness[bell - law.local]
    # Where its bound is wide, a site holds the coefficient itself. So random initial values give
    # tame curves, and the coefficients that data inform make no funnel with their bound.
    bounds = law.bounds(hyper)
    size = jnp.hypot(1, bounds).at[law.local :].set(1)
    widen = dist.transforms.AffineTransform(0.0, size[: law.local])
    groups: dict[str, tuple[np.ndarray, Callable[[], dist.Distribution]]] = {
        "local": (
            np.arange(law.local),
            lambda: dist.TransformedDistribution(Shouldered((law.local,)), widen),
        ),
        "uniform": (flat, lambda: dist.Uniform(-1.0, np.ones(len(flat)))),
        "normal": (bell, lambda: dist.TruncatedNormal(0.0, sd, low=-1.0, high=1.0)),
    }
    unit = jnp.zeros(len(law.wide))
    for group, (members, distribution) in groups.items():
        if len(members):
            site = numpyro.sample(f"{name}_{group}", distribution().to_event(1))
            unit = unit.at[members].set(site)
    return unit / size * bounds


def _curves(
    expansion: Expansion, frame: Frame, coefficients: Array
) -> list[Callable[[Array], Array]]:
    """log σ² and log μ as piecewise quintics, which JAX can trace. Splines come out exactly."""
    edges = expansion.warp.inverse(np.linspace(0, 1, 4 * expansion.cells + 1))
    widths, places = np.diff(edges), (1 - np.cos(np.linspace(0, np.pi, DEGREE + 1))) / 2
    features = expansion.features(
        np.clip(edges[:-1, None] + widths[:, None] * places, 0, 1).ravel()
    )
    values = (multipliers(coefficients, expansion.layout) @ features.T).reshape(2, len(widths), -1)

    def curve(powers: Array) -> Callable[[Array], Array]:
        def evaluate(x: Array) -> Array:
            t = (x - frame.low) / frame.width
            t = t % 1.0 if frame.periodic else t
            cell = jnp.searchsorted(edges[1:-1], t)
            place = (t - jnp.asarray(edges)[cell]) / jnp.asarray(widths)[cell]
            return jnp.polyval(jnp.moveaxis(powers[cell], -1, 0), place)

        return evaluate

    return [curve(powers) for powers in values @ np.linalg.inv(np.vander(places)).T]
