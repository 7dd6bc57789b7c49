"""Finding the even grid behind printed times."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

# Steps this close, relative to their size, change σ² by far less than its posterior sd.
NEGLIGIBLE = 1e-3
# Fewer times than this can lie near a grid by chance.
_CONVINCING_COUNT = 12


class Grid(NamedTuple):
    """Times `step * ticks` after the first. `ticks` is None when no row is skipped."""

    step: float
    uncertainty: float
    ticks: np.ndarray | None = None


def tidy(number: float, digits: int = 12) -> float:
    """Round to significant digits, so that 0.19999999999999998 is 0.2."""
    return float(f"{number:.{digits}g}")


def find_grid(times: np.ndarray) -> Grid | None:
    """The grid that two or more increasing times lie on, up to rounding; None if uneven."""
    steps = np.diff(times)
    smallest = float(steps.min())
    float_error = 4 * float(np.spacing(max(abs(times[0]), abs(times[-1]))))
    single = steps[steps < 1.6 * smallest]
    if np.ptp(single) > 0.51 * smallest:
        return None
    multiples = np.rint(steps / single.mean())
    ticks = np.concatenate([[0.0], np.cumsum(multiples)])
    skips = bool(ticks[-1] != len(steps))
    elapsed = times - times[0]
    step = float(elapsed[-1] / ticks[-1])

    if np.abs(steps - multiples * step).max() <= NEGLIGIBLE / 2 * step + float_error:
        # Even as printed, although a short run of 0.08 may still be a rounded 1/12.
        scatter = float(np.ptp(elapsed - ticks * step)) + float_error
        quantum = _decimal_quantum(times)
        could_be_rounded = quantum < 1 and smallest >= 7.5 * quantum
        uncertainty = max(scatter, quantum if could_be_rounded else 0.0) / ticks[-1]
        step = _simplest_step(step, elapsed, ticks, scatter + float_error)
        return Grid(step, uncertainty, ticks if skips else None)

    step, offset = np.polyfit(ticks, elapsed, 1)
    residuals = elapsed - offset - step * ticks
    for quanta in _rounding_quanta(times, smallest, skips):
        allowed = quanta + float_error
        error = float(allowed.max())
        steps_fit = np.abs(np.diff(residuals)) <= np.maximum(allowed[1:], allowed[:-1])
        if np.abs(residuals).max() <= error and steps_fit.all():
            step = _simplest_step(float(step), elapsed, ticks, error)
            return Grid(step, error / ticks[-1], ticks if skips else None)
    return None


def share_steps(grids: Sequence[Grid]) -> list[Grid]:
    """Give the identical step to grids that agree within their uncertainties."""
    steps = np.array([grid.step for grid in grids])
    uncertainties = np.array([grid.uncertainty for grid in grids])
    waiting = np.ones(len(grids), dtype=bool)
    for anchor in np.argsort(uncertainties, kind="stable"):
        if not waiting[anchor]:
            continue
        reach = 0.999 * (uncertainties + uncertainties[anchor]) + 1e-9 * steps[anchor]
        group = waiting & (np.abs(steps - steps[anchor]) <= reach)
        best = steps[group & (uncertainties <= 1.5 * uncertainties[anchor])]
        steps[group] = best.mean() if np.ptp(best) > 0 else best[0]
        waiting &= ~group
    return [grid._replace(step=float(step)) for grid, step in zip(grids, steps, strict=True)]


def _rounding_quanta(times: np.ndarray, smallest: float, skips: bool) -> Iterator[np.ndarray]:
    """For each way in which times get rounded, the width that each was rounded to."""
    count = len(times)
    quantum = _decimal_quantum(times)
    # Whole numbers are often exact: Monday, Wednesday, Friday is no rounded 7/3 days.
    if count < _CONVINCING_COUNT and (skips or quantum >= 1):
        return
    if quantum >= 1 or skips or count < _CONVINCING_COUNT:
        coarsest = smallest / 7.5
    else:
        coarsest = smallest / (3.5 if count < 50 else 1.5)
    if quantum > coarsest:
        return
    yield np.full(count, quantum)
    if quantum >= 1:
        return

    in_single_precision = times.astype(np.float32)
    spacing = float(np.spacing(np.abs(in_single_precision).max()))
    if np.abs(in_single_precision - times).max() <= quantum and spacing <= smallest / 3.5:
        yield np.full(count, quantum + 2 * spacing)

    # The format %g keeps significant digits, so that later times have fewer decimals.
    decades = 10.0 ** np.floor(np.log10(np.maximum(np.abs(times), smallest)))
    quanta = np.maximum(decades * _decimal_quantum(times / decades), quantum)
    if np.median(quanta) <= coarsest:
        yield quanta


def _decimal_quantum(numbers: np.ndarray) -> float:
    """The last decimal place that any of the numbers uses; 0 when they use every place."""
    largest = float(np.abs(numbers).max())
    for decimals in range(13):
        scale = 10.0**decimals
        if largest * scale > 1e14:
            break
        scaled = numbers * scale
        if np.abs(scaled - np.rint(scaled)).max() <= 1e-15 * largest * scale:
            return 1 / scale
    return 0.0


def _simplest_step(step: float, elapsed: np.ndarray, ticks: np.ndarray, error: float) -> float:
    """Prefer a step that someone would choose, as 0.2 or 1/12, if it explains the times."""
    reciprocal = 1 / round(1 / step) if step < 1 else step
    simplest = sorted([tidy(step, 1), reciprocal], key=lambda candidate: abs(candidate - step))
    for candidate in (*simplest, tidy(step, 3), tidy(step, 6)):
        if np.ptp(elapsed - ticks * candidate) <= error:
            return candidate
    return tidy(step)
