"""The likelihood one transition at a time, for scores and residuals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from diffbayes.generator.filtering import Segments, forward_filter
from diffbayes.generator.short_time import short_density
from diffbayes.likelihood.assembly import Discretisation, Experiment
from diffbayes.likelihood.layout import Resolution, round_size
from diffbayes.likelihood.terms import CurveFunction, Terms, mesh_density


class Batch(NamedTuple):
    """Terms for some transitions. `order` picks those, in order, from the padded results."""

    terms: Terms
    order: np.ndarray


def batches(experiment: Experiment, resolution: Resolution) -> Iterator[Batch]:
    """Every transition, window by window and run by run. Starts are conditioned on."""
    for window in experiment.windows:
        own = Discretisation(replace(experiment, windows=[window], stationary=False), resolution)
        if experiment.noisy:
            terms = own.terms()
            assert terms.filtered is not None
            yield Batch(terms, np.flatnonzero(terms.filtered.segments.counted.transpose(0, 2, 1)))
            continue
        (part,) = own.parts
        for chunk in map(part.stretch.place_pairs, window.data.chunks()):
            terms, order, offset = Terms(np.ones(())), np.empty(chunk.size, dtype=int), 0
            if (meshed := chunk.steps >= part.shortest).any():
                padded = part.pad(chunk.select(meshed), round_size(int(meshed.sum()), 32))
                mesh = part.mesh_term(own.elements, chunk.steps.max())
                terms = terms._replace(mesh=mesh, pairs=part.pair_term(own.elements, padded))
                order[meshed], offset = np.arange(meshed.sum()), padded.size
            if (short := ~meshed).any():
                padded = part.pad(chunk.select(short), round_size(int(short.sum()), 32))
                terms = terms._replace(short=part.short_term(part.table_cells, padded))
                order[short] = offset + np.arange(short.sum())
            yield Batch(terms, order)


def log_densities(terms: Terms, curves: CurveFunction, share: Array, variance: Array) -> Array:
    """log p of each transition; with noise, of each observation given those before it."""
    if terms.filtered is not None:
        return jnp.log(filtered_predictions(terms, curves, share, variance)[0])
    parts = []
    if terms.mesh is not None and terms.pairs is not None:
        density = mesh_density(terms.pairs, terms.mesh.modes(curves), curves)
        parts.append(terms.pairs.tally.logs(density, share))
    if (short := terms.short) is not None:
        density = short_density(short.pairs, *short.sites.evaluate(curves))
        parts.append(short.tally.logs(density, share))
    return jnp.concatenate(parts)


def filtered_predictions(
    terms: Terms, curves: CurveFunction, share: Array, variance: Array
) -> tuple[Array, Array]:
    """The predictive density and distribution function at each noisy observation."""
    assert terms.mesh is not None and terms.filtered is not None
    modes, log_mu = terms.mesh.modes(curves), terms.filtered.sites.evaluate(curves)[1]
    states = terms.filtered.states._replace(floor=share * terms.filtered.states.floor)

    def group(segments: Segments) -> tuple[Array, Array]:
        density, mass = forward_filter(modes, states, log_mu, variance, segments)
        value, nodes = segments.values[..., None], states.nodes
        if states.walls is None:
            # A circle is cut opposite the observation before.
            before = jnp.roll(value, 1, axis=0)
            value, nodes = (x - jnp.round(x - before) for x in (value, nodes))
        # Noise narrower than the grid would leave stairs in the distribution function.
        sd = jnp.maximum(jnp.sqrt(variance), 0.4 * segments.spacing)[..., None]
        below = (mass * ndtr((value - nodes) / sd)).sum(axis=-1) / mass.sum(axis=-1)
        return density.T, below.T

    density, below = jax.lax.map(group, terms.filtered.segments)
    return density.ravel(), below.ravel()
