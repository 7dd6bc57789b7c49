"""The one error that bad input raises."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy."""


@contextmanager
def naming_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever goes wrong in reading becomes an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None
    except OSError as error:
        raise InputError(
            f"{error.filename or os.fspath(path)} cannot be read: {error.strerror or error}. "
            "Check the path."
        ) from None
