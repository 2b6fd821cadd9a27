import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tools import jack_rig

ROOT = Path(__file__).parents[2]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """These mostly wait for a sound server, so one worker takes them all while the other computes."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("devices"))


@pytest.fixture(scope="session")
def jack_installed():
    if reason := jack_rig.missing():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture
def server(jack_installed, request):
    """At 16 kHz, unless the test is parametrised with another rate."""
    with jack_rig.Server("rtbss-test", getattr(request, "param", 16_000)) as running:
        yield running


class Program:
    """Python in a process of its own, with no terminal."""

    def __init__(self, arguments, environment, cwd, typed):
        self.process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=environment | {"PYTHONPATH": str(ROOT)},
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.process.stdin.write(typed)
        self.process.stdin.close()
        self.said = ""
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.said += line

    def until_it_says(self, text):
        jack_rig.wait_until(lambda: text in self.said or not self._reader.is_alive(), repr(text))
        assert text in self.said

    def ends(self, status=0):
        """What it said, once it has ended with that status."""
        self.process.wait(jack_rig.PATIENCE_SECONDS)
        self._reader.join()
        assert self.process.returncode == status, self.said
        return self.said


@pytest.fixture
def python(server, tmp_path):
    """Starts a program that sees only the private server."""
    started = []

    def start(*arguments, typed="", **environment):
        started.append(Program(arguments, server.environment | environment, tmp_path, typed))
        return started[-1]

    yield start
    for program in started:
        program.process.kill()
        program.process.wait()


@pytest.fixture
def stand_in(python):
    """Starts `rtbss live` around the stand-in separator, with a buffer that forgives a busy machine."""

    def start(options, **environment):
        return python("-m", "tests.devices.stand_in", "live", "--buffer", 600, *options.split(), **environment)

    return start
