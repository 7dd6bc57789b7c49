"""What all layers share about arrays."""

from typing import Any, TypeAlias

import numpy as np

# NumPy's when they are prepared, and JAX's once they are traced or on a device.
AnyArray: TypeAlias = Any


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many rows, evenly spread from the first to the last."""
    return rows[np.unique(np.linspace(0, len(rows) - 1, most).astype(int))]
