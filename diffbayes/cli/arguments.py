"""Parsing words into values. Checking them is left to the code that Python callers reach too."""

import re
import tomllib
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NoReturn

from diffbayes.errors import InputError


class Parser(ArgumentParser):
    """Mistakes raise `InputError`, and any negative number is a value."""

    def __init__(self, **settings: Any):
        super().__init__(allow_abbrev=False, **settings)
        # Left to itself, argparse takes -1e-3 for a flag.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def parse_command(self, words: Sequence[str]) -> Namespace:
        """Files and flags may come in any order. A misspelt flag names the nearest right one."""
        arguments, unknown = self.parse_known_intermixed_args(words)
        if unknown:
            word = unknown[0].partition("=")[0]
            if nearest := get_close_matches(word, self._option_string_actions, n=1, cutoff=0.7):
                raise InputError(f"There is no option {word}. Did you mean {nearest[0]}?")
            self.error(f"{word} is not expected")
        return arguments


def number(word: str) -> int | float | str:
    """The number that a word spells. Any other word is kept, for the option's own check."""
    with suppress(ValueError):
        return int(word)
    with suppress(ValueError):
        return int(float(word)) if float(word).is_integer() else float(word)
    return word


def assignment(word: str) -> tuple[str, Any]:
    """NAME=VALUE, where the value is as in a configuration file, and text needs no quotes."""
    name, equals, value = (part.strip() for part in word.partition("="))
    if not equals:
        raise ArgumentTypeError(f"{word!r} is not NAME=VALUE")
    with suppress(tomllib.TOMLDecodeError):
        return name.replace("-", "_"), tomllib.loads(f"value = {value}")["value"]
    return name.replace("-", "_"), number(value)
