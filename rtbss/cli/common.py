"""Options and terminal output that the commands share."""

import functools
import re
import signal
import sys
from pathlib import Path
from typing import Any

import click

from rtbss.limits import MAX_SOURCES
from rtbss.methods import METHODS
from rtbss.storage.names import UNPRINTABLE

LIST_OPTIONS = ("--filters", "--mics")  # these take every value up to the next option
PATH = click.Path(path_type=Path, readable=False)  # unchecked: the files layer says what is wrong
FORMAT = click.Choice(("wav", "wav24", "wav16", "flac", "flac16"))


class ChannelList(click.ParamType):
    """``2-5`` or ``1,3,6-8``, as a tuple of channel numbers that count from 1."""

    name = "list"

    def __init__(self, noun: str = "channel") -> None:
        self._noun = noun

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, ...]:
        if isinstance(value, tuple):
            return value
        numbers: list[int] = []
        for part in value.split(","):
            span = re.fullmatch(r"\s*(\d{1,4})\s*(?:-\s*(\d{1,4})\s*)?", part)
            if not span or not 1 <= int(span[1]) <= int(span[2] or span[1]):
                self.fail(f"{value!r} is not a list of {self._noun}s from 1 up, such as 2-5 or 1,3,4", param, ctx)
            numbers += range(int(span[1]), int(span[2] or span[1]) + 1)
        if len(set(numbers)) < len(numbers):
            self.fail(f"{value!r} names a {self._noun} twice", param, ctx)
        return tuple(numbers)


class Destination(click.Path):
    """A path to write to. A lone ``-`` means standard output to most programs, so it is not taken for a name."""

    def __init__(self, refusal: str) -> None:
        super().__init__(path_type=Path, readable=False)
        self._refusal = refusal

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-":
            self.fail(self._refusal, param, ctx)
        return super().convert(value, param, ctx)


FOLDER = Destination("this command writes a folder, not standard output; `rtbss stream` can write to -")
FILE = Destination("name a file; this cannot go to standard output")

sources_option = click.option(
    "--sources", type=click.IntRange(1, MAX_SOURCES), metavar="N", help="Number of sources; counted if left out."
)
max_sources_option = click.option(
    "--max-sources",
    type=click.IntRange(1, MAX_SOURCES),
    default=4,
    show_default=True,
    metavar="N",
    help="Stems to keep ready while counting.",
)
method_option = click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    default="wiener",
    show_default=True,
    help="mask is the quickest; mdct models the room, and can use --filters. The last two are the papers' own, "
    "for files only.",
)
filters_option = click.option(
    "--filters",
    type=PATH,
    multiple=True,
    metavar="FILE...",
    help="Known room responses for mdct or leglaive2017: one multichannel file per source.",
)
latency_option = click.option(
    "--latency",
    "latency_ms",
    type=float,
    metavar="MS",
    help="Algorithmic latency; longer separates better.  [default: the method's own]",
)
reduction_option = click.option(
    "--reduction", "reduction_db", type=float, metavar="DB", help="Cut the bleed by no more than this."
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, metavar="N", help="Random start."
)
profile_option = click.option(
    "--profile", type=PATH, metavar="FILE", help="A saved profile or an earlier result, whose people keep their stems."
)
save_profile_option = click.option(
    "--save-profile", type=FILE, metavar="FILE", help="Save what was learned about the room."
)
frozen_option = click.option("--frozen/--no-frozen", help="Keep --profile as it is, and learn nothing.")
channels_option = click.option("--channels", type=ChannelList(), help="Input channels to use, from 1: 2-5 or 1,3,4.")
track_option = click.option("--track", type=ChannelList("track"), help="A video's audio tracks to read, from 1: 2,3.")


def printable(text: object) -> str:
    """`text` on one line, with everything that a terminal would obey spelled out."""
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def say(text: object) -> None:
    """Print one line to standard error, which stays free when audio goes to standard output."""
    click.echo(printable(text), file=sys.stderr)  # a progress bar replaces sys.stderr while it shows


def stop_signals() -> list[signal.Signals]:
    """Those that ask a run to end. What is ignored, as under nohup, stays so, but for Ctrl-C."""
    known = (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP", "SIGBREAK"))
    return [signal.SIGINT, *(number for number in known if number and signal.getsignal(number) != signal.SIG_IGN)]


@functools.cache
def announce_compilation() -> None:
    """From now on, say so once if a kernel has to be compiled. Loading one from the cache is silent."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _event: event.Event) -> None:
            if not self.said:
                self.said = True
                say("Compiling for this computer. Each part is compiled once, so later runs start quickly.")

        def on_end(self, _event: event.Event) -> None:
            pass

    event.register("numba:compile", Announcer())
