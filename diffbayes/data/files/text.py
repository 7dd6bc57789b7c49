"""Text files as comments and rows, and the rows as parsed columns."""

import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from diffbayes.data.files.cells import MISSING, SPREADSHEET_ERRORS
from diffbayes.errors import InputError

WHITESPACE = r"\s+"
_NOT_AN_ERROR = "(?!" + "|".join(re.escape(error[1:]) for error in SPREADSHEET_ERRORS) + ")"
# It starts with a line end, not ^, so that the search skips from one line to the next.
_COMMENT = re.compile(rf'\n[ \t]*((?:"?#{_NOT_AN_ERROR}|[@%&!]|//|```)[^\n]*)')
_TRAILING_COMMENT = re.compile(rf"#{_NOT_AN_ERROR}[^\n]*")


class Block(NamedTuple):
    """Consecutive lines that are not comments, and the comments just above them."""

    comments: list[str]
    first_line: int
    text: str

    @property
    def lines(self) -> np.ndarray:
        return self.first_line + np.arange(self.text.count("\n") + 1)


def read_text(path: Path) -> str:
    """The file's text, with any line ends as \\n."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"It is not UTF-8 text (at byte {error.start + 1}). Save it as UTF-8 text."
        ) from None


def split_blocks(text: str) -> list[Block]:
    text = "\n" + text.rstrip("\n")
    blocks: list[Block] = []
    comments: list[str] = []
    line, position = 1, 0
    # Most files have comments at the top only, and single characters are found much faster.
    end = text.find("\n", max(text.rfind(mark) for mark in "#@%&!/`") + 1)
    for match in _COMMENT.finditer(text, 0, end if end >= 0 else len(text)):
        if match.start() > position:
            blocks.append(Block(comments, line, text[position + 1 : match.start()]))
            comments, line = [], line + text.count("\n", position, match.start())
        comments.append(match[1])
        line, position = line + 1, match.end()
    if position < len(text):
        blocks.append(Block(comments, line, text[position + 1 :]))
    return blocks


def join_blocks(blocks: Sequence[Block]) -> tuple[str, np.ndarray]:
    """The text of the blocks, and the number in the file of each of its lines."""
    text = "\n".join(block.text for block in blocks)
    return text, np.concatenate([block.lines for block in blocks])


def without_trailing_comments(text: str) -> str:
    return _TRAILING_COMMENT.sub("", text) if "#" in text else text


def parse_rows(
    text: str, lines: np.ndarray, separator: str, width: int, decimal: str = "."
) -> pd.DataFrame:
    """One row of `width` cells for each line, blank lines included."""
    # A full first row stops pandas from taking surplus cells for an index, or dropping them.
    first_row = (" " if separator == WHITESPACE else separator).join(["NaN"] * width)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(f"{first_row}\n{text}\n".encode()),
                sep=separator,
                header=None,
                decimal=decimal,
                na_values=list(MISSING),
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
    except pd.errors.ParserError as error:
        found = re.search(r"in line (\d+), saw (\d+)", str(error))
        if found is None:
            raise InputError(f"It is not a table ({error}). Check its quotation marks.") from None
        raise InputError(
            f"Line {lines[int(found[1]) - 2]} has {found[2]} cells, where the table has {width} "
            "columns. Correct it, or start it with # to skip it."
        ) from None
    if len(frame) != len(lines) + 1:
        raise InputError("A quoted cell runs over several lines. Keep each row on one line.")
    return frame.iloc[1:].reset_index(drop=True)


def unfinished_rows(frame: pd.DataFrame, text: str) -> dict[int, str]:
    """The text of each row whose last cell is absent or missing, by row."""
    rows = np.flatnonzero(frame.iloc[:, -1].isna()).tolist()
    if not rows:
        return {}
    encoded = f"\n{text}\n".encode()
    ends = np.flatnonzero(np.frombuffer(encoded, dtype=np.uint8) == ord("\n"))
    return {row: encoded[ends[row] + 1 : ends[row + 1]].decode() for row in rows}
