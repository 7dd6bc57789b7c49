"""A sum over many groups of data, whose gradient needs the memory of one group."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Summand = Callable[[Any, Any, Any], Array]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def sum_over_groups(summand: Summand, shared: Any, own: Any, data: Any) -> Array:
    """Σ summand(shared, own[k], data[k]). The data count as constants."""
    return jax.lax.map(lambda group: summand(shared, *group), (own, data)).sum()


@sum_over_groups.defjvp
def _with_tangent(summand: Summand, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Each group is differentiated while it is in the cache, so nothing is stored or redone."""
    shared, own, data = primals

    def add(total: Any, group: Any) -> tuple[Any, Any]:
        value, (by_shared, by_own) = jax.value_and_grad(summand, (0, 1))(shared, *group)
        return jax.tree.map(jnp.add, total, by_shared), (value, by_own)

    by_shared, (values, by_own) = jax.lax.scan(
        add, jax.tree.map(jnp.zeros_like, shared), (own, data)
    )
    changes = jax.tree.map(jnp.vdot, (by_shared, by_own), tangents[:2])
    return values.sum(), jax.tree.reduce(jnp.add, changes)
