"""Python files that define `model`: a `Diffusion`, or a function that returns one."""

import inspect
import json
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from diffbayes.api.options import refuse_unknown
from diffbayes.data.files.text import read_text
from diffbayes.errors import InputError, naming_file

if TYPE_CHECKING:
    from diffbayes.curves.diffusion import Diffusion

_NEEDED = "Define `model` as a diffbayes.Diffusion, or as a function that returns one."


@dataclass(frozen=True)
class ModelFile:
    """It holds the file's text, so that it can be run where the file is not."""

    path: Path
    source: str

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        with naming_file(path):
            return cls(path, read_text(path))

    def diffusion(self, parameters: Mapping[str, Any]) -> "Diffusion":
        """Equal calls give the same object, so that jobs share its compiled code."""
        return _build(self, json.dumps(parameters, sort_keys=True))

    def simulate(
        self, parameters: Mapping[str, Any], n: int, dt: float, seed: int, x0: float | None
    ) -> np.ndarray:
        model = self.diffusion(parameters)
        with _blamed_on(self.path):  # a Diffusion first calls its functions here
            return model.simulate(n, dt, seed, x0)


@lru_cache(maxsize=8)
def _build(file: ModelFile, parameters: str) -> "Diffusion":
    from diffbayes.curves.diffusion import Diffusion
    from diffbayes.runtime import numerics

    module = sys.modules["diffbayes_model"] = ModuleType("diffbayes_model")
    module.__file__ = str(file.path)
    with numerics(), _blamed_on(file.path):
        exec(compile(file.source, file.path, "exec"), vars(module))
        if not hasattr(module, "model"):
            raise InputError(f"{file.path} has no `model`. {_NEEDED}")
        model = module.model
        if callable(model):
            model = _call(model, json.loads(parameters), file)
        elif parameters != "{}":
            raise InputError(
                f"`model` in {file.path} takes no parameters. Leave them out, or make it a "
                "function of them that returns a Diffusion."
            )
    if not isinstance(model, Diffusion):
        raise InputError(f"`model` in {file.path} gives a {type(model).__name__}. {_NEEDED}")
    return model


def _call(function: Any, parameters: dict[str, Any], file: ModelFile) -> Any:
    if _is_numpyro_model(function):
        raise InputError(
            f"`model` in {file.path} is a NumPyro model, which has unknown parameters and cannot "
            f"be simulated. {_NEEDED}"
        )
    signature = inspect.signature(function)
    if all(each.kind is not each.VAR_KEYWORD for each in signature.parameters.values()):
        refuse_unknown(parameters, signature.parameters, "model parameter")
    try:
        signature.bind(**parameters)
    except TypeError as error:
        raise InputError(f"`model` in {file.path} is {error}. Give it as a parameter.") from None
    return function(**parameters)


def _is_numpyro_model(function: Any) -> bool:
    """It draws with NumPyro, and seeds nothing itself."""
    names = set(function.__code__.co_names) if inspect.isfunction(function) else set()
    used = (function.__globals__.get(name) for name in names)
    homes = {*names, *(str(getattr(thing, "__module__", "")).split(".")[0] for thing in used)}
    return "numpyro" in homes and "seed" not in names


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    """An error in the user's own code is bad input, and names its line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        if isinstance(error, SyntaxError) and error.filename == str(path):
            lines = [error.lineno]
        if not lines:
            raise
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{path} fails on line {lines[-1]} with {type(error).__name__}: {cause}. Correct it."
        ) from None
