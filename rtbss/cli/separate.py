"""``rtbss separate``."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from rtbss.cli import common
from rtbss.cli.file_options import DEFAULT_OUTPUT, file_options, show, working


@click.command(short_help="Separate recordings: files, or whole folders.")
@click.argument("inputs", nargs=-1, type=common.PATH, metavar="[FILE or FOLDER]...")
@click.option(
    "-o",
    "--output",
    type=common.PATH,
    default=DEFAULT_OUTPUT,
    show_default=True,
    metavar="DIR",
    help="Each recording gets a folder in here.",
)
@click.option(
    "--mics",
    type=common.PATH,
    multiple=True,
    metavar="FILE...",
    help="One take as a file per microphone; or folders that each hold one take.",
)
@common.channels_option
@file_options
@click.option("--fixed-filters", is_flag=True, help="Do not let --method leglaive2017 adapt the --filters.")
@click.option("-j", "--jobs", type=int, metavar="N", help="Recordings at once.  [default: one per core, up to 8]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def separate(inputs: tuple[Path, ...], output: Path, mics: tuple[Path, ...], **options: Any) -> None:
    """Write DIR/<name>/source_1.wav, ..., background.wav and summary.json for each recording.

    The stems and the background add up to the recording. A rerun skips what is already done.
    """
    if not inputs and not mics:
        raise click.UsageError("name a recording, before any --filters: rtbss separate FILE -o DIR")
    from rtbss.files import separate_many

    common.announce_compilation()
    with working("Separating") as progress:
        outcomes = separate_many(inputs, output, mics=mics, progress=progress, on_outcome=show, **options)
    counts = Counter(outcome.status for outcome in outcomes)
    if len(outcomes) > 1:
        failed = ", ".join(str(outcome.inputs[0]) for outcome in outcomes if outcome.status == "failed")
        tally = f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed"
        common.say(f"{tally}: {failed}" if failed else tally)
    if counts["failed"]:
        raise SystemExit(1)
