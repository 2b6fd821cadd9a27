"""``rtbss edit``."""

from pathlib import Path
from typing import Any

import click

from rtbss.cli import common
from rtbss.cli.file_options import ambix_option, positions_option, working


@click.command(short_help="Repair a result: merge or drop stems, and name people.")
@click.argument("folder", type=common.PATH)
@click.option("--merge", multiple=True, metavar="N,M", help="These sources are one person. The lowest number remains.")
@click.option("--drop", multiple=True, metavar="N", help="Add these sources to the background.")
@click.option("--name", "names", multiple=True, metavar="N=NAME", help="Name a source; N= takes its name away.")
@click.option("--report", is_flag=True, help="Write report.html, if there is none yet.")
@positions_option
@ambix_option
def edit(folder: Path, merge: tuple[str, ...], drop: tuple[str, ...], names: tuple[str, ...], **options: Any) -> None:
    """Change the result or the live take in FOLDER, without separating again, and list its sources.

    The stems still add up to the input. The summary, the turns, the profile and the report follow. Each option may be
    repeated, and takes the numbers or the names that the sources have so far:

    \b
    rtbss edit stems/monday --merge 1,3 --drop 5 --name 1=Ada --name "2=Bo Li"
    """
    named: dict[int | str, str | None] = {}
    for pair in names:
        who, equals, name = pair.partition("=")
        if not equals or named.setdefault(who.strip(), name or None) != (name or None):
            raise click.UsageError(f"--name takes a source and its one name, as in 1=Ada, unlike {pair!r}")
    groups, dropped = [group.split(",") for group in merge], [who for group in drop for who in group.split(",")]
    with working("Editing", bar=False):
        from rtbss.files import edit_result
        from rtbss.files.summary import read_summary

        told = (read_summary(folder) or {}).get("notices", ())
        summary = edit_result(folder, merge=groups, drop=dropped, names=named, **options).summary
    for source in summary["sources"]:
        seconds = sum(end - start for start, end in source["active"])
        facts = [source["name"], f"speaks for {seconds:.1f} s" if seconds else "silent"]
        facts += [f"at {source['azimuth']:.0f}°"] if source.get("azimuth") is not None else []
        click.echo(common.printable(f"{folder / source['file']}: {', '.join(filter(None, facts))}"))
    for notice in summary["notices"]:
        if notice not in told:
            common.say(f"  Note: {notice}")
