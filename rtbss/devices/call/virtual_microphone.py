"""A microphone for other programs, which carries one person or all voices."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from rtbss.devices.call.pipe_source import RATE, PipeSource
from rtbss.devices.controls import Controls
from rtbss.devices.hosts.portaudio import DeviceError
from rtbss.devices.path.drift import Resampler
from rtbss.devices.path.monitor import FADE_SECONDS
from rtbss.devices.path.playback import store_limited
from rtbss.kernels.jit import audio_kernel
from rtbss.signal.microphones import StrongestMicrophones, add_faded

if TYPE_CHECKING:
    from rtbss.devices.session import Session

TICK_SECONDS = 0.04
IDLE_SECONDS = 0.5  # without audio, before silence is sent; a program may give up on a source that gives nothing
CHECK_SECONDS = 0.5
LEAVE_SECONDS = 5.0  # the longest that a server that hangs may hold up the end


@audio_kernel
def _add_voices(voices: np.ndarray, gains: np.ndarray, targets: np.ndarray, rate: int, out: np.ndarray) -> None:
    for stem in range(len(voices)):
        step = max(1.0, gains[stem], targets[stem]) / (FADE_SECONDS * rate)
        gains[stem] = add_faded(voices[stem], gains[stem], targets[stem], step, out)


class VoiceMix:
    """From a block's stems to the one channel of a virtual microphone, as the controls say."""

    def __init__(self, controls: Controls, sample_rate: int, channels: int) -> None:
        self._controls, self._rate = controls, sample_rate
        self._gains = controls.now.virtual_mic_gains.copy()
        self._strongest = StrongestMicrophones(sample_rate, len(self._gains), channels)
        self._resampler, self._limiter = Resampler(1, RATE / sample_rate), np.array([[1.0, 0.0]])

    def process(self, stems: np.ndarray) -> np.ndarray:
        """``(stems, frames, channels)`` in, and ``(frames,)`` at `RATE` out, under full scale."""
        voices, mixed = np.ascontiguousarray(self._strongest.process(stems).T), np.zeros(stems.shape[1], np.float32)
        _add_voices(voices, self._gains, self._controls.now.virtual_mic_gains, self._rate, mixed)
        resampled = self._resampler.process(mixed[:, None])
        limited = np.empty((1 << len(resampled).bit_length(), 1), np.float32)
        store_limited(resampled, limited, 0, self._limiter, RATE)
        return limited[: len(resampled), 0]


class VirtualMicrophone:
    """It outlasts the runs that feed it, so that a call does not fall back on a real microphone between them.

    Args:
        name: As programs show it.
        note: Is told when the server goes and comes back.
        fail: Is called if the run turns out to listen to this microphone.
    """

    def __init__(self, name: str, note: Callable[[str], None], fail: Callable[[DeviceError], None]) -> None:
        self._source, self._note, self._fail = PipeSource(name), note, fail
        self.name = self._source.name
        self._fed_at = 0.0
        self._asking, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep, name="rtbss-microphone", daemon=True)
        self._thread.start()

    def attach(self, run: "Session") -> None:
        """Carry what `run.controls.virtual_mic` chooses. Call it before the run's audio flows."""
        self._refuse_a_loop()
        stems, channels = run.separator.stem_count, run.separator.channels
        mix = VoiceMix(run.controls, run.sample_rate, channels)
        mix.process(np.zeros((stems, 1, channels), np.float32))  # loads the kernels

        def tap(stems: np.ndarray) -> None:
            self._fed_at = time.monotonic()
            self._source.write(mix.process(stems))

        run.taps.append(tap)

    def close(self) -> None:
        """Remove it."""
        self._closing.set()
        self._thread.join(LEAVE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refuse_a_loop(self) -> None:
        with self._asking:
            try:
                looped = self._source.feeds_this_process()
            except DeviceError:  # no server, so no loop
                return
        if looped:
            raise DeviceError(
                f"the input is the virtual microphone {self.name!r} itself: the real one is missing, or is not the "
                "system's default. Name it with --device"
            )

    def _keep(self) -> None:
        present, ticked_at = True, time.monotonic()
        check_at = ticked_at + CHECK_SECONDS
        try:
            while not self._closing.wait(TICK_SECONDS):
                now = time.monotonic()
                if now - self._fed_at > IDLE_SECONDS:
                    self._source.write(np.zeros(round(min(now - ticked_at, IDLE_SECONDS) * RATE)))
                ticked_at = now
                if now >= check_at:
                    present, check_at = self._check(present), now + CHECK_SECONDS
        finally:
            self._source.close()

    def _check(self, was_present: bool) -> bool:
        """Return whether the source is on the server."""
        try:
            with self._asking:
                self._source.renew()
        except OSError:
            if was_present:
                self._note("The virtual microphone went with its sound server, and will come back with it.")
            return False
        if not was_present:
            self._note("The virtual microphone is back.")
        try:
            self._refuse_a_loop()
        except DeviceError as error:
            self._fail(error)
        return True
