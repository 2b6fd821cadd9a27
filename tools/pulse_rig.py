"""A private PulseAudio server for tests and benchmarks, and a recorder that stands for a call."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

import numpy as np

from tools.jack_rig import wait_until

MODULES = (
    "module-native-protocol-unix",
    "module-null-sink sink_name=speakers",
    "module-null-source source_name=microphone",
    "module-suspend-on-idle",
)


def missing() -> str | None:
    """What this machine lacks to run the server, if anything."""
    if not all(map(shutil.which, ("pulseaudio", "pactl", "parec"))):
        return "needs PulseAudio (Debian: pulseaudio and pulseaudio-utils)"
    return None


class Server:
    """It has its own socket, home and runtime folder, and no hardware: a silent ``microphone``, and ``speakers``.

    Attributes:
        environment: What to add for a process that is to see this server, and not the user's.
    """

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()  # short, as a socket's path must be
        self.folder = Path(self._folder.name)
        self.environment = {
            "XDG_RUNTIME_DIR": f"{self.folder}",
            "PULSE_RUNTIME_PATH": f"{self.folder}/pulse",
            "PULSE_SERVER": f"unix:{self.folder}/pulse/native",
            "PULSE_COOKIE": f"{self.folder}/cookie",
        }
        self.start()

    def start(self) -> None:
        """Also after `stop`."""
        homes = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"], f"{self.folder}")
        buses = dict.fromkeys(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"], f"unix:path={self.folder}/none")
        self._private = {"PATH": os.environ["PATH"]} | self.environment | homes | buses
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--realtime=no", "--high-priority=no"]
        command += [f"--load={module}" for module in MODULES]
        self.process = subprocess.Popen(command, env=self._private, stderr=subprocess.DEVNULL)
        wait_until(lambda: self.process.poll() is not None or "microphone" in self.sources(), "PulseAudio")
        if self.process.poll() is not None:
            raise RuntimeError("pulseaudio did not start")

    def ask(self, *arguments: str) -> str:
        """What `pactl` answers."""
        return subprocess.run(["pactl", *arguments], env=self._private, capture_output=True, text=True).stdout.strip()

    def sources(self) -> list[str]:
        """Their names."""
        return [line.split("\t")[1] for line in self.ask("list", "short", "sources").splitlines()]

    def record(self, source: str, seconds: float, sample_rate: int = 48_000) -> np.ndarray:
        """``(frames,)`` from one source."""
        command = ["parec", f"--device={source}", f"--rate={sample_rate}", "--channels=1", "--format=float32le"]
        with subprocess.Popen([*command, "--latency-msec=20"], env=self._private, stdout=subprocess.PIPE) as recorder:
            assert recorder.stdout
            data = recorder.stdout.read(4 * round(seconds * sample_rate))
            recorder.terminate()
        return np.frombuffer(data, "<f4")

    def stop(self) -> None:
        """As when the user restarts it."""
        self.process.terminate()
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._folder.cleanup()
