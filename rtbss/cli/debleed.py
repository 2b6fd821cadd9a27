"""``rtbss debleed``."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rtbss.cli import common
from rtbss.cli.file_options import working

if TYPE_CHECKING:
    from rtbss.files import Cleaned, CleanedChannel

_UNCHANGED = {
    "mix": "a mix of other channels",
    "repeat": "the same as an earlier track",
    "silent": "silent",
    "unrelated": "shares no sound with the others",
}


@click.command(short_help="Take the other voices out of each person's microphone.")
@click.argument("paths", nargs=-1, required=True, type=common.PATH, metavar="FILE...")
@click.option(
    "-o", "--output", type=common.FOLDER, default="clean", show_default=True, metavar="DIR", help="Where the tracks go."
)
@common.reduction_option
@common.track_option
@click.option("--force", is_flag=True, help="Replace files in DIR. An input is never replaced.")
def debleed(paths: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Write each track to DIR under its own name, with only its own person's voice.

    Give a file for each microphone, a polyphonic file, a multi-track video, or a folder of one session. Tracks from
    separate recorders are aligned by their sound. Each keeps its format, length, timeline and metadata.
    """
    with working("Cleaning") as progress:
        from rtbss.files import debleed_files

        cleaned = debleed_files(paths, output, progress=progress, **options)
    for line in _account(cleaned):
        click.echo(common.printable(line), file=sys.stdout)
    for notice in cleaned.notices:
        common.say(f"Note: {notice}")


def _account(cleaned: "Cleaned") -> list[str]:
    lines = []
    for track in cleaned.tracks:
        lines.append(f"{track.name} -> {track.output or 'not written'}")
        if track.timing and track.reference and (timing := track.timing.describe(track.reference)):
            lines.append(f"  {timing}")
        told = [_verdict(channel, cleaned.people) for channel in track.channels]
        if len(set(told)) == 1:
            lines.append(f"  {told[0]}")
        else:
            lines += (f"  channel {number}: {text}" for number, text in enumerate(told, 1))
    if cleaned.people:
        lines.append(f"{cleaned.people} {'people' if cleaned.people > 1 else 'person'} found")
    return lines


def _verdict(channel: "CleanedChannel", found: int) -> str:
    if channel.role in _UNCHANGED:
        return f"{_UNCHANGED[channel.role]}, so not cleaned"
    people = [f"person {k + 1}" + " (who has no microphone)" * (k in channel.guests) for k in channel.owners]
    nobody = "a spare microphone, with nobody at it" if found else "no owner was found"
    whose = f"keeps {' and '.join(people)}" if people else nobody
    if channel.bleed_db is None or channel.cut_db is None:
        return f"{whose}; no bleed removed"
    level, cut = round(channel.bleed_db), round(channel.cut_db)  # a float would print as -0
    return f"{whose}; removed bleed at {level} dB, {cut} dB quieter while others talk"
