"""Loading JACK's library, or PipeWire's in its place. It is loaded on first use."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from rtbss.devices.hosts.portaudio import DeviceError
from rtbss.kernels.jit import audio_kernel
from rtbss.kernels.native import address_of

ANSWER_SECONDS = 6.0  # for a server to answer; JACK itself may wait five for another client
WAIT_SLICE_SECONDS = 0.1  # time in which this process is suspended does not count

Answer = TypeVar("Answer")

turn = threading.Lock()  # held during a request, so that a client is never closed under one


@audio_kernel
def _say_nothing(_message: int) -> None:
    pass


@functools.cache
def load() -> Any:
    """The `jack` module."""
    # PipeWire would hold a lock around our other callbacks. They need none, it costs periods, and in 0.3.65 stating
    # a latency while the period changes deadlocks on it. What the user has set comes later, and wins.
    theirs = os.environ.get("PIPEWIRE_PROPS", "").strip().removeprefix("{").removesuffix("}")
    os.environ["PIPEWIRE_PROPS"] = f"{{ jack.locked-process = false {theirs} }}"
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


def request(ask: Callable[[], Answer]) -> Answer:
    """Do something that needs the server. A stalled one would keep the caller for ever, deaf to Ctrl-C."""
    answer: Future[Answer] = Future()

    def in_turn() -> None:
        if not turn.acquire(timeout=ANSWER_SECONDS):
            return
        try:
            if answer.set_running_or_notify_cancel():
                answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)
        finally:
            turn.release()

    threading.Thread(target=in_turn, name="rtbss-jack", daemon=True).start()
    try:
        if any(wait([answer], WAIT_SLICE_SECONDS).done for _ in range(round(ANSWER_SECONDS / WAIT_SLICE_SECONDS))):
            return answer.result()
    finally:
        answer.cancel()
    raise DeviceError(f"the sound server gave no answer for {ANSWER_SECONDS:g} s")


def silence() -> None:
    """The library prints a page for each failure that it also returns."""
    run("set_error_function", address_of(_say_nothing, 0))
