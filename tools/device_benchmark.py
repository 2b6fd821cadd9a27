"""Measure `rtbss live` on a private JACK server, and the audio path on simulated clocks.

python -m tools.device_benchmark run --seconds 60
python -m tools.device_benchmark run --seconds 600 --channels 4 --console --record
python -m tools.device_benchmark lowest --seconds 60 --channels 4 --console --record
python -m tools.device_benchmark faults
python -m tools.device_benchmark drift --seconds 3600
"""

import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil

from tools.jack_rig import Rig, Server, delay_of, wait_until
from tools.simulated_drift import simulate
from tools.synthetic import scene
from tools.terminal import ENDED, Terminal

SERVER = "rtbss-benchmark"
LOOP_SECONDS = 20
GAP_FRAMES = 16  # this many zeros in a row are no signal's doing
LIVE = [sys.executable, "-m", "rtbss", "live"]


def rig_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """What `run` and `lowest` share."""
    for option in (
        click.argument("live_options", nargs=-1),
        click.option("--seconds", default=60.0),
        click.option("--rate", default=48_000),
        click.option("--period", default=256),
        click.option("--channels", default=2),
        click.option("--console", is_flag=True),
        click.option("--record", is_flag=True),
    ):
        command = option(command)
    return command


def measure(
    live_options: Sequence[str], seconds: float, rate: int, period: int, channels: int, console: bool, record: bool
) -> dict[str, float]:
    """One run of the real command, with three talkers, in a terminal."""
    mixture = scene(3, channels, LOOP_SECONDS, rate).sum(axis=0)
    mixture *= 0.5 / np.abs(mixture).max()
    mixture += 1e-4 * np.random.default_rng(0).standard_normal(mixture.shape, np.float32)
    # The monitor mix holds the background too, so it is never silent but in a dropout.
    command = [*LIVE, "--device", "rig", "--mix", "--duration", seconds, *live_options]
    command += ["--record", "takes"] * record + ["--no-console"] * (not console)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(SERVER, rate, period) as server,
        Rig(server, mixture, 2) as rig,
        Terminal(command, server.environment, Path(folder), (120, 40)) as terminal,
    ):
        wait_until(lambda: rig.frames > 2 * rate or ENDED in terminal.screen(), "the start")
        if not rig.frames:
            raise click.ClickException(terminal.screen())
        live, *others = psutil.Process(terminal.pid).children(recursive=True)
        before = time.monotonic(), rig.frames, _processor_seconds([live]), _processor_seconds(others)
        while rig.frames < (seconds - 0.5) * rate and live.is_running():
            time.sleep(0.25)
        if not live.is_running():
            raise click.ClickException(terminal.screen())
        after = time.monotonic(), rig.frames, _processor_seconds([live]), _processor_seconds(others)
        memory = [sum(process.memory_info().rss for process in group) / 1e6 for group in ([live], others)]
        said = terminal.until_it_shows(f"{ENDED} 0")
        heard, xruns = rig.captured().sum(axis=1), rig.xruns
        sounding = np.flatnonzero(heard)
        trips = [_round_trip(rig, heard, start, rate) for start in (sounding[0], sounding[-1] - rate)]
    wall, frames, own, drawing = np.subtract(after, before)
    return {
        "round trip at the start, ms": trips[0],
        "round trip at the end, ms": trips[1],
        "dropouts that it counted": int(re.findall(r"with (\d+) dropout", said)[0]),
        "gaps in the captured output": np.count_nonzero(np.diff(sounding) > GAP_FRAMES),
        "xruns of the server": xruns,
        # A synchronous server waits for a late client, where a sound card would not.
        "time lost by the server's clock, %": 100 * (1 - frames / rate / wall),
        "processor, % of a core": 100 * own / wall,
        "console's processor, % of a core": 100 * drawing / wall,
        "memory at the end, MB": memory[0],
        "console's memory, MB": memory[1],
    }


def _processor_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _round_trip(rig: Rig, heard: np.ndarray, start: int, rate: int) -> float:
    return 1000 * (delay_of(heard[start : start + rate], rig.sent(start - rate, 2 * rate)[:, 0]) + rate) / rate


def _show(figures: dict[str, float]) -> None:
    for name, value in figures.items():
        print(f"  {name:38}{value:10.{2 * isinstance(value, float)}f}", flush=True)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@rig_options
def run(**options: Any) -> None:
    """Round trip, dropouts, processor time and memory. Options after `--` go to `rtbss live`."""
    _show(measure(**options))


@main.command()
@rig_options
def lowest(live_options: tuple[str, ...], **options: Any) -> None:
    """Raise the buffer a period at a time, until a run has no dropout."""
    for periods in range(1, 17):
        buffer_ms = (periods * options["period"] - 0.5) / options["rate"] * 1000
        figures = measure((*live_options, "--buffer", f"{buffer_ms:.4f}"), **options)
        print(f"Buffer of {periods} periods ({buffer_ms:.1f} ms)")
        _show(figures)
        if not figures["dropouts that it counted"] + figures["gaps in the captured output"]:
            return


@main.command()
def faults() -> None:
    """Seconds from the loss of a device until the process has ended."""
    for name, number in (("server dies", signal.SIGKILL), ("server stalls", signal.SIGSTOP), ("device leaves", 0)):
        with tempfile.TemporaryDirectory() as folder, Server(SERVER) as server:
            rig = None if number else Rig(server, np.zeros((1, 2)), 2)
            command = [*LIVE, "--device", "rig" if rig else "system", "--record", folder]
            with subprocess.Popen(
                command, env=server.environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as live:
                wait_until(lambda: any(Path(folder).iterdir()) or live.poll(), "the start")
                time.sleep(2)
                began = time.monotonic()
                rig.close() if rig else server.process.send_signal(number)
                said = live.communicate()[1].decode().splitlines()[-1]
            print(f"{name}: status {live.returncode} after {time.monotonic() - began:.2f} s. {said}")
            if number:
                server.process.kill()


@main.command()
@click.option("--seconds", default=3600.0)
@click.option("--rate", default=48_000)
@click.option("--ppm", multiple=True, default=[200.0, -200.0])
def drift(seconds: float, rate: int, ppm: tuple[float, ...]) -> None:
    """The real separator and audio path, faster than real time, with the output's clock off by --ppm."""
    for offset in ppm:
        print(f"Output clock {offset:+g} ppm")
        _show(simulate(seconds, rate, offset))


if __name__ == "__main__":
    main()
