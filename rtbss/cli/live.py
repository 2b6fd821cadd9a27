"""`rtbss live`."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rtbss.cli import common
from rtbss.cli.common import PATH, ChannelList, say
from rtbss.cli.devices import device_options

if TYPE_CHECKING:
    from rtbss.devices import Live

REPORT_SECONDS = 1.0  # without a console, new dropouts are reported at most this often
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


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

    check_settings(options["sources"], options["method"], bool(filters))
    if options["frozen"] and not (profile or filters):
        raise click.UsageError("--frozen keeps a profile as it is, so it needs --profile")
    if save_profile and filters:
        raise click.UsageError("--filters already describe the room, so there is no profile to save")
    if save_profile:
        updating = bool(profile and profile.resolve() == save_profile.resolve())
        check_profile_path(save_profile, force or updating, [options["file"]] if options["file"] else [])

    import rtbss
    from rtbss.devices import Live

    common.announce_compilation()
    start = rtbss.Profile.load(profile) if profile else None
    with Live(filters=filters or None, profile=start, **options) as run:
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # nohup still holds
                signal.signal(number, lambda *_: run.stop())
        try:
            for line in (*_describe(run), *run.notices):
                say(line)
            if not no_console and _owns_a_terminal():
                from rtbss.cli.console_link import serve_console

                serve_console(run)
            _report_until_the_end(run)
        finally:
            if save_profile:  # an evening's learning is worth keeping, even if the device was lost
                run.separator.profile().save(save_profile)
            say(_summarise(run))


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


def _describe(run: "Live") -> list[str]:
    from rtbss.devices.patch import listed

    stems = run.separator.stem_count
    lines = [f"Listening to {run.input_name}, inputs {listed(run.channels)}, at {run.sample_rate} Hz."]
    if run.output_name:
        what = f"A monitor mix of {stems} stems plays" if run.mix else "The stems play"
        lines.append(
            f"{what} on {run.output_name}, outputs {listed(run.outputs)}, about {run.status().latency_ms:.0f} ms later."
        )
    return lines + ([f"Recording to {run.take}."] if run.take else [])


def _report_until_the_end(run: "Live") -> None:
    reported = run.status().dropouts
    while not run.wait(REPORT_SECONDS):
        status = run.status()
        if status.dropouts > reported:
            reported = status.dropouts
            say(f"Dropout {reported}, by second {status.seconds:.0f}; a longer --buffer forgives more.")


def _summarise(run: "Live") -> str:
    status = run.status()
    parts = [f"{status.dropouts} dropout{'s' * (status.dropouts != 1)}"]
    if status.dropouts:
        parts[0] += f" ({1000 * status.dropped_seconds:.0f} ms in all)"
    if status.xruns:
        parts.append(f"{status.xruns} xrun{'s' * (status.xruns != 1)} reported by the driver")
    if status.bad_samples:
        parts.append(f"{status.bad_samples} NaN or infinite samples taken as zero")
    return f"Ran for {status.seconds:.1f} s, with {', '.join(parts)}."
