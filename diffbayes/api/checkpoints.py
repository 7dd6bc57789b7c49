"""Resuming a fit. Sampling is deterministic, so its costly steps are stored and replayed."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from diffbayes import __version__
from diffbayes.data.frame import CHUNK
from diffbayes.data.observations import Observations
from diffbayes.saving import replacing


class Journal:
    """The steps of one fit, as files in a folder that other fits may share."""

    def __init__(self, folder: str | os.PathLike[str], key: str):
        self.folder, self.key, self.count = Path(folder).expanduser(), key, 0

    def recall(self, step: Callable[[], list[Any]]) -> list[Any]:
        self.count += 1
        path = self.folder / f"{self.key}-{self.count}.npz"
        if path.exists():
            with np.load(path) as stored:
                return list(stored.values())
        arrays = step()
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, *arrays)
        return arrays

    def clear(self) -> None:
        for path in self.folder.glob(f"{self.key}-*.npz"):
            path.unlink()
        with suppress(OSError):  # it holds other files
            self.folder.rmdir()


def fingerprint(observations: Observations, settings: dict[str, Any]) -> str:
    """Changes with anything that changes the draws."""
    digest = hashlib.sha256(json.dumps([__version__, settings], sort_keys=True).encode())
    frame = observations.frame
    for series, bias in zip(observations.series, observations.biases, strict=True):
        digest.update(repr((len(series), series.dt, frame)).encode())
        energy = bias and observations.energy(bias, np.linspace(frame.low, frame.high, 257))
        for array in (series.values, series.times, energy):
            for start in range(0, 0 if array is None else len(array), CHUNK):  # type: ignore[arg-type]
                digest.update(array[start : start + CHUNK].tobytes())  # type: ignore[index]
    return digest.hexdigest()[:20]
