"""CSV files that are safe to open in a spreadsheet."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from diffbayes.saving import replacing


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the whole table or nothing. Text stays text, and numbers stay numbers."""
    cells = table.rename(columns=_cell)
    for name in cells.select_dtypes(exclude=["number", "bool"]):
        # Series.map would turn whole numbers into floats wherever one is missing.
        cells[name] = pd.Series([_cell(value) for value in cells[name]], cells.index, object)
    with replacing(path) as partial:
        cells.to_csv(partial, index=False, lineterminator="\n", errors="backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    text = " ".join(value.splitlines())
    # A spreadsheet would run such a cell as a formula.
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
