"""What a key of the console, or a message from outside, does to a run."""

from contextlib import suppress
from typing import TYPE_CHECKING

from rtbss.devices.controls import MAX_GAIN_DB, MIN_GAIN_DB, VOICES, Which
from rtbss.errors import InputError

if TYPE_CHECKING:
    from rtbss.devices.session import Session

GAIN_STEP_DB = 1.0


def obey(run: "Session", name: str, stem: Which = 0, on: bool | None = None) -> None:
    """Carry out one command. A switch is set to `on`, or else turned over."""
    controls = run.controls
    strip = controls.strip(stem)

    def switched(now: bool) -> bool:
        return not now if on is None else on

    match name:
        case "solo":
            controls.solo(stem, switched(strip.soloed))
        case "mute":
            controls.mute(stem, switched(strip.muted))
        case "louder":
            controls.set_gain(stem, min(strip.gain_db + GAIN_STEP_DB, MAX_GAIN_DB))
        case "softer":
            controls.set_gain(stem, max(strip.gain_db - GAIN_STEP_DB, MIN_GAIN_DB))
        case "unity":
            controls.set_gain(stem, 0)
        case "virtual_mic":
            if controls.virtual_mic is not None and stem != "background":
                controls.virtual_mic = VOICES if controls.virtual_mic == stem else stem
        case "mute_all":
            controls.muted = switched(controls.muted)
        case "bypass":
            controls.bypass = switched(controls.bypass)
        case "freeze":
            run.separator.frozen = switched(run.separator.frozen)
        case "relearn":
            _forget_people(run)
            run.separator.frozen = False  # or nothing would take the place of what is forgotten
            run.separator.relearn()
        case "quit":
            run.stop()
        case _:
            raise InputError(f"there is no command {name!r}")


def _forget_people(run: "Session") -> None:
    """The stems are about to be given out anew, so a name from the profile would come to stand for someone else."""
    with suppress(InputError):  # known filters leave no profile
        for stem, _ in run.separator.profile().names.items() & run.controls.names.items():
            run.controls.rename(stem, "")
