"""``rtbss demo``."""

from pathlib import Path
from typing import Any

import click

from rtbss.cli import common
from rtbss.cli.file_options import working


@click.command(short_help="Hear it work on a built-in example.")
@click.option(
    "-o", "--output", type=common.FOLDER, default="rtbss-demo", show_default=True, metavar="DIR", help="Where to write."
)
@common.method_option
@common.latency_option
@click.option("--force", is_flag=True, help="Replace an earlier result.")
def demo(output: Path, **options: Any) -> None:
    """Stream a conversation of three on two microphones through the live engine, and score the stems.

    It needs no file, network or sound card.
    """
    click.echo("Three people take turns and talk over each other, in a room with two microphones.")
    with working("Streaming") as progress:
        from rtbss.files.demo import run_demo

        result = run_demo(output, progress=progress, **options)
    click.echo("\nSDR from the first word on, with nothing known of the room:\n")
    click.echo(f"{'mixture':>20}{'stem':>10}")
    rows = [(f"talker {k}", *pair) for k, pair in enumerate(zip(result.mixture_sdr, result.sdr, strict=True), 1)]
    for name, before, after in [*rows, ("mean", result.mixture_sdr.mean(), result.sdr.mean())]:
        click.echo(f"  {name:8}{before:7.1f} dB{after:7.1f} dB")
    folder = result.outcome.folder
    click.echo()
    for line in (
        f"The mixture:     {result.outcome.inputs[0]}",
        f"The stems:       {folder / 'source_1.wav'}, ...",
        f"Look and listen: {(folder / 'report.html').absolute().as_uri()}",
    ):
        click.echo(common.printable(line))
