"""Sparse linear maps with the same number of entries in every row."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class Stencil(NamedTuple):
    """A sparse linear map: row i is the sum of `weights[i] * values[index[i]]`."""

    index: np.ndarray  # type: ignore[assignment]  # hides tuple.index
    weights: np.ndarray

    def matrix(self, nodes: int) -> csr_array:
        rows, width = self.index.shape
        starts = np.arange(rows + 1, dtype=np.int32) * width
        return csr_array((self.weights.ravel(), self.index.ravel(), starts), shape=(rows, nodes))
