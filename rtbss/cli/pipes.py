"""Audio on standard input, for `rtbss separate -` and `rtbss stream`."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from rtbss.cli import common

if TYPE_CHECKING:
    from rtbss.files import RawInput, WavInput

PIPE = Path("-")


@contextlib.contextmanager
def standard_input(piped: bool, options: dict[str, Any], encoding: str) -> Iterator["RawInput | WavInput | None"]:
    """The pipe, if the input is `piped`. What describes it is taken out of `options`."""
    rate, count = options.pop("rate"), options.pop("pipe_channels")
    if not piped:
        if (rate, count) != (None, None):
            raise click.UsageError(
                "--rate and --pipe-channels describe a raw pipe; --output-rate sets that of the stems"
            )
        yield None
        return
    if sys.stdin.isatty():
        raise click.UsageError("name a file, or send WAV or raw samples (--rate 48000 --channels 2) through a pipe")
    if rate is not None and count is None:
        channels = options.pop("channels")
        if len(channels or ()) != 1:  # 1-4 may as well be four of six
            raise click.UsageError(
                "say how many channels the pipe has: --channels 2, or --pipe-channels 6 --channels 2-5"
            )
        [count] = channels
    if rate is None and count is not None:
        raise click.UsageError("a raw pipe also needs its --rate")
    if rate is None and len(options["channels"] or ()) == 1:
        raise click.UsageError(
            "a raw pipe also needs its --rate; WAV states its own channels, and --channels chooses two or more, as 2-5"
        )
    from rtbss.files import RawInput, WavInput

    stream = cast(BufferedIOBase, sys.stdin.buffer)
    with _ending_on_signals():
        yield WavInput(stream) if rate is None else RawInput(stream, rate, count, encoding)


@contextlib.contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Take the first signal to stop as the end of a pipe, whose audio cannot be had again."""
    previous = {number: signal.getsignal(number) for number in common.stop_signals()}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def end_input(*_: object) -> None:
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        restore()

    for number in previous:
        signal.signal(number, end_input)
    try:
        yield
    finally:
        restore()
