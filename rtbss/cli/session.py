"""The options and the course of a run, which `rtbss live` and `rtbss node` share."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rtbss.cli import common
from rtbss.cli.common import PATH, say

_OPTIONS = (
    click.option("--record", type=PATH, metavar="DIR", help="Keep the input and the stems in a new take."),
    click.option("--mono", is_flag=True, help="Record each stem at its strongest microphone only."),
    click.option("--format", type=common.FORMAT, default="wav", help="Of a take. Float WAV, the default, cannot clip."),
    click.option("--duration", type=float, metavar="SECONDS", help="Stop after this long."),
    common.sources_option,
    common.max_sources_option,
    common.method_option,
    common.filters_option,
    common.latency_option,
    common.profile_option,
    common.save_profile_option,
    click.option("--force", is_flag=True, help="Let --save-profile replace a file."),
    common.frozen_option,
    common.seed_option,
    click.option("--no-console", is_flag=True, help="Print plain lines, as it does without a terminal."),
)


def session_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `run_session` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def run_session(
    start: Callable[..., Any],
    *,
    filters: tuple[Path, ...],
    profile: Path | None,
    save_profile: Path | None,
    force: bool,
    no_console: bool,
    **options: Any,
) -> None:
    """Call `start` with the `options` that are its own, and report on that run until it ends."""
    from rtbss.checks import check_settings
    from rtbss.files.job import check_profile_path

    check_settings(options["sources"], options["method"], bool(filters), stream=True)
    if options["frozen"] and not (profile or filters):
        raise click.UsageError("--frozen keeps a profile as it is, so it needs --profile")
    if save_profile and filters:
        raise click.UsageError("--filters already describe the room, so there is no profile to save")
    if save_profile:
        updating = bool(profile and profile.resolve() == save_profile.resolve())
        check_profile_path(save_profile, force or updating, [options["file"]] if options.get("file") else [])

    import rtbss
    from rtbss.cli import live_report

    common.announce_compilation()
    room = rtbss.Profile.load(profile) if profile else None
    with start(filters=filters or None, profile=room, **options) as run:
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
