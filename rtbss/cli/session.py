"""The options and the course of a run, which `rtbss live` and `rtbss node` share."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rtbss.cli import common
from rtbss.cli.setup import setup_option, typed, without_displaced
from rtbss.errors import InputError

SHORTEST_STATUS_SECONDS = 0.05

_OPTIONS = (
    setup_option,
    click.option("--record", type=common.FOLDER, metavar="DIR", help="Keep the input and the stems in a new take."),
    click.option("--mono/--no-mono", help="Record each stem at its strongest microphone only."),
    click.option("--format", type=common.FORMAT, default="wav", help="Of a take. Float WAV, the default, cannot clip."),
    click.option("--duration", type=float, metavar="SECONDS", help="Stop after this long."),
    click.option("--debleed/--no-debleed", help="Output k is input k, less the other people's voices."),
    common.reduction_option,
    common.sources_option,
    common.max_sources_option,
    common.method_option,
    common.filters_option,
    common.latency_option,
    click.option(
        "--buffer",
        "buffer_ms",
        type=float,
        metavar="MS",
        help="Time in hand for the work; raise it if there are dropouts.  [default: none, where that can be]",
    ),
    common.profile_option,
    common.save_profile_option,
    click.option("--force/--no-force", help="Let --save-profile replace a file."),
    common.frozen_option,
    common.seed_option,
    click.option("--muted/--unmuted", default=None, help="How to start.  [default: muted if no output is named]"),
    click.option("--bypass/--no-bypass", help="Start with the microphones on the outputs, unprocessed."),
    click.option(
        "--virtual-mic",
        metavar="WHO",
        help="Make a microphone for other programs, with the stem of this number or name, or all `voices`.",
    ),
    click.option("--virtual-mic-name", metavar="TEXT", help="As those programs show it.  [default: rtbss microphone]"),
    click.option("--osc", metavar="[HOST:]PORT", help="Take commands over OSC; a bare port, from this computer only."),
    click.option("--osc-send", metavar="[HOST:]PORT", multiple=True, help="Send meters and who is speaking there."),
    click.option("--reconnect/--no-reconnect", help="Wait for a missing or lost device, and go on in a new take."),
    click.option("--console/--no-console", default=True, help="Without it, or without a terminal, print plain lines."),
    click.option("--json/--no-json", "as_json", help="Print those lines as JSON, on standard output."),
    click.option(
        "--status-every",
        type=float,
        metavar="SECONDS",
        help="Print the load and who is speaking this often.  [default: 1 with --json, else never]",
    ),
)


def session_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `run_session` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def run_session(start: Callable[..., Any], **options: Any) -> None:
    """Call `start` with the `options` that are its own, and report on that run until it ends."""
    from rtbss.storage.failures import describe

    as_json = options.pop("as_json")
    try:
        _run(start, as_json, **without_displaced(options))
    except (InputError, OSError, click.ClickException) as error:
        if as_json and not isinstance(error, BrokenPipeError):
            from rtbss.cli.live_report import write_line

            write_line(
                True, "error", error.format_message() if isinstance(error, click.ClickException) else describe(error)
            )
        raise


def _run(
    start: Callable[..., Any],
    as_json: bool,
    *,
    filters: tuple[Path, ...] | None,
    force: bool,
    console: bool,
    status_every: float | None,
    **options: Any,
) -> None:
    _check(bool(filters), force, options)
    if status_every is not None and not (status_every == 0 or status_every >= SHORTEST_STATUS_SECONDS):
        raise click.UsageError(f"--status-every takes {SHORTEST_STATUS_SECONDS} seconds or more, or 0 for never")

    from rtbss.cli import live_report
    from rtbss.cli.console_link import serve_console
    from rtbss.devices import Session, Supervisor

    common.announce_compilation()
    supervisor = Supervisor(start, filters=filters or None, **options)
    report = live_report.Report(supervisor, as_json, status_every)

    def stop(*_: object) -> None:
        supervisor.stop()
        if supervisor.starting:  # compiling may take half a minute
            raise KeyboardInterrupt

    def attend(run: Session) -> None:
        try:
            report.begin(run)
            if console and not (as_json or status_every) and _owns_a_terminal():
                serve_console(run, supervisor.notices)
            report.follow(run)
        finally:
            report.end(run)

    for number in common.stop_signals():
        signal.signal(number, stop)
    try:
        supervisor.serve(attend, report.waiting)
    except KeyboardInterrupt:
        return
    finally:
        report.catch_up()
    if supervisor.ended and (failure := live_report.failure(supervisor.ended)):
        raise click.ClickException(failure)


def _check(filters: bool, force: bool, options: dict[str, Any]) -> None:
    from rtbss.checks import check_settings
    from rtbss.files.job import check_profile_path

    profile, save_profile = options["profile"], options["save_profile"]
    check_settings(options["sources"], options["method"], filters, stream=True)
    if options["frozen"] and not (profile or filters):
        raise click.UsageError("--frozen keeps a profile as it is, so it needs --profile")
    if not options["record"] and (given := typed("mono", "format")):
        raise click.UsageError(f"--{given[0]} is for a take, so it needs --record")
    if save_profile:
        updating = bool(profile and profile.resolve() == save_profile.resolve())
        check_profile_path(save_profile, force or updating, [options["file"]] if options.get("file") else [])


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
