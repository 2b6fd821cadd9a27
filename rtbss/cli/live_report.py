"""What a live run says, in plain lines or in JSON. Each line has the time."""

import json
import math
from datetime import datetime
from typing import Any

import click

from rtbss.cli.common import say
from rtbss.cli.plain_values import patch_of, state_of
from rtbss.devices import Node, Session, Status, Supervisor
from rtbss.devices.hosts.patch import listed
from rtbss.devices.path.shedding import BUSY_LOAD
from rtbss.devices.session import MAX_BUFFER_MS
from rtbss.devices.status import LESS_WORK, NO_INPUT

POLL_SECONDS = 0.2
DROPOUT_SECONDS = 1.0  # new dropouts are reported at most this often
REPEAT_SECONDS = 10.0  # a warning that lasts is repeated this often
CALM_SECONDS = 3.0  # without a warning, before it is called off; a failed trial is over sooner
JSON_STATUS_SECONDS = 1.0
MOST_UNSEPARATED = 0.5  # of a run, for it to count as a success


def describe(run: Session) -> list[str]:
    """What is in use."""
    stems, later = run.separator.stem_count, f"{run.status().latency_ms:.0f} ms later"
    lines = [f"Listening to {run.input_name}, inputs {listed(run.channels)}, at {run.sample_rate} Hz."]
    if isinstance(run, Node):
        inputs, outputs = ", ".join(run.input_ports), ", ".join(run.output_ports)
        lines = [f"The node {run.input_name} takes {inputs} at {run.sample_rate} Hz, and gives {outputs}, {later}."]
    elif run.output_name:
        parts = "clean tracks" if run.debleed else "stems"
        what = f"A monitor mix of {stems} {parts} plays" if run.mix else f"The {parts} play"
        lines.append(f"{what} on {run.output_name}, outputs {listed(run.outputs)}, about {later}.")
    return lines + ([f"Recording to {run.take}."] if run.take else [])


def write_line(as_json: bool, event: str, message: str, **fields: Any) -> None:
    """A plain line goes to standard error, and JSON to standard output."""
    now = datetime.now().astimezone()
    if as_json:
        entry = {"time": now.isoformat(timespec="milliseconds"), "event": event, "message": message}
        click.echo(json.dumps(_finite(entry | fields)))
    else:
        say(f"{now:%Y-%m-%d %H:%M:%S} {message}")


class Report:
    """Tells of a supervisor's runs. `every` is the seconds between status lines."""

    def __init__(self, supervisor: Supervisor, as_json: bool = False, every: float | None = None) -> None:
        self._supervisor, self._as_json = supervisor, as_json
        self._every = (JSON_STATUS_SECONDS if as_json else 0) if every is None else every
        self._noted = 0

    def line(self, event: str, message: str, **fields: Any) -> None:
        write_line(self._as_json, event, message, **fields)

    def begin(self, run: Session) -> None:
        """What is in use."""
        lines, remote = describe(run), self._supervisor.remote
        if (microphone := self._supervisor.microphone) and (voice := run.controls.virtual_mic) is not None:
            lines.append(f"The virtual microphone {microphone.name!r} carries {run.controls.label(voice)}.")
        if remote and remote.listening:
            lines.append(f"Listening for OSC on {remote.listening}.")
        if remote and remote.sending:
            lines.append(f"Sending OSC to {', '.join(remote.sending)}.")
        if self._as_json:
            self.line("start", " ".join(lines), **patch_of(run))
        else:
            for line in lines:
                self.line("start", line)
        for notice in run.notices:
            self.line("note", notice)
        self.catch_up()

    def waiting(self, cause: Exception) -> None:
        self.catch_up()
        self.line("waiting", f"Waiting for the device: {cause}.")

    def catch_up(self) -> None:
        """What the supervisor has noticed since the last time."""
        for notice in self._supervisor.notices[self._noted :]:
            self._noted += 1
            self.line("note", f"Note: {notice}")

    def end(self, run: Session) -> None:
        self.catch_up()
        self.line("end", summarise(run), **state_of(run, run.status()))

    def follow(self, run: Session) -> None:
        """Report what goes wrong, for as long as it does, until the run ends."""
        reported, noted, troubled_at = run.status(), 0, 0.0
        status_at = reported.seconds + self._every
        said_at: dict[str, float] = {}
        while not run.wait(min(POLL_SECONDS, self._every or math.inf)):
            status = run.status()
            self.catch_up()
            if self._every and status.seconds >= status_at:
                status_at = max(status_at + self._every, status.seconds)
                self.line("status", _in_brief(run, status), **state_of(run, status))
            for notice in status.notices[noted:]:
                self.line("note", f"Note: {notice}")
            noted = len(status.notices)
            if said_at and not status.warnings and status.seconds - troubled_at >= CALM_SECONDS:
                said_at.clear()
                self.line("normal", f"Back to normal since second {troubled_at:.0f}.")
            for warning in status.warnings:
                troubled_at = status.seconds
                if warning not in said_at or status.seconds - said_at[warning] >= REPEAT_SECONDS:
                    said_at[warning] = status.seconds
                    self.line("warning", f"Warning, at second {status.seconds:.0f}: {warning}")
            dropped = status.dropouts > reported.dropouts or status.dropped_seconds > reported.dropped_seconds
            if dropped and status.seconds - reported.seconds >= DROPOUT_SECONDS:
                self.line(
                    "dropout", f"Dropout {status.dropouts}, by second {status.seconds:.0f}{_remedy(status, reported)}"
                )
                reported = status


def summarise(run: Session) -> str:
    """The counters at the end."""
    status = run.status()
    parts = [_counted(status.dropouts, "dropout")]
    if status.dropouts:
        parts[0] += f" ({1000 * status.dropped_seconds:.0f} ms in all)"
    if status.unseparated_seconds:
        parts.append(f"{status.unseparated_seconds:.1f} s left unseparated")
    if status.learner_failures:
        parts.append(f"{_counted(status.learner_failures, 'failure')} of learning ({run.separator.learning.fault})")
    if status.xruns:
        parts.append(f"{_counted(status.xruns, 'xrun')} reported by the driver")
    if status.bad_samples:
        parts.append(f"{status.bad_samples} NaN or infinite samples taken as zero")
    return f"Ran for {status.seconds:.1f} s, with {', '.join(parts)}."


def failure(status: Status) -> str | None:
    """Why a run that came to its end was no success, if it was not."""
    if status.deaf:
        return f"the input was all zeros from start to end. {NO_INPUT}"
    if status.unseparated_seconds > MOST_UNSEPARATED * status.seconds:
        return f"the computer could not keep up, so most of the run was not separated. {LESS_WORK}"
    return None


def _in_brief(run: Session, status: Status) -> str:
    speaking = ", ".join(run.controls.label(stem) for stem, active in enumerate(status.active) if active)
    counters = f"load {status.load:.0%}, {_counted(status.dropouts, 'dropout')}"
    return f"At second {status.seconds:.0f}: {counters}; speaking: {speaking or 'nobody'}."


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {name: _finite(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    if isinstance(value, float):
        return float(f"{value:.9g}") if math.isfinite(value) else None
    return value


def _remedy(status: Status, earlier: Status) -> str:
    lost = status.dropped_seconds - earlier.dropped_seconds
    if status.warnings or lost > MAX_BUFFER_MS / 1000:
        return f": {1000 * lost:.0f} ms late or lost."
    if status.load > BUSY_LOAD:
        return f", at a load of {status.load:.0%}. {LESS_WORK}"
    return "; a longer --buffer forgives more."


def _counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"
