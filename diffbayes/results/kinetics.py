"""Passage times, committors and permeabilities, for every draw at once.

All follow from the mass μ dx and the resistance dx / (D μ), with D = σ²/2. Both span hundreds of
orders of magnitude, so each is exponentiated only relative to its largest value nearby.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from diffbayes.results.quadrature import GaussRule, chunks

if TYPE_CHECKING:
    from diffbayes.results.curves import Curves

_RULE = GaussRule(4)
# An integral that stops inside a cell has only the order of the interpolant, so it needs more.
_PARTIAL_RULE = GaussRule(6)
# Cells that share one scale factor. Their integrands stay far from underflow.
_BLOCK = 8


class ArcIntegrals(NamedTuple):
    """Logarithms of integrals along an arc, each of shape (draws,)."""

    mass: np.ndarray
    resistance: np.ndarray
    crossing_time: np.ndarray  # from start to end, were there a wall at the start


def integrate_arc(curves: Curves, start: float, end: float) -> ArcIntegrals:
    """Integrate from `start` to `end`, in either direction."""
    edges = curves._mesh.arc(start, end)
    edges = np.pad(edges, (0, -(len(edges) - 1) % _BLOCK), mode="edge")
    # Row i holds the weight of point i in the integral up to each point of its block.
    running = np.kron(np.eye(_BLOCK), _RULE.partial_weights(_RULE.points)) + np.kron(
        np.triu(np.ones((_BLOCK, _BLOCK)), 1), np.outer(_RULE.weights, np.ones(_RULE.order))
    )
    weights = np.tile(_RULE.weights, _BLOCK)
    mass = resistance = time = np.full(curves._draws, -np.inf)
    for blocks in chunks((len(edges) - 1) // _BLOCK, curves._draws * len(weights)):
        part = edges[blocks.start * _BLOCK : blocks.stop * _BLOCK + 1]
        x = curves._wrap(_RULE.on(part))
        widths = np.repeat(np.abs(np.diff(part)), _RULE.order)
        log_density = curves._log_density(x).T
        log_resistance = -log_density - curves._log_sigma2(x).T
        for first in range(0, len(x), len(weights)):
            block = slice(first, first + len(weights))
            density, density_scale = _scaled_exp(log_density[block], widths[block])
            inverse, inverse_scale = _scaled_exp(log_resistance[block], 2 * widths[block])
            nested = weights @ (inverse * (running.T @ density))
            with np.errstate(divide="ignore"):  # an arc may have no length
                block_mass = np.log(weights @ density) + density_scale
                block_resistance = np.log(weights @ inverse) + inverse_scale
                block_time = np.log(np.maximum(nested, 0)) + density_scale + inverse_scale
            time = np.logaddexp(time, np.logaddexp(mass + block_resistance, block_time))
            mass = np.logaddexp(mass, block_mass)
            resistance = np.logaddexp(resistance, block_resistance)
    return ArcIntegrals(mass, resistance, time)


def _scaled_exp(exponent: np.ndarray, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """exp(exponent - scale) * factor for (points, draws), and the scale of each draw."""
    values = np.array(exponent, order="C")
    scale = values.max(axis=0)
    values -= scale
    np.exp(values, out=values)
    values *= factor[:, None]
    return values, scale


def first_passage_time(curves: Curves, start: float, target: float) -> np.ndarray:
    """The mean time from `start` to `target`, both in the domain. Shape (draws,)."""
    if start == target:
        return np.zeros(curves._draws)
    low, high = curves.domain
    direct = integrate_arc(curves, start, target)
    if curves.periodic:
        around = integrate_arc(curves, start, target - np.copysign(high - low, target - start))
        log_time = np.logaddexp(
            direct.crossing_time + around.resistance, around.crossing_time + direct.resistance
        ) - np.logaddexp(direct.resistance, around.resistance)
    else:
        far_end = curves._mesh.end_of_mass(start, low if start < target else high)
        behind = integrate_arc(curves, start, far_end)
        log_time = np.logaddexp(direct.crossing_time, behind.mass + direct.resistance)
    with np.errstate(over="ignore"):
        return np.exp(log_time)


def permeability(curves: Curves, a: float, b: float) -> np.ndarray:
    """1 / (μ(a) × the resistance from `a` to `b`). Shape (draws,)."""
    reference = curves._log_density(np.array([a]))[:, 0]
    return np.exp(-reference - integrate_arc(curves, a, b).resistance)


def committor(curves: Curves, a: float, b: float, x: np.ndarray) -> np.ndarray:
    """The probability of reaching `b` before `a`, all in the domain. Shape (draws, len(x))."""
    if not curves.periodic:
        return _share_of_resistance(curves, a, b, np.clip(x, min(a, b), max(a, b)))
    period = curves.domain[1] - curves.domain[0]
    upward, length = (x - a) % period, (b - a) % period
    above = upward <= length
    result = np.empty((curves._draws, len(x)))
    result[:, above] = _share_of_resistance(curves, a, a + length, a + upward[above])
    result[:, ~above] = _share_of_resistance(
        curves, a, a + length - period, a + upward[~above] - period
    )
    return result


def _share_of_resistance(curves: Curves, a: float, b: float, x: np.ndarray) -> np.ndarray:
    """The resistance from `a` to each `x` on the arc, over that from `a` to `b`."""
    result = np.zeros((len(x), curves._draws))
    if len(x) == 0:
        return result.T
    rule, edges = _PARTIAL_RULE, curves._mesh.arc(a, b)
    widths, direction = np.abs(np.diff(edges)), np.sign(b - a)
    cell_of = np.searchsorted(direction * edges[1:-1], direction * x)
    partial = rule.partial_weights(np.abs(x - edges[cell_of]) / widths[cell_of]).T
    weights = rule.weights
    total, scale = np.zeros(curves._draws), np.full(curves._draws, -np.inf)
    for cells in chunks(len(widths), curves._draws * rule.order):
        points = curves._wrap(rule.on(edges[cells.start : cells.stop + 1]))
        inverse, chunk_scale = _scaled_exp(
            -(curves._log_density(points) + curves._log_sigma2(points)).T,
            np.repeat(widths[cells], rule.order),
        )
        earlier_scale, scale = scale, np.maximum(scale, chunk_scale)
        inverse *= np.exp(chunk_scale - scale)
        shrink = np.exp(earlier_scale - scale)
        result *= shrink
        total *= shrink
        for cell, values in enumerate(inverse.reshape(-1, rule.order, len(total)), cells.start):
            here = np.flatnonzero(cell_of == cell)
            result[here] = total + partial[here] @ values
            total += weights @ values
    result /= total
    result[x == a], result[x == b] = 0.0, 1.0
    return np.clip(result, 0, 1, out=result).T
