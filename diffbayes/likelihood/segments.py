"""Cutting noisy runs into segments that the filter can take side by side.

A filter forgets its start. So each segment begins some observations early, and does not count
them. The reference resolution begins earlier, which checks that this was early enough.
"""

from collections.abc import Sequence

import numpy as np

from diffbayes.data.transitions import Transitions
from diffbayes.generator.filtering import Segments
from diffbayes.likelihood.layout import Stretch, round_size
from diffbayes.runtime import on_accelerator

# Observations filtered at a time: what a CPU's cache holds, and what fills an accelerator.
_GROUP = 4096
_ACCELERATOR_GROUP = 16_384


def whole_runs(data: Transitions) -> list[tuple[np.ndarray, np.ndarray]]:
    """The values of each run, and the steps between them."""
    runs = []
    for run in data.runs:
        pieces = [piece for piece in data.observations(run) if len(piece[0])]
        if pieces:
            values = np.concatenate([pieces[0][0][:1], *(values[1:] for values, _ in pieces)])
            runs.append((values, np.concatenate([steps for _, steps in pieces])))
    return runs


def cut_segments(
    windows: Sequence[Transitions],
    stretches: Sequence[Stretch],
    grids: Sequence[tuple[np.ndarray, np.ndarray]],
    lead: int,
    stationary: bool,
) -> list[Segments]:
    """Segments of one shape for all windows: (groups, length, segments in a group)."""
    runs = [whole_runs(data) for data in windows]
    length = min(8 * lead, round_size(max(len(v) for own in runs for v, _ in own), 4))
    rows = [_rows(own, length, lead, stationary) for own in runs]
    most = max(len(own[0]) for own in rows)
    groups = -(-most * length // (_ACCELERATOR_GROUP if on_accelerator() else _GROUP))
    width = 8 * -(-most // (8 * groups))
    even = max(np.ptp(own[1], axis=0).max() for own in rows) < 1e-9

    def arrange(array: np.ndarray, mode: str = "edge") -> np.ndarray:
        padded = np.pad(array, [(0, groups * width - len(array)), (0, 0)], mode)  # type: ignore[call-overload]
        return padded.reshape(groups, width, -1).transpose(0, 2, 1)

    result = []
    for (values, steps, counted, first), stretch, grid in zip(rows, stretches, grids, strict=True):
        # Noise may carry an observation past a wall, so only arcs are moved.
        values = stretch.place(values) if stretch.on_circle else values
        result.append(
            Segments(
                arrange(values),
                arrange(steps)[..., :1] if even else arrange(steps),
                arrange(np.interp(values, *grid)),
                arrange(counted, "constant"),
                arrange(first[:, None])[:, 0],
            )
        )
    return result


def _rows(
    runs: list[tuple[np.ndarray, np.ndarray]], length: int, lead: int, stationary: bool
) -> tuple[np.ndarray, ...]:
    """Values, steps and counts as (segments, length), and which segments start in μ."""
    parts = []
    for values, steps in runs:
        begins = np.array([0])
        if len(values) > length:
            begins = np.arange(0, len(values) - lead, length - lead)
        index = begins[:, None] + np.arange(length)
        uncounted = np.where(begins == 0, 0 if stationary else 1, lead)
        counted = (index < len(values)) & (np.arange(length) >= uncounted[:, None])
        steps = steps if len(steps) else np.ones(1)
        rows = values.take(index, mode="clip"), steps.take(index, mode="clip")
        parts.append((*rows, counted.astype(float), (uncounted == 0).astype(float)))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
