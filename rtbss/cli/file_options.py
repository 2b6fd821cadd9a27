"""What the commands that write a folder of stems share."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from rtbss.cli import common
from rtbss.interrupts import raising

if TYPE_CHECKING:
    from rtbss.files import Outcome

DEFAULT_OUTPUT = "stems"

positions_option = click.option(
    "--positions", type=common.PATH, metavar="FILE", help="For azimuths: a line of x y z in metres for each microphone."
)
ambix_option = click.option("--ambix", is_flag=True, help="For azimuths: the channels are AmbiX.")

_OPTIONS = (
    click.option("--join", is_flag=True, help="The files are consecutive parts of one recording."),
    common.channels_option,
    click.option("--rate", type=int, metavar="HZ", help="The sample rate of a raw pipe; a WAV pipe needs none."),
    click.option(
        "--pipe-channels",
        type=int,
        metavar="N",
        help="How many channels a raw pipe has. Without it, --channels N says so, and all are used.",
    ),
    click.option(
        "--encoding",
        type=click.Choice(("f32le", "s16le", "s32le")),
        default="f32le",
        show_default=True,
        help="Of raw samples.",
    ),
    click.option("--start", type=float, default=0.0, metavar="SECONDS", help="Skip this much of the input."),
    click.option("--duration", type=float, metavar="SECONDS", help="Use only this much of the input."),
    common.track_option,
    common.sources_option,
    common.method_option,
    common.filters_option,
    common.seed_option,
    click.option(
        "--format",
        type=common.FORMAT,
        default="wav",
        help="Float WAV, the default, cannot clip. The others share one gain where needed.",
    ),
    click.option("--output-rate", type=int, metavar="HZ", help="Of the stems, such as 16000.  [default: the input's]"),
    click.option("--mono", is_flag=True, help="Write each stem at its strongest microphone only."),
    click.option("--dry", is_flag=True, help="Also write each source without the room (mdct, leglaive2017)."),
    click.option("--report", is_flag=True, help="Also write report.html, to look and listen."),
    positions_option,
    ambix_option,
    common.profile_option,
    common.save_profile_option,
    click.option("--force", is_flag=True, help="Replace an earlier result."),
)


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, which have the names of the Python keywords."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextlib.contextmanager
def working(description: str, bar: bool = True) -> Iterator[Callable[[float], object] | None]:
    """Show a progress bar if there is a terminal, and let SIGTERM tidy up as Ctrl-C does."""
    previous = signal.signal(signal.SIGTERM, raising(SystemExit(128 + signal.SIGTERM)))
    try:
        common.announce_compilation()
        if not (bar and sys.stderr.isatty()):
            yield None
            return
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn

        # The bar never quite fills, so that the spinner turns on while the files are converted.
        columns = SpinnerColumn(), *Progress.get_default_columns()
        with Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
        ) as display:
            task = display.add_task(description, total=1)
            yield lambda part: display.update(task, completed=0.999 * part)
    finally:
        signal.signal(signal.SIGTERM, previous)


def show(outcome: "Outcome", output_is_taken: bool = False) -> None:
    """Print what became of one recording: a failure or notices to standard error, the rest to output."""
    from rtbss.storage.failures import label_of

    if outcome.status == "failed":
        common.say(f"Error: {outcome.error}")
        return
    label = label_of(outcome.inputs) or "the pipe"
    sources = outcome.summary["sources"]
    if outcome.status == "skipped":
        found = "skipped, already done"
    elif shares := [f"{each.get('name') or ''} {each['share']:.0%}".lstrip() for each in sources if each["share"]]:
        found = f"{len(shares)} source{'s' * (len(shares) > 1)} ({', '.join(shares)})"
    else:
        found = "no source found, so all of it is background"
    click.echo(
        common.printable(f"{label}: {found} -> {outcome.folder}"), file=sys.stderr if output_is_taken else sys.stdout
    )
    for notice in outcome.summary["notices"] if outcome.status == "done" else ():
        common.say(f"  Note: {notice}")
