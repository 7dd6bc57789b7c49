"""One observed series, with what its source said about it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Series:
    """Values in the order observed. NaN marks a missing one.

    Attributes:
        values: Shape (n,). It may be memory-mapped.
        dt: The step between values, when it is even.
        times: One time for each value, when it is not.
        name: What the values are, for labels.
        time_unit: The unit of `dt` and `times`, when the source names one.
        period: The ends of the circle, when the source says that the values are angles.
        notes: Sentences on what was done or noticed while reading.
    """

    values: np.ndarray
    dt: float | None = None
    times: np.ndarray | None = None
    name: str = "x"
    time_unit: str | None = None
    period: tuple[float, float] | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)
