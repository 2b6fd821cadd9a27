"""A source on PipeWire or PulseAudio that plays what is written into a named pipe.

Both servers have it as ``module-pipe-source``. Unlike a null sink, it adds no output that could become the default.
"""

import os
import re
import struct
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from rtbss.devices.hosts.portaudio import DeviceError
from rtbss.errors import InputError
from rtbss.storage.speakers import checked_names

RATE = 96_000  # PipeWire 1 holds 8192 frames back at any rate, so this halves the delay of 48 kHz
MOST_WAITING, USUAL_WAITING = 0.1, 0.05  # seconds in the pipe; less is prompter, more forgives a later block
MOST_AHEAD, FASTEST = 0.5, 1.01  # seconds, and times real time; audio that came round again would run away
PIPE_FRAMES = 2**14  # that a pipe holds; the rest of a longer block could only put off what follows
MODULE = "module-pipe-source"
_SAMPLE_BYTES = 4
# The servers, and their versions, undo escapes in different ways. A look-alike needs none.
_HARMLESS = str.maketrans("'\"\\", "’”⧵")


class PipeSource:
    """It exists until `close`. One thread may `write` while another does the rest.

    Attributes:
        name: As programs show it.
        source: Its name on the server.
    """

    def __init__(self, name: str) -> None:
        name = checked_names({0: name})[0]
        self.name, self.source = name.translate(_HARMLESS), _source_name(name)
        self._library = _load()
        folder = Path(os.environ.get("XDG_RUNTIME_DIR") or Path.home() / ".cache", "rtbss")
        folder.mkdir(0o700, parents=True, exist_ok=True)  # the servers let anyone who reaches the pipe use it
        self._path = folder / f"{self.source}.pipe"
        self._pipe: FileIO | None = None
        self._writing, self._server = threading.Lock(), None
        self._ahead, self._written_at = 0.0, time.monotonic()
        with ExitStack() as self._held:
            try:
                self._held.enter_context(filelock.FileLock(f"{self._path}.lock", blocking=False, thread_local=False))
            except filelock.Timeout:
                raise InputError(
                    f"another run has the virtual microphone {name!r}; --virtual-mic-name gives this one its own"
                ) from None
            self._held.callback(self._remove)
            self.renew()
            self._held = self._held.pop_all()

    def write(self, audio: np.ndarray) -> None:
        """Send ``(frames,)`` at `RATE`. It never waits: what nobody takes is dropped, the oldest first."""
        audio = audio[-PIPE_FRAMES:]
        if not self._writing.acquire(blocking=False):
            return
        try:
            if (pipe := self._pipe) and self._is_due(len(audio) / RATE):
                if (waiting := _frames_in(pipe)) > MOST_WAITING * RATE:
                    pipe.read((waiting - round(USUAL_WAITING * RATE)) * _SAMPLE_BYTES)
                pipe.write(audio.astype("<f4").tobytes())
        finally:
            self._writing.release()

    def renew(self) -> None:
        """Create the source unless it is there, in place of any that a killed run left."""
        with self._asking() as server:
            if self._pipe and self._modules(server):
                return
            self._unload(server)
            properties = f"device.description='{self.name}' device.class=filter priority.session=0"
            server.module_load(
                MODULE,
                f'source_name={self.source} file="{self._path}" format=float32le rate={RATE} channels=1 '
                f'channel_map=mono source_properties="{properties}"',
            )
        # Also for reading: to drop old audio, and so that a server that goes does not break the pipe.
        self._use(FileIO(os.open(self._path, os.O_RDWR | os.O_NONBLOCK), "r+"))

    def feeds_this_process(self) -> bool:
        """Whether this process records from it, as when the server falls back on it for a lost microphone."""
        with self._asking() as server:
            ours = {source.index for source in server.source_list() if source.name == self.source}
            return any(
                stream.source in ours and stream.proplist.get("application.process.id") == str(os.getpid())
                for stream in server.source_output_list()
            )

    def close(self) -> None:
        """Take it off the server."""
        self._held.close()

    def _is_due(self, seconds: float) -> bool:
        """PulseAudio has no clock of its own for the source, and passes on all that it gets at once."""
        now = time.monotonic()
        self._ahead, self._written_at = max(self._ahead - FASTEST * (now - self._written_at), 0), now
        due = self._ahead < MOST_AHEAD
        self._ahead += seconds * due
        return due

    def _remove(self) -> None:
        with suppress(DeviceError), self._asking() as server:  # a server that is gone took the source with it
            self._unload(server)
        self._use(None)
        self._hang_up()

    def _modules(self, server: Any) -> list[int]:
        opening = f"source_name={self.source} "
        return [m.index for m in server.module_list() if m.name == MODULE and (m.argument or "").startswith(opening)]

    def _unload(self, server: Any) -> None:
        self._use(None)
        for module in self._modules(server):
            server.module_unload(module)
        self._path.unlink(missing_ok=True)  # PulseAudio insists on making it

    def _use(self, pipe: FileIO | None) -> None:
        with self._writing:
            if self._pipe:
                self._pipe.close()
            self._pipe = pipe

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        try:
            if not (server := self._server):
                server = self._server = self._library.Pulse("rtbss", connect=False)
                server.connect()  # unlike its constructor, this starts no server
            yield server
        except (self._library.PulseError, self._library.PulseDisconnected) as error:
            self._hang_up()
            raise DeviceError(f"a virtual microphone needs PipeWire or PulseAudio to be running ({error})") from error

    def _hang_up(self) -> None:
        if self._server:
            self._server.close()
        self._server = None


def _load() -> Any:
    if sys.platform in ("darwin", "win32"):
        raise InputError(
            "a virtual microphone is made only on PipeWire and PulseAudio. Here, install a loopback driver such as "
            "BlackHole or VB-CABLE, and name it with --output-device; docs/control.md has the steps"
        )
    try:
        import pulsectl
    except OSError as error:
        raise OSError(f"a virtual microphone needs libpulse: `sudo apt install libpulse0` ({error})") from error
    return pulsectl


def _source_name(name: str) -> str:
    """In the few characters that the servers allow, and different for different names."""
    plain = re.sub("[^A-Za-z0-9]+", "_", name)
    if plain.replace("_", " ") != name:
        plain += f"_{zlib.crc32(name.encode()):08x}"
    return f"rtbss.{plain}"


def _frames_in(pipe: FileIO) -> int:
    import fcntl
    import termios

    return struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0] // _SAMPLE_BYTES
