"""The console, in a real terminal."""

import os
import shlex
import shutil
import signal
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import soundfile

from rtbss.cli.console import summary
from rtbss.cli.console_link import snapshot
from rtbss.devices import Live
from rtbss.devices.controls import MAX_GAIN_DB, Controls, Strip
from rtbss.devices.remote.commands import obey
from tests.devices.conftest import ROOT
from tests.devices.stand_in import SHARE, StandIn
from tools.jack_rig import Rig, wait_until
from tools.terminal import ENDED, Terminal

LEVELS = np.tile(np.float32([0.5, 0.25]), (256, 1))  # constant, so that an output shows its gain


@pytest.fixture
def console_command(server):
    if not shutil.which("tmux"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs tmux")
    command = [sys.executable, "-m", "tests.devices.stand_in", "live", "--buffer", "500", "--sources", "3"]
    return command, server.environment | {"PYTHONPATH": str(ROOT)}


@pytest.fixture
def console(console_command, server, tmp_path):
    command, environment = console_command
    with (
        Rig(server, LEVELS, 3) as rig,
        Terminal([*command, "--device", "rig", "--record", "[red]\x1b[2J"], environment, tmp_path) as terminal,
    ):
        terminal.until_it_shows("Stem 3")
        yield rig, terminal


def until_it_plays(rig, levels):
    wait_until(lambda: np.allclose(rig.captured()[-256:], levels, atol=1e-3), f"outputs at {levels}")


def assert_terminal_restored(terminal, status):
    screen = terminal.until_it_shows(f"{ENDED} {status}")
    assert {"echo", "icanon"} <= set(screen.split())
    assert "Stem 3" not in screen
    assert "Traceback" not in screen
    return screen


def test_it_shows_the_run_and_its_keys_change_the_sound(console):
    rig, terminal = console
    until_it_plays(rig, SHARE * np.array([0.5, 0.25, 0]))
    screen = terminal.until_it_shows("● Stem 1")
    for text in "○ Stem 3", "Input 2", " -12 ", "latency 548 ms", "load", "dropouts 0", r"REC [red]\x1b[2J/":
        assert text in screen

    terminal.press("2", "s", *["Right"] * 6, "f")
    until_it_plays(rig, [0, SHARE * 0.25 * 10 ** (6 / 20), 0])
    assert "+6 dB" in terminal.until_it_shows("FROZEN")
    terminal.press("Down", "Down", "Left")
    assert "-1 dB" in terminal.until_it_shows("-1 dB").partition("Background")[2]
    terminal.press("b", "r")
    until_it_plays(rig, [0.5, 0.25, 0.5])
    assert "FROZEN" in terminal.until_it_shows("Press r again")
    terminal.press("r", "Space")
    assert "FROZEN" not in terminal.until_it_shows("MUTED")
    terminal.press("C-c")
    assert "with 0 dropouts" in assert_terminal_restored(terminal, 0)


def test_a_console_that_hangs_costs_no_audio_and_a_fault_restores_the_terminal(console):
    rig, terminal = console
    until_it_plays(rig, levels := SHARE * np.array([0.5, 0.25, 0]))
    (drawing,) = (p for p in psutil.Process(terminal.pid).children(True) if "spawn_main" in str(p.cmdline()))
    start = rig.frames
    drawing.send_signal(signal.SIGSTOP)
    rig.run_for(1.5)
    drawing.send_signal(signal.SIGCONT)
    assert np.abs(rig.captured()[start:] - levels).max() < 1e-3
    rig.close()
    assert "Error: lost rig" in assert_terminal_restored(terminal, 1)


def test_as_a_background_job_it_leaves_the_terminal_alone(console_command, server, tmp_path):
    command, environment = console_command
    job = f"{shlex.join([*command, '--device', 'system', '--duration', '1'])} & wait $!"
    with Terminal(["bash", "-mc", job], environment, tmp_path) as terminal:
        assert "Ran for 1.0 s" in assert_terminal_restored(terminal, 0)


def test_it_shows_what_is_wrong_and_what_the_separator_has_noticed(tmp_path):
    class Noticing(StandIn):
        def process(self, block):
            self.learning.fault, self.learning.failing = "MemoryError", {"learner"}
            return replace(super().process(block), notices=("the filters do not fit",))

    soundfile.write(tmp_path / "in.wav", LEVELS, 8000)
    with Live(file=tmp_path / "in.wav", record=tmp_path, make_separator=Noticing) as run:
        run.wait()
    state = SimpleNamespace(**snapshot(run))
    assert "Learning failed (MemoryError)" in summary(state).plain
    assert state.notices[-1] == "the filters do not fit"


def test_the_remaining_keys_do_what_they_say():
    run = SimpleNamespace(controls=Controls(np.eye(3, 2)), separator=StandIn(8000, 2))
    on_background = [("mute", "background"), ("softer", "background")]
    for command in on_background + [("softer", 0), ("unity", 0), ("relearn", 0)] + 30 * [("louder", 1)]:
        obey(run, *command)
    assert run.controls.strips == [Strip(), Strip(MAX_GAIN_DB), Strip(-1, muted=True)]
    assert run.separator.relearned == 1
