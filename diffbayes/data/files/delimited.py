"""CSV, TSV and whitespace tables."""

import re

import numpy as np

from diffbayes.data.files.cells import MISSING
from diffbayes.data.files.layout import NO_ROWS, Layout, find_layout, looks_like_data, split_cells
from diffbayes.data.files.table import Table
from diffbayes.data.files.text import (
    WHITESPACE,
    Block,
    join_blocks,
    parse_rows,
    unfinished_rows,
    without_trailing_comments,
)
from diffbayes.errors import InputError

_HEAD_LINES = 600
_SUMMARY = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average):?", re.IGNORECASE)


def read_delimited(blocks: list[Block]) -> Table:
    if not blocks:
        raise InputError(NO_ROWS)
    text, lines = join_blocks(blocks)
    head = text.split("\n", _HEAD_LINES)[:_HEAD_LINES]
    layout = find_layout(head, blocks[0].comments)
    start = sum(len(line) + 1 for line in head[: layout.first_row])
    text, lines = text[start:], lines[layout.first_row :]
    text, lines, notes = _without_footer(text, lines, layout)
    text, repeats = _without_repeated_headers(text, layout.header_line)

    width = layout.width
    if layout.separator == WHITESPACE:
        text = without_trailing_comments(text)
    else:
        # Separators at the ends of rows make columns that are empty.
        rows = head[layout.first_row :]
        width += max(len(row) - len(row.rstrip(layout.separator + " ")) for row in rows)
    decimal = "," if layout.decimal == "," and layout.separator != "," else "."
    frame = parse_rows(text, lines, layout.separator, width, decimal)
    surplus = frame.iloc[:, layout.width :].notna().any(axis=1)
    if surplus.any():
        raise InputError(
            f"Line {lines[surplus.idxmax()]} has more than the table's {layout.width} cells. "
            "Correct it, or start it with # to skip it."
        )
    frame = frame.iloc[:, : layout.width]

    blank, empty = _blank_and_empty(unfinished_rows(frame, text), lines, layout)
    keep = ~_stray_rows(blank, layout)
    stray = np.setdiff1d(np.flatnonzero(~keep), repeats)
    if len(stray):
        notes += (
            f"Blank lines are skipped, and are no gaps; the first is line {lines[stray[0]]}.",
        )
    keep[repeats] = False
    if not keep.all():
        frame = frame[keep].reset_index(drop=True)
    return Table(
        [frame[column] for column in frame],
        layout.headers,
        lines[keep],
        empty[keep],
        header_rows=tuple(np.cumsum(keep)[repeats].tolist()),
        decimal=layout.decimal,
        notes=notes,
    )


def _without_footer(
    text: str, lines: np.ndarray, layout: Layout
) -> tuple[str, np.ndarray, tuple[str, ...]]:
    """Cut off empty rows, totals and remarks below the data."""
    end, count, skipped = len(text), len(lines), []
    while count > 0:
        start = text.rfind("\n", 0, end) + 1
        cells = split_cells(text[start:end], layout.separator)
        has_data = any(looks_like_data(cell) for cell in cells)
        all_missing = bool(cells) and all(cell in MISSING for cell in cells)
        if (has_data or all_missing) and not any(_SUMMARY.fullmatch(cell) for cell in cells):
            break
        if cells:
            skipped.append(f"Line {lines[count - 1]} is not data, and is skipped: {cells[0]!r}.")
        end, count = start - 1, count - 1
    if count == 0:
        raise InputError(NO_ROWS)
    return text[:end], lines[:count], tuple(skipped[::-1][:3])


def _without_repeated_headers(text: str, header: str | None) -> tuple[str, list[int]]:
    """Blank the headers that joining files leaves, and tell their rows."""
    if header is None or f"\n{header}\n" not in text:
        return text, []
    rows = text.split("\n")
    repeats = [number for number, row in enumerate(rows) if row == header]
    return "\n".join("" if row == header else row for row in rows), repeats


def _blank_and_empty(
    unfinished: dict[int, str], lines: np.ndarray, layout: Layout
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the lines with nothing on them, and those with at most separators."""
    blank, empty = np.zeros((2, len(lines)), dtype=bool)
    for row, line in unfinished.items():
        blank[row] = not line.strip(" ")
        empty[row] = not line.strip(' \t",;|')
        if layout.separator == WHITESPACE and 0 < len(line.split()) < layout.width:
            raise InputError(
                f"Line {lines[row]} has {len(line.split())} of {layout.width} cells, and spaces "
                "do not show which is missing. Write NaN in its place, or remove the line."
            )
    return blank, empty


def _stray_rows(blank: np.ndarray, layout: Layout) -> np.ndarray:
    """The blank lines that cannot stand for a missing observation."""
    double_spaced = len(blank) > 4 and blank[1::2].all()
    if double_spaced:
        return np.arange(len(blank)) % 2 == 1
    # A row of missing values keeps its separators, if the table has any.
    has_separators = layout.width > 1 and layout.separator != WHITESPACE
    return blank & has_separators
