"""One line for anything that went wrong with a file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rtbss.errors import InputError


def describe(error: BaseException) -> str:
    """What to tell the user: the file, where the error knows it, and the cause."""
    if isinstance(error, OSError) and error.strerror:
        has_file = isinstance(error.filename, str | bytes | os.PathLike)
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if has_file else error.strerror
    if isinstance(error, InputError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def label_of(paths: Iterable[os.PathLike[str]]) -> str:
    """How a message names the files of one take."""
    return " + ".join(map(str, paths))


def named(label: str, message: str) -> str:
    """`message` after `label`, unless it starts with one of those files already."""
    openings = tuple(name + end for name in label.split(" + ") for end in (": ", " and ", " + "))
    return message if message.startswith(openings) else f"{label}: {message}"


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Put `label` before the message of an `InputError` from code that knows nothing of files."""
    try:
        yield
    except InputError as error:
        raise InputError(named(label, str(error))) from error
