"""A sampled path of a diffusion, as a NumPyro distribution."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints

from diffbayes.api.options import Options
from diffbayes.curves.diffusion import MOST_STEPS, Diffusion
from diffbayes.curves.functions import graded_edges, require_closed, seam_is_closed
from diffbayes.data.timing import checked_step, checked_values
from diffbayes.errors import InputError
from diffbayes.numpyro.likelihood import path_likelihood
from diffbayes.numpyro.predictive import draw_paths
from diffbayes.numpyro.requirements import concrete, require_float64
from diffbayes.validation import one_of, positive_number, whole_number

_FINENESS = 1.0, 8.0


class Path(Distribution):
    """Values of `diffusion`, `dt` apart. NaN marks a missing one.

    `log_prob` is `Diffusion.log_likelihood`, differentiable in whatever the diffusion's functions
    close over. Its cost does not grow with the number of values.

    Args:
        start: "stationary" counts μ(X₀). "conditional" takes the first value as given.
        n: The number of steps to draw, where the path is not observed.
        x0: The first value of a drawn path. By default it is drawn from μ.
        fineness: A factor on the number of finite elements. See `likelihood_error`.
    """

    support = constraints.real_vector
    pytree_aux_fields = ("diffusion", "dt", "start", "n", "fineness")
    pytree_data_fields = ("x0",)

    def __init__(
        self,
        diffusion: Diffusion,
        dt: float,
        *,
        start: str = "stationary",
        n: int | None = None,
        x0: Any = None,
        fineness: float = 1.8,
    ):
        require_float64()
        if not isinstance(diffusion, Diffusion):
            raise InputError(f"diffusion is {diffusion!r}; give a diffbayes.Diffusion.")
        self.diffusion, self.dt, self.x0 = diffusion, checked_step(concrete(dt, "dt")), x0
        self.start = one_of(start, "start", ("stationary", "conditional"))
        self.n = None if n is None else whole_number(n, "n", 0, MOST_STEPS)
        self.fineness = positive_number(fineness, "fineness")
        if not _FINENESS[0] <= self.fineness <= _FINENESS[1]:
            raise InputError("fineness is {:g}; give {:g} to {:g}.".format(fineness, *_FINENESS))
        # NumPyro first runs a model untraced, which is the one chance to say what is wrong.
        if not isinstance(closed := self._is_closed(), jax.core.Tracer):
            require_closed(bool(closed))
        # A length of 1 broadcasts against any observed path.
        super().__init__((), (1 if self.n is None else self.n + 1,))

    @property
    def options(self) -> Options:
        """How an observed path is read."""
        domain, periodic = self.diffusion.domain, self.diffusion.periodic
        return Options(dt=self.dt, domain=domain, periodic=periodic, start=self.start)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        """Leading axes of `value` are independent paths."""
        require_float64()
        values = concrete(value, "the path")
        if np.ndim(values) > 1:
            return jnp.stack([self.log_prob(row) for row in np.asanyarray(values)])
        likelihood = path_likelihood(checked_values(values), self.options, self.fineness)
        return jnp.where(self._is_closed(), likelihood(self.diffusion), -jnp.inf)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        require_float64()
        if self.n is None:
            raise InputError("A path that is not observed needs a length: Path(diffusion, dt, n=).")
        if self.start == "conditional" and self.x0 is None:
            raise InputError('To draw a path with start="conditional", give its first value as x0.')
        return draw_paths(self.diffusion, self.dt, self.n, self.x0, key, sample_shape)

    def _is_closed(self) -> Any:
        if not self.diffusion.periodic:
            return True
        return seam_is_closed(
            jnp.stack(self.diffusion.traced(graded_edges(self.diffusion.domain, 64)[[0, -1]]))
        )
