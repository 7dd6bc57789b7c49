"""A double well at x = ±1, with a barrier of 2 kT and a diffusion that is slowest on the left."""

import jax.numpy as jnp

import diffbayes as db

model = db.Diffusion(
    sigma2=lambda x: 1 + 0.4 * jnp.tanh(x),
    log_density=lambda x: -2 * (x**2 - 1) ** 2,
    domain=(-2.5, 2.5),
)
