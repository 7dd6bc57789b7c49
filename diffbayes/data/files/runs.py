"""Cutting a file's rows into runs, where time starts again."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from diffbayes.data.clock import Clock
from diffbayes.data.files.table import Table

# When more of the times repeat than this, they are printed too coarsely to show a restart.
_MOST_REPEATS = 0.1
_MOST_NOTES = 5


class Run(NamedTuple):
    rows: np.ndarray | slice
    notes: list[str]


def runs_by_header(table: Table, count: int) -> list[Run]:
    """Without times, only a repeated header shows where one run ends."""
    edges = sorted({0, *table.header_rows, count})
    note = "The header is repeated above {}, so a new series starts there."
    return [
        Run(slice(start, end), [note.format(table.place(start))] if start else [])
        for start, end in pairwise(edges)
    ]


def runs_by_time(table: Table, clock: Clock, values: np.ndarray, rows: np.ndarray) -> list[Run]:
    """Split `rows` at each return to the first time, and let restarts replace their overlap.

    Disorder that is neither stays in place, for the check of the times to report.
    """
    times = clock.times[rows]
    steps = np.diff(times)
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        times, steps = -times, -steps
    coarse = np.count_nonzero(steps == 0) > max(1, _MOST_REPEATS * len(steps))
    after_header = np.isin(rows[1:], table.header_rows)
    same_value = values[rows[1:]] == values[rows[:-1]]
    repeats = (steps == 0) & (after_header | (not coarse and same_value | table.restartable))
    edges = [0, *(np.flatnonzero((steps < 0) | repeats) + 1).tolist(), len(rows)]

    pieces: list[list[np.ndarray]] = [[np.arange(edges[1])]]
    notes: list[list[str]] = [[]]
    for start, end in pairwise(edges[1:]):
        kept = np.concatenate(pieces[-1])
        time, first = times[start], times[kept[0]]
        event = f"On {table.place(rows[start])}, time returns to {clock.show(rows[start])}"
        earlier = kept[times[kept] < time]
        overlap = times[kept[len(earlier) :]]
        # Outside simulations, a row out of place is likelier than a restart, unless the
        # later rows go through the same times again.
        retraced = np.array_equal(overlap, times[start:end][: len(overlap)])
        if len(kept) > 1 and (time == first or (time < first and table.restartable)):
            pieces.append([np.arange(start, end)])
            notes.append([f"{event}, so a new series starts there."])
        elif table.restartable or (retraced and (clock.dates is None or len(overlap) == 1)):
            pieces[-1] = [earlier, np.arange(start, end)]
            notes[-1].append(
                f"{event}: a restart. The later rows replace the {len(overlap)} that overlap."
            )
        else:
            return [Run(rows, [])]
    return [
        Run(rows[np.concatenate(parts)], _shortened(said))
        for parts, said in zip(pieces, notes, strict=True)
    ]


def _shortened(notes: list[str]) -> list[str]:
    if len(notes) <= _MOST_NOTES + 1:
        return notes
    return [*notes[:_MOST_NOTES], f"{len(notes) - _MOST_NOTES} more restarts follow."]
