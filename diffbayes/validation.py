"""Checks of single arguments, shared by everything that takes options."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from diffbayes.errors import InputError


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(f"{name} is {value!r}; give a whole number from {least} to {most:,}.")
    return int(value)


def positive_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}; give a positive, finite number.")
    return float(value)


def one_of(value: Any, name: str, choices: Sequence[Any]) -> Any:
    chosen = value.lower() if isinstance(value, str) else value
    if not any(
        chosen is choice or (isinstance(chosen, str) and chosen == choice) for choice in choices
    ):
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}.")
    return chosen


def tails(probability: float) -> list[float]:
    """The two quantiles of a central interval."""
    if not 0 < probability < 1:
        raise InputError(f"probability must lie between 0 and 1, not {probability!r}.")
    return [(1 - probability) / 2, (1 + probability) / 2]


def interval(value: Any, name: str) -> tuple[float, float]:
    try:
        low, high = map(float, value)
    except (TypeError, ValueError):
        low = high = math.nan
    if isinstance(value, str) or not -math.inf < low < high < math.inf:
        raise InputError(f"{name} is {value!r}; give two finite numbers (low, high), low first.")
    return low, high
