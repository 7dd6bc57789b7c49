"""The wells of the free energy, the barriers between them, and the rates across those."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from diffbayes.curves.extrema import find_minima, highest_between, refine_minima
from diffbayes.curves.kinetics import neighbour_times
from diffbayes.validation import tails

if TYPE_CHECKING:
    from diffbayes.curves.base import Curves

# The visited range reaches a wall if it comes within this share of the domain's length.
_WALL_GAP = 0.02
# Where the mean density is this far below its peak, in kT, few values may have fallen. A minimum
# there must clear the threshold by _TAIL_SDS posterior sds of the free energy.
_TAIL_HEIGHT = 3.0
_TAIL_SDS = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class Wells:
    """Wells and barriers, numbered from 1 in the direction of increasing x.

    Barrier j lies between well j and the next. On a circle the last one leads back to well 1.
    Arrays have the dimensions (chain, draw) of a posterior, and all but `counts` are NaN in draws
    that do not have `number` wells.

    Attributes:
        prominence: The depth in kT below which a minimum was taken for a ripple.
        counts: The number of wells in each draw.
        probabilities: The probability of each number of wells, along `number`.
        number: The most probable number.
        positions: The bottoms, along `well`. On a circle each is unwrapped around its mean.
        barrier_positions: The tops, along `barrier`, likewise.
        barrier_heights: From the bottom to the top in kT, along (barrier, direction). "forward"
            starts in well j and "backward" in the next.
        rates: 1 / the mean first-passage time from bottom to bottom, likewise. On a circle the
            passage may take either way round, and a single well has no rate.
    """

    prominence: float
    counts: xr.DataArray
    probabilities: xr.DataArray
    number: int
    positions: xr.DataArray
    barrier_positions: xr.DataArray
    barrier_heights: xr.DataArray
    rates: xr.DataArray

    def table(self, probability: float = 0.9) -> pd.DataFrame:
        """Means and central intervals, over the draws that have `number` wells."""
        levels = tails(probability)
        quantities = {
            f"well {well} position": self.positions.sel(well=well)
            for well in range(1, self.number + 1)
        }
        for barrier in self.barrier_positions["barrier"].values:
            here, there = barrier, barrier % self.number + 1
            quantities[f"barrier {barrier} position"] = self.barrier_positions.sel(barrier=barrier)
            for name, array in (("height", self.barrier_heights), ("rate", self.rates)):
                for direction, start, end in (("forward", here, there), ("backward", there, here)):
                    # Two wells on a circle share both barriers, and so repeat their rates.
                    label = f"rate {start} → {end}"
                    if name == "height":
                        label = f"barrier {barrier} height from well {start}"
                    if name == "height" or start != end:
                        quantities[label] = array.sel(barrier=barrier, direction=direction)
        chosen = self.counts.values == self.number
        rows = [
            (draws.values[chosen].mean(), *np.quantile(draws.values[chosen], levels), draws.units)
            for draws in quantities.values()
        ]
        return pd.DataFrame(
            rows,
            index=pd.Index(list(quantities), name="quantity"),
            columns=["mean", *(f"{100 * tail:.4g}%" for tail in levels), "units"],
        )

    def __repr__(self) -> str:
        lines = [
            f"{self.number} well{'' if self.number == 1 else 's'} "
            f"at least {self.prominence:g} kT deep"
        ]
        table = self.table()
        if self.counts.ndim:
            odds = self.probabilities.to_series()
            listed = ", ".join(f"{number}: {share:.3g}" for number, share in odds.items() if share)
            lines.append(f"Probability of each number of wells: {listed}")
        else:
            table = table[["mean", "units"]].rename(columns={"mean": "value"})
        if self.number:
            lines.append(table.to_string(float_format="{:.4g}".format, index_names=False))
        return "\n".join(lines)


def find_wells(curves: Curves, prominence: float) -> Wells:
    """Count the wells of every draw, and measure those of the draws with the commonest count."""
    grid, period, open_columns = _search_grid(curves)
    energy = -curves._log_density(curves._wrap(grid))
    if period:
        # With the seam on the highest barrier, no well changes its rank by slipping across it.
        seam = int(energy.mean(axis=0).argmax())
        grid = np.concatenate([grid[seam:], grid[:seam] + period])
        energy = np.roll(energy, -seam, axis=1)
    minima = find_minima(
        energy if period else np.pad(energy, ((0, 0), (0, 1)), constant_values=np.inf)
    )
    mean = energy.mean(axis=0)
    required = prominence + _TAIL_SDS * energy.std(axis=0) * (mean > mean.min() + _TAIL_HEIGHT)
    required[open_columns] = np.inf
    is_well = minima.prominence >= required[minima.column]
    counts = np.bincount(minima.row[is_well], minlength=curves._draws)
    frequencies = np.bincount(counts)
    number = int(frequencies.argmax())
    chosen = counts == number
    columns = minima.column[is_well & chosen[minima.row]].reshape(frequencies[number], number)
    positions, tops, heights, rates = _measure(curves, energy, grid, period, chosen, columns)

    if curves.periodic and number:
        positions, tops = (_around_wrapped_mean(curves, array) for array in (positions, tops))
        if period:
            shift = -int(positions.mean(axis=0).argmin())
            positions, tops, heights, rates = (
                np.roll(array, shift, axis=1) for array in (positions, tops, heights, rates)
            )

    def label(values: np.ndarray, name: str, long_name: str, units: str, dim: str) -> xr.DataArray:
        every_draw = np.full((curves._draws, *values.shape[1:]), np.nan)
        every_draw[chosen] = values
        coords = {dim: np.arange(1, values.shape[1] + 1)}
        if values.ndim == 3:
            coords["direction"] = np.array(["forward", "backward"])
        return curves._label(every_draw, name, long_name, units, **coords)

    return Wells(
        prominence=prominence,
        counts=curves._label(counts, "counts", "number of wells", "1").astype(int),
        probabilities=xr.DataArray(
            frequencies / curves._draws,
            coords={"number": np.arange(len(frequencies))},
            name="probability",
            attrs={"long_name": "probability of the number of wells", "units": "1"},
        ),
        number=number,
        positions=label(positions, "position", "well position", curves._x_unit, "well"),
        barrier_positions=label(tops, "position", "barrier position", curves._x_unit, "barrier"),
        barrier_heights=label(heights, "height", "barrier height", "kT", "barrier"),
        rates=label(rates, "rate", "1 / mean first-passage time", f"1/{curves._t_unit}", "barrier"),
    )


def _search_grid(curves: Curves) -> tuple[np.ndarray, float | None, list[int]]:
    """Graded points over the visited range; the period if they close; the ends with no wall."""
    (low, high), (start, end) = curves.domain, curves.visited
    gap = _WALL_GAP * (high - low)
    closed = curves.periodic and end - start >= high - low - 2 * gap
    reaches = [start <= low + gap, end >= high - gap] if not curves.periodic else [closed, closed]
    start, end = low if reaches[0] else start, high if reaches[1] else end
    nodes = curves._nodes(curves.resolution)
    if curves.periodic:
        nodes = np.concatenate([nodes[:-1] - (high - low), nodes, nodes[1:] + (high - low)])
    rank = np.arange(len(nodes))
    cells = 4096 if curves._draws == 1 else max(256, 3 * curves.resolution)
    first, last = np.interp([start, end], nodes, rank)
    grid = np.interp(np.linspace(first, last, cells + 1), rank, nodes)
    if closed:
        return grid[:-1], high - low, []
    return grid, None, [column for column in (0, -1) if not reaches[column]]


def _measure(
    curves: Curves,
    energy: np.ndarray,
    grid: np.ndarray,
    period: float | None,
    chosen: np.ndarray,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Bottoms, tops, heights and rates of the `chosen` draws, whose wells are at `columns`."""
    draws, number = columns.shape
    barriers = number if period else max(number - 1, 0)
    tops = np.empty((draws, barriers))
    heights, rates = np.full((2, draws, barriers, 2), np.nan)
    if number == 0:
        return np.empty((draws, 0)), tops, heights, rates
    energy = energy[chosen]
    positions, bottoms = refine_minima(energy, grid, columns, period)
    if barriers:
        ends = np.column_stack([columns, columns[:, 0] + len(grid)])
        peaks = [highest_between(energy, ends[:, j], ends[:, j + 1]) for j in range(barriers)]
        tops, depths = refine_minima(-energy, grid, np.stack(peaks, axis=1), period)
        sides = np.stack([bottoms, np.roll(bottoms, -1, axis=1)], axis=2)
        heights = -depths[:, :, None] - sides[:, :barriers]
    if not curves.periodic:
        positions = np.clip(positions, *curves.domain)
    if number > 1:
        # The curves are evaluated for all draws at once, so the others borrow these stops.
        stops = np.tile(positions[0], (curves._draws, 1))
        stops[chosen] = positions
        rates = 1 / np.stack(neighbour_times(curves, stops), axis=2)[chosen, :barriers]
    return positions, tops, heights, rates


def _around_wrapped_mean(curves: Curves, positions: np.ndarray) -> np.ndarray:
    """Move each column by whole turns, so that its mean lies in the domain."""
    mean = positions.mean(axis=0)
    return positions + (curves._wrap(mean) - mean)
