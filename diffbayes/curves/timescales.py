"""The slowest relaxation times, for every draw at once.

The generator becomes a chain of jumps between neighbouring cells. Its eigenvalues are located by
counting the negative pivots of an elimination that never forms the diagonal as a sum of rates.
Each then keeps its relative accuracy, however high the barriers and however close its neighbour.
The cells are halved until the extrapolation to zero width settles, draw by draw.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from diffbayes.curves.quadrature import chunks

if TYPE_CHECKING:
    from diffbayes.curves.base import Curves

# Two successive fourth-order estimates this close leave about a fifteenth of it in the second.
_SETTLED = 3e-4
_ROOT_TOLERANCE = 5e-6
_MOST_CELLS = 2**14
_MOST_RATES = 2**21  # cells times draws held at once
_MOST_SWEEPS = 120
# Rates are clipped to e^±60 of the typical one, so that a product of eight pivots stays finite.
_LOG_RATE_LIMIT = 60.0
_PIVOT_GROUP = 8
_SMALLEST_LOG_EIGENVALUE = -690.0


def timescales(curves: Curves, modes: int) -> np.ndarray:
    """1/λ for the `modes` smallest positive eigenvalues of -L. Shape (draws, modes)."""
    cells = curves.resolution
    while cells % 2 == 0 and cells >= 48:
        cells //= 2
    while cells < 4 * modes:
        cells *= 2
    # A known diffusion may have features finer than its stated resolution, and is cheap.
    least_cells = curves.resolution * (4 if curves._draws == 1 else 1)
    nodes = curves._nodes(cells)
    log_unit = float(np.median(curves._log_sigma2(nodes[1:-1]) - 2 * np.log(nodes[-1] - nodes[0])))

    result = np.empty((modes, curves._draws))
    draws = np.arange(curves._draws)
    guess = np.log(5.0 * np.arange(1, modes + 1) ** 2)[:, None] + np.zeros(len(draws))
    step = np.ones_like(guess)
    coarser = extrapolated = np.full_like(guess, np.nan)
    while len(draws):
        found = np.empty_like(guess)
        size = max(1, _MOST_RATES // cells)
        for first in range(0, len(draws), size):
            part = slice(first, first + size)
            up, down = _jump_rates(curves, cells, draws[part], log_unit)
            found[:, part] = _log_eigenvalues(
                up, down, curves.periodic, guess[:, part], step[:, part]
            )
        change = found - coarser
        correction = found + change / 3 - extrapolated
        coarser, extrapolated = found, found + change / 3
        guess = found + np.clip(np.nan_to_num(change / 4), -1, 1)
        step = np.clip(np.nan_to_num(np.abs(change) / 16, nan=0.02), 1e-4, 1)
        result[:, draws] = extrapolated + np.nan_to_num(correction) / 15
        unsettled = ~(np.abs(correction).max(axis=0) < _SETTLED) | (cells < least_cells)
        draws = draws[unsettled]
        guess, step, coarser, extrapolated = (
            array[:, unsettled] for array in (guess, step, coarser, extrapolated)
        )
        cells *= 2
        if len(draws) and cells > _MOST_CELLS:
            warnings.warn(
                f"The timescales of {len(draws)} of {curves._draws} draws did not settle on "
                f"{cells // 2} cells and may be off by more than 1e-4. The curves have features "
                "that are very narrow for their domain.",
                RuntimeWarning,
                stacklevel=3,
            )
            break
    result[result < _SMALLEST_LOG_EIGENVALUE + 1] = -np.inf
    with np.errstate(over="ignore"):
        return np.exp(-np.sort(result, axis=0).T - log_unit)


def _jump_rates(
    curves: Curves, cells: int, draws: np.ndarray, log_unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rates from each cell to the next and to the previous one, each (cells, len(draws))."""
    nodes = curves._nodes(2 * cells)
    edges, centres = nodes[::2], nodes[1::2]
    gaps = np.diff(centres, append=centres[0] + edges[-1] - edges[0])
    chosen = draws if len(draws) < curves._draws else slice(None)
    log_mass, log_flow = np.empty((2, cells, len(draws)))
    for part in chunks(cells, curves._draws):
        upper = curves._wrap(edges[1:][part])
        log_mass[part] = curves._log_density(centres[part])[chosen].T
        log_flow[part] = (curves._log_density(upper)[chosen] + curves._log_sigma2(upper)[chosen]).T
    log_mass += np.log(np.diff(edges))[:, None] + log_unit
    log_flow -= np.log(2 * gaps)[:, None]
    up, down = log_flow - log_mass, np.roll(log_flow, 1, axis=0) - log_mass
    for rates in (up, down):
        np.exp(np.clip(rates, -_LOG_RATE_LIMIT, _LOG_RATE_LIMIT, out=rates), out=rates)
    if not curves.periodic:
        up[-1] = down[0] = 0.0
    return up, down


def _log_eigenvalues(
    up: np.ndarray, down: np.ndarray, periodic: bool, guess: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """log λ, shape (modes, draws): bracket each from `guess`, isolate it, then take secants."""
    result = np.empty_like(guess)
    draws = np.arange(guess.shape[1])
    rank = np.arange(1, len(guess) + 1)[:, None]  # the eigenvalue zero has rank 0
    trial = guess
    low, high = np.full_like(guess, -np.inf), np.full_like(guess, np.inf)
    last = last_size = last_sign = np.full_like(guess, np.nan)
    low_alone = high_alone = done = np.zeros(guess.shape, bool)
    for _ in range(_MOST_SWEEPS):
        with np.errstate(all="ignore"):  # a secant that is not finite gives way to bisection
            below, size = _eliminate(up, down, periodic, np.exp(trial))
            sign = 1.0 - 2.0 * (below & 1)
            over = below > rank
            low, high = np.where(over, low, trial), np.where(over, trial, high)
            low_alone = np.where(over, low_alone, below == rank)
            high_alone = np.where(over, below == rank + 1, high_alone)
            secant = trial + (last - trial) / (1 - sign * last_sign * np.exp(last_size - size))
            trusted = low_alone & high_alone & (high - low < 0.7)
            trusted &= (secant >= low) & (secant <= high)
            following = np.where(trusted, secant, (low + high) / 2)
        following = np.where(np.isinf(low), trial - step, following)
        following = np.where(np.isinf(high), trial + step, following)
        following = np.maximum(following, _SMALLEST_LOG_EIGENVALUE)
        following = np.where(done, trial, following)
        done = np.abs(following - trial) < _ROOT_TOLERANCE
        last, last_size, last_sign, trial, step = trial, size, sign, following, 3 * step
        result[:, draws] = trial
        busy = ~done.all(axis=0)
        if not busy.any():
            break
        if busy.mean() < 0.6:
            draws = draws[busy]
            up, down, trial, step, low, high, last, last_size, last_sign = (
                array.compress(busy, axis=1)
                for array in (up, down, trial, step, low, high, last, last_size, last_sign)
            )
            low_alone, high_alone, done = low_alone[:, busy], high_alone[:, busy], done[:, busy]
    return result


def _eliminate(
    up: np.ndarray, down: np.ndarray, periodic: bool, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The number of eigenvalues below `shift`, and log |det(-L - shift) / shift|.

    Cells are removed in turn. A pivot is the rate of leaving a cell for those that remain, plus
    an `excess` that carries the shift. On a circle the first cell is kept to the end, and each
    removal passes on the rates to and from it.
    """
    cells = len(up)
    below, size = np.zeros(shift.shape, np.int32), np.zeros_like(shift)
    pivots = np.empty((_PIVOT_GROUP, *shift.shape))
    excess = -shift
    if periodic:
        first_excess = -shift
        to_first, from_first = down[1] + np.zeros_like(shift), up[0] + np.zeros_like(shift)
    for group in range(int(periodic), cells - 1, _PIVOT_GROUP):
        members = range(group, min(group + _PIVOT_GROUP, cells - 1))
        for cell, pivot in zip(members, pivots, strict=False):
            np.add(up[cell], excess, out=pivot)
            if periodic:
                pivot += to_first
                from_first /= pivot
                first_excess += from_first * excess
                from_first *= up[cell]
                passed_on = down[cell + 1] / pivot
                to_first *= passed_on
                excess *= passed_on
            else:
                excess /= pivot
                excess *= down[cell + 1]
            excess -= shift
        filled = pivots[: len(members)]
        below += (filled < 0).sum(axis=0, dtype=np.int8)
        size += np.log(np.abs(filled.prod(axis=0)))
    if periodic:
        pivot = up[-1] + to_first + excess
        below += pivot < 0
        size += np.log(np.abs(pivot))
        excess = first_excess + (from_first + down[0]) * excess / pivot
    return below + (excess < 0), size + np.log(np.abs(excess / shift))
