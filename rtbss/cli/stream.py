"""``rtbss stream``."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import click

from rtbss.cli import common
from rtbss.cli.file_options import DEFAULT_OUTPUT, file_options, show, working

PIPE = Path("-")


@click.command(short_help="Run the live engine on a file or a pipe.")
@click.argument("file", required=False, type=common.PATH, metavar="[FILE or -]")
@click.option(
    "-o",
    "--output",
    type=common.PATH,
    metavar="DIR or -",
    help=f"A folder, or - for raw samples.  [default: - for a pipe, {DEFAULT_OUTPUT} for a file]",
)
@click.option("--mics", type=common.PATH, multiple=True, metavar="FILE...", help="A file per microphone.")
@click.option("--rate", type=int, metavar="HZ", help="The sample rate of a pipe.")
@click.option(
    "--channels",
    type=common.ChannelList(),
    help="How many channels a pipe has; or which of a file's to use, from 1: 2-5.",
)
@click.option(
    "--encoding",
    type=click.Choice(("f32le", "s16le", "s32le")),
    default="f32le",
    show_default=True,
    help="Of raw samples, in and out.",
)
@common.max_sources_option
@common.latency_option
@common.profile_option
@common.frozen_option
@file_options
def stream(
    file: Path | None, output: Path | None, mics: tuple[Path, ...], rate: int | None, encoding: str, **options: Any
) -> None:
    """Separate as `rtbss live` would, with the latency taken out.

    Raw output holds each stem and then the background, at every microphone or, with --mono, at one:

    \b
    ffmpeg -i in.mov -f f32le -ar 48000 -ac 2 - |
      rtbss stream --rate 48000 --channels 2 --sources 3 --mono |
      sox -t f32 -r 48000 -c 4 - out.wav
    """
    if file and mics:
        raise click.UsageError("give either one file or --mics")
    from rtbss.files import RawInput, stream_file, stream_pipe

    piped = not mics and file in (None, PIPE)
    audio: Any = mics or file
    if piped:
        channels = options.pop("channels")
        if not rate or not channels or channels[1:] not in ((), tuple(range(2, channels[-1] + 1))):
            raise click.UsageError("name a file, or describe the pipe: --rate 48000 --channels 2")
        audio = RawInput(cast(BufferedIOBase, sys.stdin.buffer), rate, channels[-1], encoding)
    elif rate:
        raise click.UsageError("--rate describes a pipe; a file is separated at its own rate")
    output = output or (PIPE if piped else Path(DEFAULT_OUTPUT))
    if (piped and sys.stdin.isatty()) or (output == PIPE and sys.stdout.isatty()):
        raise click.UsageError("raw samples need a pipe, not a terminal: name a FILE and -o DIR, or redirect")

    common.announce_compilation()
    with working("Streaming", bar=not piped and output != PIPE) as progress, _ending_on_signals(piped):
        if output != PIPE:
            show(stream_file(audio, output, progress=progress, **options))
            return
        for notice in stream_pipe(audio, cast(BufferedIOBase, sys.stdout.buffer), encoding=encoding, **options):
            common.say(f"Note: {notice}")


@contextlib.contextmanager
def _ending_on_signals(piped: bool) -> Iterator[None]:
    """Take the first signal to stop as the end of a pipe, whose audio cannot be had again."""
    previous = {number: signal.getsignal(number) for number in common.stop_signals() if piped}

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
