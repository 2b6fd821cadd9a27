"""``rtbss stream``."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from rtbss.cli import common
from rtbss.cli.file_options import DEFAULT_OUTPUT, file_options, show, working
from rtbss.cli.pipes import PIPE, standard_input

if TYPE_CHECKING:
    from rtbss.signal.turns import TurnEvent


@click.command(short_help="Run the live engine on a file or a pipe.")
@click.argument("files", nargs=-1, type=common.PATH, metavar="[FILE or -]")
@click.option(
    "-o",
    "--output",
    type=common.PATH,
    metavar="DIR or -",
    help=f"A folder, or - for raw samples.  [default: - for a pipe, {DEFAULT_OUTPUT} for a file]",
)
@click.option("--mics", type=common.PATH, multiple=True, metavar="FILE...", help="A file per microphone.")
@click.option("--events", type=common.PATH, metavar="FILE or -", help="Write who starts and stops, as JSON lines.")
@common.max_sources_option
@common.latency_option
@common.frozen_option
@click.option("--debleed", is_flag=True, help="Output k is input k, less the other people's voices.")
@common.reduction_option
@file_options
def stream(
    files: tuple[Path, ...],
    output: Path | None,
    mics: tuple[Path, ...],
    events: Path | None,
    encoding: str,
    **options: Any,
) -> None:
    """Separate as `rtbss live` would, with the latency taken out.

    Raw output holds each stem and then the background, at every microphone or, with --mono, at one:

    \b
    ffmpeg -i in.mov -f wav - |
      rtbss stream --sources 3 --mono --output-rate 16000 --events turns.jsonl |
      sox -t f32 -r 16000 -c 4 - out.wav
    """
    if (mics and (files or options["join"])) or (files[1:] and (PIPE in files or not options["join"])):
        raise click.UsageError("give one file or pipe, consecutive files with --join, or --mics")
    piped = not mics and files in ((), (PIPE,))
    output = output or (PIPE if piped else Path(DEFAULT_OUTPUT))
    if output == PIPE and sys.stdout.isatty():
        raise click.UsageError("raw samples need a pipe, not a terminal: name a FILE and -o DIR, or redirect")
    if output == events == PIPE:
        raise click.UsageError("the samples take standard output, so give --events a file, or add -o DIR")
    with (
        working("Streaming", bar=not piped and output != PIPE) as progress,
        standard_input(piped, options, encoding) as pipe,
        _event_lines(events, mics or files, options) as options["on_event"],
    ):
        from rtbss.files import stream_file, stream_pipe

        audio = pipe or mics or files
        if output != PIPE:
            show(stream_file(audio, output, progress=progress, **options), output_is_taken=events == PIPE)
            return
        for notice in stream_pipe(audio, cast(BufferedIOBase, sys.stdout.buffer), encoding=encoding, **options):
            common.say(f"Note: {notice}")


@contextlib.contextmanager
def _event_lines(
    path: Path | None, inputs: tuple[Path, ...], options: dict[str, Any]
) -> Iterator[Callable[["TurnEvent"], None] | None]:
    """Writes each event at once. A reader that leaves does not end the stream, whose audio may be the only copy."""
    if path is None:
        yield None
        return
    import rtbss

    names = rtbss.Profile.load(options["profile"]).names if options["profile"] and not options["debleed"] else {}
    if path != PIPE and path.is_file() and path.stat().st_size:
        read = (*inputs, *options["filters"], options["profile"], options["positions"])
        if any(each and each.exists() and path.samefile(each) for each in read):
            raise click.UsageError(f"{path}: the events would replace this input")
        if not options["force"]:
            raise click.UsageError(f"{path} exists; --force replaces it")

    file, failed = click.open_file(str(path), "w", encoding="ascii"), False

    def write(event: "TurnEvent") -> None:
        nonlocal failed
        line = {"time": round(event.time, 3), "event": event.kind, "source": event.stem + 1}
        try:
            if not failed:
                print(json.dumps(line | {"name": names.get(event.stem)}), file=file, flush=True)
        except OSError as error:
            failed = True
            common.say(f"Note: no more events can be written ({error.strerror}); the stream goes on")

    try:
        yield write
    finally:
        with contextlib.suppress(OSError), file:
            pass
