"""`rtbss live`."""

import os
import signal
import sys
from pathlib import Path
from typing import Any

import click

from rtbss.cli import common
from rtbss.cli.common import PATH, ChannelList, say
from rtbss.cli.devices import device_options


@click.command()
@device_options
@common.channels_option
@click.option(
    "--outputs",
    type=ChannelList(),
    help="The output of each stem in turn, from 1. Fewer than there are stems carry the monitor mix.",
)
@click.option("--mix", is_flag=True, help="Play the monitor mix even if each stem could have an output.")
@click.option("--file", type=PATH, metavar="FILE", help="Play a recording in place of microphones.")
@click.option("--record", type=PATH, metavar="DIR", help="Keep the input and the stems in a new take.")
@click.option("--duration", type=float, metavar="SECONDS", help="Stop after this long.")
@common.sources_option
@common.max_sources_option
@common.method_option
@common.filters_option
@common.latency_option
@click.option(
    "--buffer",
    "buffer_ms",
    type=float,
    metavar="MS",
    help="Time in hand for the work; raise it if there are dropouts.  [default: one hop and 12]",
)
@common.profile_option
@common.save_profile_option
@click.option("--force", is_flag=True, help="Let --save-profile replace a file.")
@common.frozen_option
@common.seed_option
@click.option("--no-console", is_flag=True, help="Print plain lines, as it does without a terminal.")
def live(
    filters: tuple[Path, ...],
    profile: Path | None,
    save_profile: Path | None,
    force: bool,
    no_console: bool,
    **options: Any,
) -> None:
    """Separate live: microphones in, stems out.

    With enough outputs, stem k plays on output k; with fewer, a monitor mix pans the stems apart.
    """
    from rtbss.checks import check_settings
    from rtbss.files.job import check_profile_path

    check_settings(options["sources"], options["method"], bool(filters), stream=True)
    if options["frozen"] and not (profile or filters):
        raise click.UsageError("--frozen keeps a profile as it is, so it needs --profile")
    if save_profile and filters:
        raise click.UsageError("--filters already describe the room, so there is no profile to save")
    if save_profile:
        updating = bool(profile and profile.resolve() == save_profile.resolve())
        check_profile_path(save_profile, force or updating, [options["file"]] if options["file"] else [])

    import rtbss
    from rtbss.cli import live_report
    from rtbss.devices import Live

    common.announce_compilation()
    start = rtbss.Profile.load(profile) if profile else None
    with Live(filters=filters or None, profile=start, **options) as run:
        for number in common.stop_signals():
            signal.signal(number, lambda *_: run.stop())
        try:
            for line in (*live_report.describe(run), *run.notices):
                say(line)
            if not no_console and _owns_a_terminal():
                from rtbss.cli.console_link import serve_console

                serve_console(run)
            live_report.follow(run)
        finally:
            if save_profile:  # an evening's learning is worth keeping, even if the device was lost
                run.separator.profile().save(save_profile)
            say(live_report.summarise(run))
    if failure := live_report.failure(run.status()):
        raise click.ClickException(failure)


def _owns_a_terminal() -> bool:
    """A background job that touched its terminal would be suspended, and the audio with it."""
    if not (os.isatty(0) and os.isatty(2)):
        return False
    if sys.platform == "win32":
        return os.isatty(1)  # the console draws on standard output there
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # not its controlling terminal, so job control does not apply
        return True
