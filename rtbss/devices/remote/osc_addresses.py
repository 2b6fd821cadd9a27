"""What each OSC address means, coming in and going out. docs/control.md has the tables."""

import math
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from rtbss.devices.controls import MIN_GAIN_DB, VOICES, Controls, Which
from rtbss.devices.remote.commands import obey
from rtbss.errors import InputError

if TYPE_CHECKING:
    from rtbss.devices.session import Session
    from rtbss.devices.status import Status

ROOT = "/rtbss"
FLOOR_DB = -90.0  # of a meter
LONGEST_PATTERN = 16
_SWITCHES = {"mute": "mute_all", "bypass": "bypass", "freeze": "freeze"}


def is_pressed(value: Any) -> bool:
    """A button sends 1 and then 0, and acts once."""
    return _switch(value) is not False


def apply(run: "Session", address: str, value: Any) -> None:
    """Do what a message asks, or raise `InputError` and change nothing."""
    controls = run.controls
    match address.split("/"):
        case ["", "rtbss", name] if name in _SWITCHES:
            obey(run, _SWITCHES[name], on=_switch(value))
        case ["", "rtbss", "relearn"]:
            if is_pressed(value):
                obey(run, "relearn")
        case ["", "rtbss", "virtual_mic"]:
            if controls.virtual_mic is None:
                raise InputError("there is no virtual microphone")
            who = value if isinstance(value, str) else f"{_number(value):g}"
            controls.virtual_mic = VOICES if who == "0" else controls.find_voice(who)
        case ["", "rtbss", "background", name]:
            _apply_to_strip(run, "background", name, value)
        case ["", "rtbss", "stem", who, name]:
            for stem in _stems_like(controls, who):
                _apply_to_strip(run, stem, name, value)
        case _:
            raise InputError("no such address")


def _apply_to_strip(run: "Session", stem: Which, name: str, value: Any) -> None:
    if name in ("solo", "mute"):
        obey(run, name, stem, _switch(value))
    elif name == "gain":  # a fader may go down to minus infinity, but one that goes too far up is not believed
        run.controls.set_gain(stem, max(_number(value), MIN_GAIN_DB))
    elif name not in ("louder", "softer", "unity"):
        raise InputError("no such address")
    elif is_pressed(value):
        obey(run, name, stem)


def _stems_like(controls: Controls, who: str) -> list[int]:
    stems = range(len(controls.strips) - 1) if len(who) <= LONGEST_PATTERN else ()
    return [stem for stem in stems if fnmatchcase(str(stem + 1), who)] or [controls.find(who)]


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value):
        raise InputError("it takes a number")
    return value


def _switch(value: Any) -> bool | None:
    if value is not None and value not in (0, 1):
        raise InputError("it takes 0, 1 or nothing")
    return None if value is None else bool(value)


def meters(run: "Session", status: "Status") -> dict[str, Any]:
    """What changes all the time."""
    found: dict[str, Any] = {"background/level": _decibels(status.background_peak)}
    for number, peak in zip(run.channels, status.input_peaks, strict=True):
        found[f"input/{number}/level"] = _decibels(peak)
    for number, peak in enumerate(status.stem_peaks, 1):
        found[f"stem/{number}/level"] = _decibels(peak)
    return found


def state(run: "Session", status: "Status") -> dict[str, Any]:
    """What changes now and then."""
    controls = run.controls
    sounding = [stem for stem, active in enumerate(status.active) if active]
    found: dict[str, Any] = {
        "speaker": 1 + max(sounding, key=status.stem_peaks.__getitem__, default=-1),
        "mute": controls.muted,
        "bypass": controls.bypass,
        "freeze": run.separator.frozen,
        "seconds": int(status.seconds),
        "dropouts": status.dropouts,
        "warning": next(iter(status.warnings), "")[:200],
    }
    if (voice := controls.virtual_mic) is not None:
        found["virtual_mic"] = 0 if voice == VOICES else voice + 1
    for number, clipping in zip(run.channels, status.clipping, strict=True):
        found[f"input/{number}/clip"] = clipping
    for stem, strip in enumerate(controls.strips):
        place = f"stem/{stem + 1}" if stem < len(status.active) else "background"
        found |= {f"{place}/gain": strip.gain_db, f"{place}/mute": strip.muted, f"{place}/solo": strip.soloed}
        if stem < len(status.active):
            found |= {f"{place}/name": controls.label(stem), f"{place}/active": status.active[stem]}
    return found


def _decibels(peak: float) -> float:
    return max(20 * math.log10(peak), FLOOR_DB) if 0 < peak < math.inf else FLOOR_DB
