"""Which devices and channels a run uses, from what the user named."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rtbss.devices.hosts.lookup import Name, find_device, find_end, matching_devices, other_end
from rtbss.devices.hosts.portaudio import Device
from rtbss.errors import InputError
from rtbss.limits import MAX_CHANNELS, MIN_CHANNELS
from rtbss.signal.bad_samples import without_bad_samples
from rtbss.signal.channels import Channels
from rtbss.storage.reading import check_selection

PROBED_CHANNELS = 8
PROBE_SECONDS = 0.4  # longer hears more of a quiet room, and starts later
EMPTY_SOCKET_DB = -90.0  # under a microphone in a quiet room, over an input with nothing plugged in
MIX_DB = -80.0  # a real microphone has more than this that the others do not explain


@dataclass(frozen=True)
class Patch:
    """The two ends. `output_named` says that the user chose the output, and so knows what is plugged in."""

    input: Device | None
    output: Device | None
    output_named: bool


def choose_devices(
    device: Name, input_device: Name, output_device: Name, *, needs_input: bool, default_output: bool
) -> Patch:
    """`device` stands for whichever end is not named apart. `default_output` allows the system's output."""
    listening = None
    if needs_input:
        listening = find_end(device, "input") if input_device is None else find_device(input_device, "input")
    if output_device is not None:
        return Patch(listening, find_device(output_device, "output", listening), True)
    if device is not None:
        if listening and input_device is None:
            return Patch(listening, other_end(listening, "output", device), True)
        return Patch(listening, find_end(device, "output", listening), True)
    if not default_output:
        return Patch(listening, None, False)
    if not listening:  # a file that is neither heard nor kept is a mistake
        return Patch(None, find_device(None, "output"), False)
    return Patch(listening, next(iter(matching_devices(None, "output")), None), False)


def candidate_channels(device: Device, channels: Sequence[int] | None, needed: int | None) -> tuple[int, ...]:
    """The inputs to open: those named, or else the first eight, or more if the room model has more."""
    if device.inputs < MIN_CHANNELS:
        raise InputError(f"{device.name} has one input, and separation needs {MIN_CHANNELS} microphones or more")
    if channels is None:
        return tuple(range(1, 1 + min(device.inputs, max(PROBED_CHANNELS, needed or 0))))
    named = tuple(map(int, channels))
    check_selection(named, 0, None)
    if max(named) > device.inputs:
        raise InputError(f"{device.name} has no input {max(named)}; the last is {device.inputs}")
    if not MIN_CHANNELS <= len(named) <= MAX_CHANNELS:
        raise InputError(f"separation needs {MIN_CHANNELS} to {MAX_CHANNELS} microphones, not {len(named)}")
    return named


def channels_with_signal(audio: np.ndarray, sample_rate: int) -> tuple[int, ...]:
    """The numbers, from 1, of the channels that have a microphone of their own.

    They are those that a fit would keep, less what only a device delivers: the hiss of an empty socket, and the
    mixes with which a sound server fills spare channels.
    """
    audio = without_bad_samples(audio.astype(np.float32))[0]
    channels = Channels.of(audio, sample_rate)
    if not len(channels.kept):
        return ()
    signals = channels.reduce(audio).astype(np.float64)
    found: list[int] = []
    for column, channel in enumerate(channels.kept):
        signal = signals[:, column]
        own = signal - signals[:, found] @ np.linalg.lstsq(signals[:, found], signal)[0]
        level = signal.std() * channels.gains[channel] * channels.level
        if level > 10 ** (EMPTY_SOCKET_DB / 20) and own.std() > signal.std() * 10 ** (MIX_DB / 20):
            found.append(column)
    return tuple(int(channel) + 1 for channel in channels.kept[found])


def pick_channels(heard: np.ndarray, sample_rate: int, needed: int | None) -> tuple[tuple[int, ...], str]:
    """The microphones among the first inputs, from a moment of their audio, and a sentence that says so."""
    found, first = channels_with_signal(heard, sample_rate), heard.shape[1]
    if len(found) >= MIN_CHANNELS:
        return found, f"Inputs {listed(found)} carry signal, and are used; --channels chooses others."
    fallback = tuple(range(1, 1 + min(needed or first, first)))
    state = f"Only input {found[0]} carries a signal of its own" if found else "No input carries signal yet"
    return fallback, f"{state}, so inputs {listed(fallback)} are used; --channels chooses others."


def listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))
