"""Measure `rtbss live` and `rtbss node` on a private JACK server, and the audio path on simulated clocks.

python -m tools.device_benchmark run --seconds 60
python -m tools.device_benchmark run --node --period 128 -- --latency 8
python -m tools.device_benchmark run --node --seconds 600 --console --osc --record --no-wait --realtime
python -m tools.device_benchmark quality SCENES/stream/head_2 --period 128 --latency 8
python -m tools.device_benchmark hops --channels 4
python -m tools.device_benchmark lowest --seconds 60 --channels 4 --console --record
python -m tools.device_benchmark faults
python -m tools.device_benchmark drift --seconds 3600
"""

import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from tools.device_runs import RTBSS, SERVER, hop_times, measure, score
from tools.jack_rig import Rig, Server, wait_until
from tools.simulated_drift import simulate


def server_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--rate", default=48_000),
        click.option("--period", default=256),
        click.option("--wait/--no-wait", "waits", default=True, help="Whether the server waits for a late client."),
        click.option("--realtime", is_flag=True, help="Real-time priority for the server and the callbacks."),
    ):
        command = option(command)
    return command


def rig_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """What `run` and `lowest` share."""
    for option in (
        click.argument("own_options", nargs=-1),
        click.option("--node", is_flag=True, help="Run `rtbss node` in place of `rtbss live`."),
        click.option("--seconds", default=60.0),
        click.option("--channels", default=2),
        click.option("--console", is_flag=True),
        click.option("--osc", is_flag=True),
        click.option("--record", is_flag=True),
        server_options,
    ):
        command = option(command)
    return command


def _show(figures: dict[str, float]) -> None:
    for name, value in figures.items():
        print(f"  {name:38}{value:10.{2 * isinstance(value, float)}f}", flush=True)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@rig_options
def run(**options: Any) -> None:
    """Round trip, dropouts, processor time and memory. Options after `--` go to rtbss."""
    _show(measure(**options))


@main.command()
@rig_options
def lowest(own_options: tuple[str, ...], **options: Any) -> None:
    """Raise the buffer a period at a time, until a run has no dropout."""
    for periods in range(1, 17):
        buffer_ms = (periods * options["period"] - 0.5) / options["rate"] * 1000
        figures = measure((*own_options, "--buffer", f"{buffer_ms:.4f}"), **options)
        print(f"Buffer of {periods} periods ({buffer_ms:.1f} ms)")
        _show(figures)
        if not figures["dropouts that it counted"] + figures["glitches in its output"]:
            return


@main.command()
@click.argument("scene", type=click.Path(exists=True, path_type=Path))
@click.option("--latency", default=16.0)
@server_options
def quality(**options: Any) -> None:
    """A scene through `rtbss node` at its own pace, and through a `Separator` that waits for its learner."""
    _show(score(**options))


@main.command()
@click.option("--seconds", default=60.0)
@click.option("--channels", default=2)
@server_options
def hops(**options: Any) -> None:
    """How long a node's callbacks take, beside its learner and a Python thread that never rests."""
    _show(hop_times(**options))


@main.command()
@click.option("--node", is_flag=True)
def faults(node: bool) -> None:
    """Seconds from the loss of a device until the process has ended."""
    losses = {"server ends": signal.SIGTERM, "server dies": signal.SIGKILL, "server stalls": signal.SIGSTOP}
    for name, number in (losses | ({} if node else {"device leaves": 0})).items():
        with tempfile.TemporaryDirectory() as folder, Server(SERVER) as server:
            rig = None if number else Rig(server, np.zeros((1, 2)), 2)
            command = ["node"] if node else ["live", "--device", "rig" if rig else "system"]
            with subprocess.Popen(
                [*RTBSS, *command, "--record", folder],
                env=server.environment,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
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
