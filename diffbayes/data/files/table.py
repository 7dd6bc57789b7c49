"""A file's columns, and how a user picks one."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from diffbayes.errors import InputError

UNIT_IN_BRACKETS = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]$")
_MOST_CHOICES_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Table:
    """Columns as they were parsed, with what the file says about them.

    Attributes:
        columns: NumPy arrays or pandas Series, of one length.
        headers: Rows of names, the likeliest first. A file may have none, or several.
        lines: The line of a text file that each row is on.
        empty: Marks the rows with nothing in any cell.
        header_rows: The rows that follow a repeated header.
        decimal: The decimal mark, when some number in the file settles it.
        time: The column that the format defines as time.
        time_unit: Its unit, when the file states one.
        restartable: The format is a simulation's, which appends to a file after a restart.
        periods: The ends of the circle, by column name.
        auxiliary: Columns that describe a bias, and are not the series unless asked for.
    """

    columns: list[Any]
    headers: list[list[str]] = field(default_factory=list)
    lines: np.ndarray | None = None
    empty: np.ndarray | None = None
    header_rows: tuple[int, ...] = ()
    decimal: str | None = None
    time: int | None = None
    time_unit: str | None = None
    restartable: bool = False
    periods: dict[str, tuple[float, float]] = field(default_factory=dict)
    auxiliary: frozenset[int] = frozenset()
    notes: tuple[str, ...] = ()

    def name(self, index: int) -> str:
        """The column's name; empty when it has none."""
        return self.headers[0][index] if self.headers else ""

    def label(self, index: int) -> str:
        return f"column {self.name(index)!r}" if self.name(index) else f"column {index + 1}"

    def place(self, row: int | np.integer) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def choices(self, indices: list[int] | None = None) -> str:
        """The columns, by number and name, for a message."""
        listed = range(len(self.columns)) if indices is None else indices
        shown = [f"{index + 1} {self.name(index)}".strip() for index in listed]
        if len(shown) > _MOST_CHOICES_SHOWN:
            shown[_MOST_CHOICES_SHOWN - 1 : -1] = ["..."]
        return ", ".join(shown)

    def find(self, choice: str | int) -> int:
        """The index of a column given by name, or by number from 1."""
        if isinstance(choice, bool) or not isinstance(choice, str | int | np.integer):
            raise InputError(f"A column is a name or a number from 1, not {choice!r}.")
        if isinstance(choice, str):
            matches = self._named(choice.strip())
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise InputError(
                    f"Several columns are named {choice!r}. "
                    f"Choose one by number: {self.choices(matches)}."
                )
        if str(choice).strip().isdecimal() and 1 <= int(choice) <= len(self.columns):
            return int(choice) - 1
        unnamed = "" if self.headers else " The columns have no names."
        raise InputError(
            f"There is no column {choice!r}.{unnamed} "
            f"Choose by name, or by number from 1: {self.choices()}."
        )

    def _named(self, wanted: str) -> list[int]:
        spellings: list[tuple[Callable[[str], str], str]] = [
            (str, wanted),
            (str.casefold, wanted.casefold()),
            (bare_name, wanted.casefold()),
            (_without_spacing, _without_spacing(wanted)),
        ]
        for normalise, target in spellings:
            for names in self.headers:
                matches = [i for i, name in enumerate(names) if name and normalise(name) == target]
                if matches:
                    return matches
        return []


def _without_spacing(name: str) -> str:
    return re.sub(r"[\s_]", "", name).casefold()


def bare_name(name: str) -> str:
    """A name in lower case and without its unit: "Time (ps)" is "time"."""
    return UNIT_IN_BRACKETS.sub("", name).casefold()
