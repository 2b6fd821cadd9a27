"""Loading JACK's library, or PipeWire's in its place. It is loaded on first use."""

import ctypes
import functools
from typing import Any

from rtbss.devices.portaudio import DeviceError
from rtbss.kernels.jit import audio_kernel
from rtbss.kernels.native import address_of


@audio_kernel
def _say_nothing(_message: int) -> None:
    pass


@functools.cache
def load() -> Any:
    """The `jack` module."""
    try:
        import jack
    except OSError as error:
        raise DeviceError(
            f"a node needs JACK's library: `sudo apt install pipewire-jack`, or jackd2, on Debian and Ubuntu ({error})"
        ) from error
    return jack


def address(function: str) -> int:
    """Of a function of the library. JACK-Client leaves some out, and would wrap every callback in Python."""
    return ctypes.cast(getattr(ctypes.CDLL(load()._libname), f"jack_{function}"), ctypes.c_void_p).value or 0


def run(function: str, *arguments: int) -> None:
    """Call one whose arguments are all addresses."""
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address(function))(*arguments)


def handle(client_or_port: Any) -> int:
    """The library's own pointer to one of JACK-Client's objects."""
    return int(load()._ffi.cast("uintptr_t", client_or_port._ptr))


def silence() -> None:
    """The library prints a page for each failure that it also returns."""
    run("set_error_function", address_of(_say_nothing, 0))
