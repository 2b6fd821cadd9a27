"""What `rtbss live` says in plain lines."""

from rtbss.cli.common import say
from rtbss.devices import Live, Status
from rtbss.devices.live import MAX_BUFFER_MS
from rtbss.devices.patch import listed
from rtbss.devices.shedding import BUSY_LOAD
from rtbss.devices.status import LESS_WORK, NO_INPUT

POLL_SECONDS = 0.2
DROPOUT_SECONDS = 1.0  # new dropouts are reported at most this often
REPEAT_SECONDS = 10.0  # a warning that lasts is repeated this often
CALM_SECONDS = 3.0  # without a warning, before it is called off; a failed trial is over sooner
MOST_UNSEPARATED = 0.5  # of a run, for it to count as a success


def describe(run: Live) -> list[str]:
    """What is in use."""
    stems = run.separator.stem_count
    lines = [f"Listening to {run.input_name}, inputs {listed(run.channels)}, at {run.sample_rate} Hz."]
    if run.output_name:
        what = f"A monitor mix of {stems} stems plays" if run.mix else "The stems play"
        lines.append(
            f"{what} on {run.output_name}, outputs {listed(run.outputs)}, about {run.status().latency_ms:.0f} ms later."
        )
    return lines + ([f"Recording to {run.take}."] if run.take else [])


def follow(run: Live) -> None:
    """Report what goes wrong, for as long as it does, until the run ends."""
    reported, noted, troubled_at = run.status(), 0, 0.0
    said_at: dict[str, float] = {}
    while not run.wait(POLL_SECONDS):
        status = run.status()
        for notice in status.notices[noted:]:
            say(f"Note: {notice}")
        noted = len(status.notices)
        if said_at and not status.warnings and status.seconds - troubled_at >= CALM_SECONDS:
            said_at.clear()
            say(f"Back to normal since second {troubled_at:.0f}.")
        for warning in status.warnings:
            troubled_at = status.seconds
            if warning not in said_at or status.seconds - said_at[warning] >= REPEAT_SECONDS:
                said_at[warning] = status.seconds
                say(f"Warning, at second {status.seconds:.0f}: {warning}")
        dropped = status.dropouts > reported.dropouts or status.dropped_seconds > reported.dropped_seconds
        if dropped and status.seconds - reported.seconds >= DROPOUT_SECONDS:
            say(f"Dropout {status.dropouts}, by second {status.seconds:.0f}{_remedy(status, reported)}")
            reported = status


def summarise(run: Live) -> str:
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


def _remedy(status: Status, earlier: Status) -> str:
    lost = status.dropped_seconds - earlier.dropped_seconds
    if status.warnings or lost > MAX_BUFFER_MS / 1000:
        return f": {1000 * lost:.0f} ms late or lost."
    if status.load > BUSY_LOAD:
        return f", at a load of {status.load:.0%}. {LESS_WORK}"
    return "; a longer --buffer forgives more."


def _counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"
