"""NumPy and Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd

from diffbayes.data.files.table import Table
from diffbayes.errors import InputError


def read_npy(path: Path) -> Table:
    """Columns that are views of the memory-mapped file."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(
            f"It is not a NumPy array of numbers ({error}). Write it with numpy.save; "
            "arrays of Python objects are never loaded."
        ) from None
    if array.dtype.names is not None and array.ndim == 1:
        return Table([array[name] for name in array.dtype.names], [list(array.dtype.names)])
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise InputError(
            f"It holds {array.dtype} of shape {array.shape}. "
            "Save real numbers, as a series or as a table with one observation in each row."
        )
    if array.ndim == 1 or len(array) == 1:
        return Table([array.reshape(-1)])
    return Table([array[:, column] for column in range(array.shape[1])])


def read_parquet(path: Path) -> Table:
    try:
        frame = pd.read_parquet(path)
    except (ValueError, OSError) as error:
        raise InputError(f"It is not a Parquet file ({error}). Write it again.") from None
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None:
        frame = frame.reset_index(allow_duplicates=True)
    columns = [frame.iloc[:, column] for column in range(frame.shape[1])]
    return Table(columns, [[str(name) for name in frame.columns]])
