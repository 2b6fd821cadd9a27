"""`rtbss calibrate`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rtbss.cli import common
from rtbss.cli.common import PATH, ChannelList, say
from rtbss.cli.devices import device_options
from rtbss.errors import InputError
from rtbss.limits import MAX_SOURCES

if TYPE_CHECKING:
    import numpy as np

Responses = Iterator[tuple["np.ndarray", int]]


@click.command()
@click.argument("takes", nargs=-1, type=PATH, metavar="[TAKE]...")
@click.option(
    "-o", "--output", "folder", type=common.FOLDER, metavar="DIR", help="Where filter_1.wav, ... are written."
)
@device_options
@common.channels_option
@click.option(
    "--sources",
    type=click.IntRange(1, MAX_SOURCES),
    metavar="N",
    help="Positions to carry one loudspeaker to, in turn.",
)
@click.option(
    "--outputs", type=ChannelList(), help="The loudspeaker's output, or one output for each position.  [default: 1]"
)
@click.option("--level", "level_db", type=float, metavar="DB", help="The sweep's peak level.  [default: -12]")
@click.option("--write-sweep", type=common.FILE, metavar="FILE", help="Only write the sweep, to play it elsewhere.")
@click.option("--sweep", type=PATH, metavar="FILE", help="The sweep in the takes, if it is not rtbss's own.")
@click.option("--force", is_flag=True, help="Replace the filters in DIR.")
def calibrate(
    takes: tuple[Path, ...],
    folder: Path | None,
    sources: int | None,
    write_sweep: Path | None,
    sweep: Path | None,
    force: bool,
    **options: Any,
) -> None:
    """Measure the room, for --method mdct --filters.

    Plays a sweep from each source's position and records it, or reads one TAKE of the sweep per position.
    """
    from rtbss.devices import calibration

    given = {name: value for name, value in options.items() if value is not None}
    if write_sweep:
        if takes or folder or sources or sweep or given.keys() - {"level_db"}:
            raise click.UsageError("--write-sweep only writes the sweep, and takes no other option but --level")
        calibration.write_sweep(write_sweep, **given)
        say(f"Play {write_sweep} from each position, record it, and give the takes to `rtbss calibrate`.")
        return
    if not folder:
        raise click.UsageError("say where the filters go, with -o DIR")
    if takes and (given.keys() - {"channels"} or sources not in (None, len(takes))):
        raise click.UsageError("takes were recorded elsewhere, one for each source; only --channels and --sweep apply")
    if sweep and not takes:
        raise click.UsageError("--sweep names the sweep in takes that were recorded elsewhere")
    outputs = given.get("outputs", (1,))
    if not takes and not (sources or "outputs" in given):
        raise click.UsageError("give the number of positions with --sources, or the takes to read")
    if len(outputs) > 1 and sources not in (None, len(outputs)):
        raise click.UsageError(f"{sources} sources need one output, or one each, not {len(outputs)}")
    if max(len(takes), len(outputs)) > MAX_SOURCES:
        raise click.UsageError(f"there can be up to {MAX_SOURCES} sources")

    if takes:
        responses: Responses = (calibration.response_from_file(take, given.get("channels"), sweep) for take in takes)
    else:
        responses = _measure(sources or len(outputs), outputs, given)
    _save(responses, folder, force)


def _measure(sources: int, outputs: tuple[int, ...], options: dict[str, Any]) -> Responses:
    from rtbss.devices import Calibrator
    from rtbss.devices.hosts.patch import listed

    carried = len(outputs) < sources
    with Calibrator(**options) as calibrator:
        for number in range(1, sources + 1):
            if carried:
                _pause(f"Put the loudspeaker where source {number} will be")
            while True:
                say(f"Source {number}: playing the sweep. Keep still until it has died away.")
                try:
                    response = calibrator.measure(outputs[0 if carried else number - 1])
                    break
                except InputError as error:
                    refusal = f"source {number} (inputs {listed(calibrator.channels)}): {error}"
                    if not (sys.stdin and sys.stdin.isatty()):
                        raise InputError(refusal) from error
                    say(f"Not usable, {refusal}.")
                    _pause("To try again, put that right")
            yield response, calibrator.sample_rate
        say(f"The microphones are inputs {listed(calibrator.channels)}.")


def _pause(instruction: str) -> None:
    say(f"{instruction}, and press Enter.")
    if not (sys.stdin and sys.stdin.readline()):
        raise InputError("nobody is there to press Enter; with a loudspeaker per source, name them in --outputs")


def _save(responses: Responses, folder: Path, force: bool) -> None:
    """Only a whole set appears, and old filters go only once it is there."""
    from rtbss.storage.names import FILTER_FILE, filter_file
    from rtbss.storage.publishing import FileSet
    from rtbss.storage.writing import write_audio

    filters = FileSet(folder, FILTER_FILE)
    if filters.found and not force:
        raise InputError(f"{folder / min(filters.found)} exists; --force replaces the filters there")
    widths = []
    with filters.replacing() as stage:
        for number, (response, rate) in enumerate(responses, 1):
            widths.append(response.shape[1])
            if widths[-1] != widths[0]:
                raise InputError(f"take {number} has {widths[-1]} channels, and take 1 has {widths[0]}")
            write_audio(stage(filter_file(number)), response, rate)
            say(f"Source {number}: a response of {1000 * len(response) / rate:.0f} ms.")
    for number in range(1, len(widths) + 1):
        click.echo(common.printable(folder / filter_file(number)))
