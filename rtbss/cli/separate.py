"""``rtbss separate``."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from rtbss.cli import common
from rtbss.cli.file_options import DEFAULT_OUTPUT, file_options, show, working
from rtbss.cli.pipes import PIPE, standard_input
from rtbss.limits import MAX_SOURCES


@click.command(short_help="Separate recordings: files, or whole folders.")
@click.argument("inputs", nargs=-1, type=common.PATH, metavar="[FILE, FOLDER or -]...")
@click.option(
    "-o",
    "--output",
    type=common.FOLDER,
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
@file_options
@click.option("--max-sources", type=click.IntRange(1, MAX_SOURCES), metavar="N", help="Count no more than this.")
@click.option("--fixed-filters", is_flag=True, help="Do not let --method leglaive2017 adapt the --filters.")
@click.option("-j", "--jobs", type=int, metavar="N", help="Recordings at once.  [default: one per core, up to 8]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
def separate(inputs: tuple[Path, ...], output: Path, mics: tuple[Path, ...], encoding: str, **options: Any) -> None:
    """Write DIR/<name>/source_1.wav, ..., background.wav, turns.rttm and summary.json for each recording.

    The stems and the background add up to the recording. A rerun skips what is already done.
    """
    if not inputs and not mics:
        raise click.UsageError("name a recording, before any --filters: rtbss separate FILE -o DIR")
    if (piped := PIPE in inputs + mics) and (inputs[1:] or mics or options["scheduler"]):
        raise click.UsageError("a pipe is separated by itself, with no other recording, --mics or --scheduler")
    with working("Separating") as progress, ExitStack() as reading:
        from rtbss.files import separate_file, separate_many

        def after_the_pipe(part: float) -> None:
            reading.close()  # from here on, a signal ends the run and no longer just the pipe
            if progress:
                progress(part)

        if pipe := reading.enter_context(standard_input(piped, options, encoding)):
            del options["jobs"], options["scheduler"]
            show(separate_file(pipe, output, progress=after_the_pipe, **options))
            return
        outcomes = separate_many(inputs, output, mics=mics, progress=progress, on_outcome=show, **options)
    counts = Counter(outcome.status for outcome in outcomes)
    if len(outcomes) > 1:
        failed = ", ".join(str(outcome.inputs[0]) for outcome in outcomes if outcome.status == "failed")
        tally = f"{counts['done']} done, {counts['skipped']} skipped, {counts['failed']} failed"
        common.say(f"{tally}: {failed}" if failed else tally)
    if counts["failed"]:
        raise SystemExit(1)
