"""A virtual audio interface for tests and benchmarks: a private JACK server and a device on it."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

PATIENCE_SECONDS = 120  # for anything that must happen at all; only a broken run waits this long


def missing() -> str | None:
    """What this machine lacks to run the rig, if anything."""
    from ctypes.util import find_library

    if not (shutil.which("jackd") and shutil.which("jack_wait") and find_library("portaudio")):
        return "needs JACK and PortAudio (Debian: jackd2 and libportaudio2)"
    return None


def wait_until(condition: Callable[[], Any], what: str) -> None:
    """Poll until `condition` holds."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


class Server:
    """A JACK server on the dummy driver, whose silent ``system`` device has 2 inputs and 2 outputs.

    Use a few fixed names: each server that is killed keeps one of the machine's eight slots for its name.
    If it `waits`, a late client holds the clock up, and no sample is lost. A sound card does not wait.
    `realtime` asks for that priority, for the clients too.

    Attributes:
        environment: For a process that is to see this server, and none of the user's.
    """

    def __init__(
        self, name: str, sample_rate: int = 48_000, period: int = 256, waits: bool = True, realtime: bool = False
    ) -> None:
        import fcntl  # here, so that tests can be collected and skipped on Windows

        self.name, self.sample_rate, self.period = name, sample_rate, period
        self._folder = tempfile.TemporaryDirectory()
        self._lock = Path(tempfile.gettempdir(), f"{name}-{os.getuid()}.lock").open("w")  # noqa: SIM115
        fcntl.flock(self._lock, fcntl.LOCK_EX)  # a second run with this name waits for its turn
        self.environment = os.environ | {
            "JACK_DEFAULT_SERVER": name,
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
            "PULSE_SERVER": f"unix:{self._folder.name}/unused",
            "PIPEWIRE_REMOTE": f"{self._folder.name}/unused",
        }
        manner = ("--realtime" if realtime else "--no-realtime") + " -S -t 10000" * waits
        command = f"jackd -n {name} {manner} -d dummy -r {sample_rate} -p {period} -C 2 -P 2"
        log = Path(self._folder.name, "log")
        with log.open("w") as output:
            self.process = subprocess.Popen(command.split(), env=self.environment, stdout=output, stderr=output)
        try:
            wait_until(lambda: self.process.poll() is not None or self._answers(), "the JACK server")
            if self.process.poll() is not None:
                raise RuntimeError(f"jackd did not start: {log.read_text()}")
        except BaseException:
            self.close()
            raise

    def _answers(self) -> bool:
        check = ["jack_wait", "--server", self.name, "--check"]
        return subprocess.run(check, env=self.environment, capture_output=True).stdout.startswith(b"running")

    def ask(self, *command: object) -> str:
        """What one of JACK's own programs says."""
        return subprocess.check_output(list(map(str, command)), env=self.environment, text=True)

    def stated_latency(self, node: str) -> int:
        """The frames that a node, whose inputs are not connected, tells the graph that it adds."""
        stated = re.findall(r"capture latency = \[ \d+ (\d+) ", self.ask("jack_lsp", "-l", f"{node}:"))
        return int(stated[-1])

    def close(self) -> None:
        """Stop the server. Close its clients first."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._folder.cleanup()
        self._lock.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Rig:
    """A device with microphones and loudspeakers. Its time starts when something is connected to it.

    Args:
        audio: ``(frames, microphones)``, which the microphones give over and over.
        outputs: How many loudspeakers there are.
        room: ``(outputs, taps, microphones)``. If given, the microphones hear the loudspeakers as well.
        kept: ``(outputs, columns)``. If given, only this mix of the loudspeakers is captured.

    Attributes:
        frames: Its time.
        gains: Of the microphones, which may be changed while it runs.
        xruns: That the server reported in that time.
    """

    def __init__(
        self,
        server: Server,
        audio: np.ndarray,
        outputs: int,
        name: str = "rig",
        room: np.ndarray | None = None,
        kept: np.ndarray | None = None,
    ) -> None:
        import jack

        self.name, self.frames, self.xruns = name, 0, 0
        self._audio, self._blocks = np.asarray(audio, np.float32), []
        self.gains = np.ones(audio.shape[1], np.float32)
        self._room, self._kept, self._patching = None, kept, False
        if room is not None:
            self._size = 1 << (room.shape[1] + server.period).bit_length()
            self._room = np.fft.rfft(room, self._size, axis=1)
            self._echo = np.zeros((self._size, room.shape[2]))
        self.client = jack.Client(name, use_exact_name=True, no_start_server=True, servername=server.name)
        self.microphones = [self.client.outports.register(f"mic_{k + 1}") for k in range(audio.shape[1])]
        self.speakers = [self.client.inports.register(f"speaker_{k + 1}") for k in range(outputs)]
        self.client.set_process_callback(self._process)
        self.client.set_xrun_callback(lambda _: setattr(self, "xruns", self.xruns + bool(self.frames)))
        self.client.activate()
        self._open = True

    def _process(self, frames: int) -> None:
        ports = self.microphones + self.speakers
        if not self.frames and (self._patching or not any(port.number_of_connections for port in ports)):
            return
        heard = np.empty((frames, len(self.speakers)), np.float32)
        for column, port in enumerate(self.speakers):
            heard[:, column] = port.get_array()
        block = self.sent(self.frames, frames) * self.gains
        if self._room is not None:
            spectra = np.einsum("fs,sfm->fm", np.fft.rfft(heard, self._size, axis=0), self._room)
            self._echo += np.fft.irfft(spectra, axis=0)
            block = block + self._echo[:frames]
            self._echo = np.pad(self._echo[frames:], ((0, frames), (0, 0)))
        for port, samples in zip(self.microphones, block.T, strict=True):
            port.get_array()[:] = samples
        self._blocks.append(heard if self._kept is None else np.einsum("fs,sk->fk", heard, self._kept))
        self.frames += frames

    def patch(self, node: str, speakers: Sequence[Any] | None = None) -> None:
        """Connect a node between the microphones and the loudspeakers, once it is there."""
        import jack

        def connected() -> bool:
            inputs, outputs = (self.client.get_ports(f"^{node}:", is_input=side, is_output=not side) for side in (1, 0))
            with suppress(jack.JackError):  # it is not active yet
                for source, target in *zip(self.microphones, inputs), *zip(outputs, speakers or self.speakers):  # noqa: B905
                    if target not in self.client.get_all_connections(source):
                        self.client.connect(source, target)
                return bool(outputs)
            return False

        self._patching = True
        wait_until(lambda: self.client.get_ports(f"^{node}:", is_output=True), f"the ports of {node}")
        time.sleep(0.1)  # for the rest of them
        wait_until(connected, f"{node} to be active")
        self._patching = False

    def sent(self, start: int, frames: int) -> np.ndarray:
        """What the microphones give from frame `start` on, without the room's echo."""
        return self._audio.take(np.arange(start, start + frames) % len(self._audio), axis=0)

    def captured(self) -> np.ndarray:
        """``(frames, outputs)``: all that the loudspeakers got."""
        return np.concatenate(self._blocks[:])

    def run_for(self, seconds: float) -> None:
        """Wait until its time has gone on by this much."""
        until = self.frames + seconds * self.client.samplerate
        wait_until(lambda: self.frames >= until, "the rig's clock")

    def close(self) -> None:
        """Leave the server."""
        if self._open:
            self._open = False
            self.client.deactivate()
            self.client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def delay_of(heard: np.ndarray, sent: np.ndarray) -> int:
    """By how many frames `heard` lags `sent`, both ``(frames,)``."""
    size = 1 << (len(heard) + len(sent)).bit_length()
    cross = np.fft.rfft(heard, size) * np.fft.rfft(sent, size).conj()
    lag = int(np.fft.irfft(cross / (np.abs(cross) + 1e-3 * np.abs(cross).mean() + 1e-30)).argmax())
    return lag - size if lag > len(heard) else lag
