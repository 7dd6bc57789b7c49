"""Passage times, committors and permeabilities, for every draw at once.

All follow from the mass μ dx and the resistance dx / (D μ), with D = σ²/2. Both span hundreds of
orders of magnitude, so each is exponentiated only relative to its largest value nearby.
"""

from __future__ import annotations

from functools import cache, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from diffbayes.curves.quadrature import GaussRule, chunks

if TYPE_CHECKING:
    from diffbayes.curves.base import Curves

_RULE = GaussRule(4)
# An integral that stops inside a cell has only the order of the interpolant, so it needs more.
_PARTIAL_RULE = GaussRule(6)
# Cells that share one scale factor. Their integrands stay far from underflow.
_BLOCK = 8


class Arc(NamedTuple):
    """Logarithms of the integrals along an arc, each of shape (draws,)."""

    mass: np.ndarray
    resistance: np.ndarray
    crossing_time: np.ndarray  # from start to end, were there a wall at the start
    return_time: np.ndarray  # from end to start, were there a wall at the end

    def then(self, other: Arc) -> Arc:
        """This arc continued by `other`."""
        return Arc(
            np.logaddexp(self.mass, other.mass),
            np.logaddexp(self.resistance, other.resistance),
            _log_sum(self.crossing_time, other.crossing_time, self.mass + other.resistance),
            _log_sum(self.return_time, other.return_time, self.resistance + other.mass),
        )

    def reverse(self) -> Arc:
        return Arc(self.mass, self.resistance, self.return_time, self.crossing_time)


def _log_sum(*terms: np.ndarray) -> np.ndarray:
    largest = np.maximum(np.maximum.reduce(terms), -np.finfo(float).max)
    with np.errstate(divide="ignore"):
        return largest + np.log(sum(np.exp(term - largest) for term in terms))


def integrate_arc(curves: Curves, start: float | np.ndarray, end: float | np.ndarray) -> Arc:
    """Integrate from `start` to `end`. Either may differ by draw, but the direction may not."""
    upward = np.all(end >= start)
    first, last = (np.min(start), np.max(end)) if upward else (np.max(start), np.min(end))
    edges = curves._mesh.arc(first, last)
    edges = np.pad(edges, (0, -(len(edges) - 1) % _BLOCK), mode="edge")
    size = _BLOCK * _RULE.order
    blocks = []
    for chunk in chunks((len(edges) - 1) // _BLOCK, curves._draws * size):
        part = edges[chunk.start * _BLOCK : chunk.stop * _BLOCK + 1]
        x = curves._wrap(_RULE.on(part))
        log_density, log_sigma2 = curves._log_density(x).T, curves._log_sigma2(x).T
        for block in range(chunk.stop - chunk.start):
            points = slice(block * size, (block + 1) * size)
            exponents = np.empty((2, size, curves._draws))
            exponents[0] = log_density[points]
            np.subtract(-exponents[0], log_sigma2[points], out=exponents[1])
            widths = _trim(exponents, part[block * _BLOCK : (block + 1) * _BLOCK + 1], start, end)
            blocks.append(_integrate_block(exponents, widths))
        blocks = [reduce(Arc.then, blocks)]
    return blocks[0]


def _trim(
    exponents: np.ndarray, edges: np.ndarray, start: float | np.ndarray, end: float | np.ndarray
) -> np.ndarray:
    """The widths (cells, draws or 1) of the cells, cut down to each draw's own arc.

    Where a cell is cut, `exponents` is overwritten with its values at the shorter cell's points.
    """
    widths = np.diff(edges)[:, None]
    low, high = np.minimum(start, end), np.maximum(start, end)
    if np.max(low) <= edges.min() and edges.max() <= np.min(high):
        return np.abs(widths)
    cut = np.clip(edges[:, None], low, high)
    kept = np.diff(cut, axis=0)
    cell, draw = np.nonzero((kept != 0) & (kept != widths))
    points = (cut[cell, draw] - edges[cell])[:, None] + kept[cell, draw, None] * _RULE.points
    interpolation = _RULE.interpolation(points / widths[cell])
    for values in exponents.reshape(2, _BLOCK, _RULE.order, -1):
        values[cell, :, draw] = np.einsum("cij,cj->ci", interpolation, values[cell, :, draw])
    return np.abs(kept)


def _integrate_block(exponents: np.ndarray, widths: np.ndarray) -> Arc:
    """Integrate exp(`exponents`): μ and 1/(σ² μ), shape (2, points, draws). Overwrites them."""
    weights, running = _block_weights()
    mass_scale, resistance_scale = _exponentiate(exponents, widths)
    resistance_scale += np.log(2)
    density, inverse = exponents
    mass, resistance = weights @ density, weights @ inverse
    crossing = np.clip(weights @ (inverse * (running @ density)), 0, mass * resistance)
    with np.errstate(divide="ignore"):  # an arc may have no length
        return Arc(
            np.log(mass) + mass_scale,
            np.log(resistance) + resistance_scale,
            np.log(crossing) + mass_scale + resistance_scale,
            np.log(mass * resistance - crossing) + mass_scale + resistance_scale,
        )


@cache
def _block_weights() -> tuple[np.ndarray, np.ndarray]:
    """Weights that integrate over a block of unit cells, and up to each of its points."""
    within = np.kron(np.eye(_BLOCK), _RULE.partial_weights(_RULE.points).T)
    before = np.kron(np.tri(_BLOCK, k=-1), np.tile(_RULE.weights, (_RULE.order, 1)))
    return np.tile(_RULE.weights, _BLOCK), within + before


def _exponentiate(values: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Overwrite (..., points, draws) with exp(values - scale) × cell width. Returns the scale."""
    scale = values.max(axis=-2, keepdims=True)
    values -= scale
    np.exp(values, out=values)
    by_cell = values.reshape(*values.shape[:-2], len(widths), -1, values.shape[-1])
    by_cell *= widths[:, None, :]
    return scale[..., 0, :]


def time_along(direct: Arc, other: Arc, periodic: bool) -> np.ndarray:
    """The mean time to the end of `direct`, given the arc that leaves its start the other way.

    That arc ends at a wall or, on a circle, at the same target.
    """
    if periodic:
        log_time = np.logaddexp(
            direct.crossing_time + other.resistance, other.crossing_time + direct.resistance
        ) - np.logaddexp(direct.resistance, other.resistance)
    else:
        log_time = np.logaddexp(direct.crossing_time, other.mass + direct.resistance)
    with np.errstate(over="ignore"):
        return np.exp(log_time)


def first_passage_time(curves: Curves, start: float, target: float) -> np.ndarray:
    """The mean time from `start` to `target`, both in the domain. Shape (draws,)."""
    if start == target:
        return np.zeros(curves._draws)
    low, high = curves.domain
    if curves.periodic:
        other_end = target - float(np.copysign(high - low, target - start))
    else:
        other_end = curves._mesh.end_of_mass(start, low if start < target else high)
    direct, other = integrate_arc(curves, start, target), integrate_arc(curves, start, other_end)
    return time_along(direct, other, curves.periodic)


def neighbour_times(curves: Curves, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean first-passage times from each stop to the next, and back. Each is (draws, gaps).

    `stops` is (draws, two or more), increasing. On a circle they span less than a turn, and the
    last gap leads from the last stop to the first.
    """
    low, high = curves.domain
    if curves.periodic:
        ends = [*stops.T, stops[:, 0] + (high - low)]
    else:
        below = curves._mesh.end_of_mass(stops.min(), low)
        ends = [below, *stops.T, curves._mesh.end_of_mass(stops.max(), high)]
    arcs = [integrate_arc(curves, start, end) for start, end in pairwise(ends)]
    forward, backward = [], []
    for gap in range(len(arcs)) if curves.periodic else range(1, len(arcs) - 1):
        before, after = arcs[:gap], arcs[gap + 1 :]
        if curves.periodic:
            before = after = after + before
        forward.append(time_along(arcs[gap], reduce(Arc.then, before).reverse(), curves.periodic))
        backward.append(time_along(arcs[gap].reverse(), reduce(Arc.then, after), curves.periodic))
    return np.stack(forward, axis=1), np.stack(backward, axis=1)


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
        inverse = np.negative(
            (curves._log_density(points) + curves._log_sigma2(points)).T, order="C"
        )
        chunk_scale = _exponentiate(inverse, widths[cells, None])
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
