"""Loading PortAudio, and listing its devices. It is loaded on first use, so file work never needs it."""

import ctypes
import ctypes.util
import functools
import os
import threading
from dataclasses import dataclass
from typing import Any, Literal

CLIENT_NAME = b"rtbss"  # of the node on JACK and PipeWire; PortAudio keeps a pointer to these bytes
ASIO, WASAPI = "ASIO", "Windows WASAPI"
UNLOAD_SECONDS = 10.0  # for a stream that hangs in closing

hanging: list[threading.Thread] = []  # each is still closing a stream

Direction = Literal["input", "output"]


class DeviceError(OSError):
    """An audio device is missing, refuses its settings, or stopped. The message is one line."""


@dataclass(frozen=True)
class Device:
    """An audio interface, as one host system (ALSA, JACK, Core Audio, WASAPI...) offers it."""

    index: int
    name: str
    host: str
    inputs: int
    outputs: int
    sample_rate: int
    default_input: bool = False
    default_output: bool = False

    @property
    def on_jack(self) -> bool:
        """Whether it is a client of JACK, or of PipeWire through its JACK library."""
        return self.host.startswith("JACK")

    def channels(self, direction: Direction) -> int:
        """How many it has of those."""
        return self.inputs if direction == "input" else self.outputs

    def channels_to_open(self, direction: Direction, wanted: int) -> int:
        """WASAPI refuses a shared stream that has fewer channels than the device."""
        return max(wanted, self.channels(direction)) if self.host == WASAPI else wanted

    def shares_clock_with(self, other: "Device") -> bool:
        """Whether both are known to run at exactly the same rate."""
        return self.index == other.index or (self.on_jack and other.on_jack)


def load() -> Any:
    """The `sounddevice` module."""
    sounddevice = _import()
    if getattr(sounddevice, "_initialized", None) == 0:
        try:
            sounddevice._initialize()
        except sounddevice.PortAudioError as error:  # a device may be half plugged in
            raise DeviceError(f"could not list the devices: {error}") from error
    return sounddevice


def unload() -> None:
    """End PortAudio and any stream of it. It lists devices only as it starts, which the next `load` does."""
    for closer in hanging:
        closer.join(UNLOAD_SECONDS)
        if closer.is_alive():
            raise OSError(
                "PortAudio hangs, as it does once its JACK server is gone, so this process cannot reconnect. "
                "`rtbss node --reconnect` outlasts a JACK server"
            )
    hanging.clear()
    if _import.cache_info().currsize:
        while _import()._initialized:
            _import()._terminate()


@functools.cache
def _import() -> Any:
    os.environ.setdefault("SD_ENABLE_ASIO", "1")  # on Windows, many interfaces offer more than pairs only there
    try:
        # The name counts only if it is set before the import, which starts PortAudio.
        library = ctypes.util.find_library("portaudio")
        if library and hasattr(portaudio := ctypes.CDLL(library), "PaJack_SetClientName"):
            portaudio.PaJack_SetClientName(CLIENT_NAME)
        import sounddevice
    except OSError as error:
        raise DeviceError(
            "live audio needs the PortAudio library: `sudo apt install libportaudio2` on Debian and Ubuntu, "
            f"`sudo dnf install portaudio` on Fedora ({error})"
        ) from error
    return sounddevice


def list_devices() -> list[Device]:
    """The devices that were present when PortAudio was loaded."""
    sounddevice = load()
    hosts = sounddevice.query_hostapis()
    default_input, default_output = sounddevice.default.device
    for host in hosts:
        if host["name"] == WASAPI:  # PortAudio's own defaults are the same devices on MME, 90 ms later each way
            default_input, default_output = host["default_input_device"], host["default_output_device"]
    return [
        Device(
            index=index,
            name=found["name"],
            host=hosts[found["hostapi"]]["name"],
            inputs=found["max_input_channels"],
            outputs=found["max_output_channels"],
            sample_rate=round(found["default_samplerate"]),
            default_input=index == default_input,
            default_output=index == default_output,
        )
        for index, found in enumerate(sounddevice.query_devices())
    ]
