"""What a model must give the bridge: float64, and data that are not being traced."""

from typing import Any

import jax
import numpy as np

from diffbayes.errors import InputError


def require_float64() -> None:
    if jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
        raise InputError(
            "The exact likelihood needs float64. Call numpyro.enable_x64() at the start of the "
            "program, before any array is made."
        )


def concrete(value: Any, name: str) -> Any:
    """`value`, with a JAX array turned into a NumPy one."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        raise InputError(
            f"JAX is tracing {name}, but the mesh is built from its values. Give the model NumPy "
            "arrays, and index or transform them with NumPy only. Leave jit_model_args off, and "
            "close over the data instead of passing them through jax.jit. A path cannot be latent."
        )
    return np.asarray(value) if isinstance(value, jax.Array) else value
