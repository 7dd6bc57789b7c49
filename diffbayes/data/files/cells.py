"""What a cell of text holds, and columns of such cells as numbers."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from diffbayes.data.files.table import Table
from diffbayes.errors import InputError

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
_MISSING_SIGNS = ("", ".", "..", "-", "--", "?")
_MISSING_WORDS = ("NA", "na", "N/A", "n/a", "n.a.", "<NA>", "None", "null", "NULL", "missing")
_NOT_NUMBERS = ("NaN", "nan", "NAN", "-nan", "-NaN", "NaT")
MISSING = frozenset(_MISSING_SIGNS + _MISSING_WORDS + _NOT_NUMBERS + SPREADSHEET_ERRORS)

_NUMBER = re.compile(
    r"[-+−]?(?:(?:\d+(?:[.,'’ ]\d{3})*[.,]?\d*|[.,]\d+)(?:[ed][-+]?\d+)?|inf|infinity)",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?:\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}|\d{{4}}(?:[-/M]\d\d?|[- ]?Q\d)|\d\d?[-/]\d{{4}}"
    rf"|(?:\d\d?[- ]?)?{_MONTH}[- ]?(?:\d\d?,? )?\d{{2,4}})(?:(?:T|,? +)\d\d?:.*)?",
    re.IGNORECASE,
)
TIME_OF_DAY = re.compile(r"\d+:\d\d(?::\d\d(?:\.\d+)?)?")
_OTHER_MARK = {".": ",", ",": "."}
# With this mark between groups of three digits, and perhaps the other before decimals.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}
_SPELLINGS = str.maketrans("−dD", "-ee", "'’")
_SAMPLE = 200


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell)) is not None


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or TIME_OF_DAY.fullmatch(cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these numbers prove: 0,5 and 1.234,5 do, but 1,234 does not."""
    proven = set()
    for cell in cells:
        mark = cell[max(cell.rfind("."), cell.rfind(","))] if cell else ""
        if mark in _OTHER_MARK and is_number(cell) and not _GROUPED[mark].fullmatch(cell):
            proven.add(mark)
    return proven.pop() if len(proven) == 1 else None


def stripped(column: object) -> pd.Series:
    """The cells of a column that are not missing, as text, indexed by row."""
    cells = pd.Series(column).reset_index(drop=True).dropna().astype(str).str.strip()
    return cells[~cells.isin(MISSING)]


def sample(table: Table, index: int) -> list[str]:
    """The first cells of a column that are not missing."""
    return stripped(pd.Series(table.columns[index]).dropna().iloc[:_SAMPLE]).tolist()


def holds_numbers(table: Table, index: int) -> bool:
    """Whether a column is mostly numbers, and not empty."""
    column = table.columns[index]
    if column.dtype.kind in "fiu":
        return isinstance(column, np.ndarray) or bool(column.notna().any())
    cells = sample(table, index)
    return 2 * sum(is_number(cell) for cell in cells) > len(cells)


def numbers(table: Table, index: int) -> np.ndarray:
    """A column as numbers, with NaN for missing ones. An array of numbers is not copied."""
    column = table.columns[index]
    if column.dtype.kind in "fiu":
        if isinstance(column, np.ndarray):
            return column
        return column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    written = stripped(column)
    cells = written.str.normalize("NFKC").str.translate(_SPELLINGS)
    cells = cells.str.replace(r"(\d) (\d{3})\b", r"\1\2", regex=True)
    decimal = _column_decimal(table, index, cells)
    grouping = _OTHER_MARK[decimal]
    grouped = cells.str.fullmatch(_GROUPED[grouping].pattern)
    if grouped.any():
        cells = cells.mask(grouped, cells.str.replace(grouping, "", regex=False))
    misplaced = cells.str.contains(grouping, regex=False)
    parsed = pd.to_numeric(cells.str.replace(",", ".", regex=False), errors="coerce")
    wrong = parsed.isna() | misplaced
    if wrong.any():
        row = wrong.idxmax()
        cause = f"has another decimal mark than {decimal!r}"
        raise InputError(
            f"{written[row]!r} on {table.place(row)}, in {table.label(index)}, "
            f"{cause if is_number(written[row]) else 'is not a number'}. "
            "Correct it, leave it empty if it is missing, or choose another column."
        )
    values = np.full(len(column), np.nan)
    values[parsed.index] = parsed.to_numpy(dtype=np.float64)
    return values


def _column_decimal(table: Table, index: int, cells: pd.Series) -> str:
    """The column's decimal mark, unless some cell could be read in two ways."""
    with_mark = {mark: cells.str.contains(mark, regex=False) for mark in _OTHER_MARK}
    marked = cells[with_mark["."] | with_mark[","]]
    proven = decimal_mark(marked.iloc[: 10 * _SAMPLE])
    decimal = proven or table.decimal or "."
    grouping = _OTHER_MARK[decimal]
    doubtful = ~with_mark[decimal] & cells.str.fullmatch(_GROUPED[grouping].pattern)
    # 1,234 is a thousand among 1,234.5 or whole numbers, but may be a slip among 1.233.
    settled = (with_mark["."] & with_mark[","]).any() or (
        table.decimal is not None and not with_mark[decimal].any() and not doubtful.all()
    )
    if doubtful.any() and not settled:
        row = doubtful.idxmax()
        raise InputError(
            f"In {cells[row]!r} on {table.place(row)}, in {table.label(index)}, {grouping!r} may "
            "mark decimals or thousands. Save the file with decimal points and no thousands marks."
        )
    return decimal
