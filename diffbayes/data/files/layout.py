"""The layout of a plain table, from its first lines: separator, header and first row."""

import csv
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from diffbayes.data.files.cells import MISSING, decimal_mark, is_number, is_value
from diffbayes.data.files.table import UNIT_IN_BRACKETS
from diffbayes.data.files.text import WHITESPACE, without_trailing_comments
from diffbayes.errors import InputError

# A separator that no text holds, so that each line is one cell.
SINGLE_COLUMN = "\x1f"
_WORD = re.compile(r'"[^"]*"|\S+')
_TWO_WHOLE_NUMBERS = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")
_STRAY_NUMBER = re.compile(r"(?:^|[\s~<>])[-+]?\d+[.,]\d")
NO_ROWS = "It has no rows of numbers. Give a table with one observation in each row."


class Layout(NamedTuple):
    separator: str
    decimal: str | None
    width: int
    first_row: int
    headers: list[list[str]]
    header_line: str | None


def split_cells(line: str, separator: str) -> list[str]:
    """The cells of a line, without empty ones at its end."""
    if separator == WHITESPACE:
        return [word.strip('"') for word in _WORD.findall(without_trailing_comments(line))]
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        raise InputError(NO_ROWS) from None
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def looks_like_data(cell: str) -> bool:
    """A value, or a damaged one such as "about 3.2", which must not pass for a title."""
    return is_value(cell) or _STRAY_NUMBER.search(cell) is not None


def find_layout(head: list[str], comments: list[str]) -> Layout:
    """Work out the layout from the first lines, and the comments above them."""
    separator = _find_separator(head)
    rows = [split_cells(line, separator) for line in head]
    with_values = [row for row in rows if any(is_value(cell) for cell in row)]
    if not with_values:
        raise InputError(NO_ROWS)
    # Titles and export details come first, so the later rows are the typical ones.
    typical = with_values[len(with_values) // 2 :]
    if separator == WHITESPACE:
        counts = Counter(len(row) for row in typical)
        width = max(counts, key=lambda count: (counts[count], count))
    else:
        width = max(len(row) for row in typical)
    first_row = _first_row(rows, typical, width, separator)

    above = _lines_above(head, rows, first_row)
    names = [_names(line, separator, width) for line in above]
    if names and len(names[-1]) == width - 1 > 0 and re.match(r'"\d+"', head[first_row]):
        names[-1] = ["", *names[-1]]  # R writes no name above its row labels
    if separator != WHITESPACE and names:
        width = max(width, len(names[-1]))
    ranked = _ranked_headers(names, width, separator)
    headers = [names[position] for position in ranked]
    if not headers and comments:
        headers = _commented_header(comments[-1], separator, width)
    return Layout(
        separator,
        decimal_mark(cell for row in rows[first_row:] for cell in row),
        width,
        first_row,
        [row + [""] * (width - len(row)) for row in headers],
        above[ranked[0]] if ranked else None,
    )


def _find_separator(head: list[str]) -> str:
    numeric = [line for line in head if any(character.isdigit() for character in line)]
    lines = [without_trailing_comments(line) for line in numeric[len(numeric) // 2 :]]
    unquoted = [re.sub(r'"[^"]*"', '""', line) for line in lines]

    def is_common(mark: str) -> bool:
        return 2 * sum(mark in line for line in unquoted) > len(lines)

    for separator in ";|":
        if is_common(separator):
            return separator
    words = [line.split() for line in lines]
    if is_common("\t") and not is_common(",\t"):
        aligned = len({line.count("\t") for line in lines}) > 1 and len(set(map(len, words))) == 1
        return WHITESPACE if aligned else "\t"
    with_commas = [line.strip() for line in unquoted if "," in line]
    if not with_commas:
        return WHITESPACE
    if all(_TWO_WHOLE_NUMBERS.fullmatch(line) for line in with_commas):
        return _comma_or_single_column(head)
    decimal_commas = all(
        len(row) > 1 and all(is_number(word) and word[-1] != "," for word in row if "," in word)
        for row in words
    )
    return "," if is_common(",") and not decimal_commas else WHITESPACE


def _comma_or_single_column(head: list[str]) -> str:
    """Whether 17,24 is two cells or one number."""
    filled = [without_trailing_comments(line).strip() for line in head if line.strip()]
    lines = [line for line in filled if _TWO_WHOLE_NUMBERS.fullmatch(line)]
    first = filled.index(lines[0])
    above = filled[first - 1] if first else ""
    counts = [int(line.partition(",")[0]) for line in lines]
    steps = {after - before for before, after in pairwise(counts)}
    counts_rows = len(lines) > 2 and len(steps) == 1 and 0 not in steps
    if counts_rows or len(split_cells(above, ",")) == 2:
        return ","
    if above:
        return SINGLE_COLUMN
    raise InputError(
        f"The row {lines[0]!r} may be two columns, or one number with a decimal comma. "
        "Add a first line that names the column or columns."
    )


def _first_row(rows: list[list[str]], typical: list[list[str]], width: int, separator: str) -> int:
    def cell(row: list[str], column: int) -> str:
        return row[column] if column < len(row) else ""

    def is_valued(column: int) -> bool:
        present = [cell(row, column) for row in typical if cell(row, column) not in MISSING]
        return 2 * sum(map(is_value, present)) > len(present)

    valued = [column for column in range(width) if is_valued(column)]

    def is_clean(row: list[str]) -> bool:
        held = [cell(row, column) for column in valued]
        complete = separator != WHITESPACE or len(row) == width
        # A row of dashes is a rule, or the units of columns that have none.
        filled = any(one.strip("-") for one in held)
        return complete and filled and all(is_value(one) or one in MISSING for one in held)

    def is_damaged(row: list[str]) -> bool:
        if width == 1 and len(row) == 2:
            return looks_like_data(" ".join(row))
        leading = cell(row, valued[0])
        return is_value(leading) or (len(row) > valued[-1] and looks_like_data(leading))

    first = next((number for number, row in enumerate(rows) if is_clean(row)), None)
    if first is None:
        raise InputError(NO_ROWS)
    # pandas names unnamed columns 0, 1, ..., after an unnamed index.
    if width > 1 and rows[first] == ["", *map(str, range(width - 1))]:
        return first + 1
    while first > 0 and is_damaged(rows[first - 1]):
        first -= 1
    return first


def _lines_above(head: list[str], rows: list[list[str]], first_row: int) -> list[str]:
    """The last paragraph above the data: names, and perhaps units or a title."""
    end = first_row
    while end > 0 and not rows[end - 1]:
        end -= 1
    start = end
    while start > 0 and rows[start - 1]:
        start -= 1
    return head[start:end]


def _names(line: str, separator: str, width: int) -> list[str]:
    names = split_cells(line, separator)
    if separator != WHITESPACE or len(names) == width:
        return names
    if width == 1:
        return [line.strip().strip('"')]
    # Names hold spaces before their units, or where wider gaps set them apart.
    for pattern in (r"\S+(?:\s+[(\[][^)\]]*[)\]])?", r"\S+(?: \S+)*"):
        if len(joined := re.findall(pattern, line)) == width:
            return joined
    return names


def _ranked_headers(rows: list[list[str]], width: int, separator: str) -> list[int]:
    """The rows that could name the columns, with units and group names after the names."""

    def distinct_names(position: int) -> int:
        return len({UNIT_IN_BRACKETS.sub("", name) for name in rows[position]} - {""})

    def could_name(row: list[str]) -> bool:
        if separator == WHITESPACE:
            return len(row) == width
        return min(2, width) <= len(row) <= width

    candidates = [position for position, row in enumerate(rows) if could_name(row)]
    return sorted(candidates, key=distinct_names, reverse=True)


def _commented_header(comment: str, separator: str, width: int) -> list[list[str]]:
    """Names in the last comment, as numpy.savetxt writes them."""
    for mark in (separator, WHITESPACE):
        names = _names(comment.lstrip("#%!/` "), mark, width)
        if len(names) == width and not comment.startswith("```"):
            return [names]
    return []
