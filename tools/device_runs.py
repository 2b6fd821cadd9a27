"""Runs of the real commands on a private JACK server, for `tools.device_benchmark`."""

import gc
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil
import soundfile

import rtbss
from rtbss.scoring import image_sdr
from tools import synthetic
from tools.conversation_scores import streamed
from tools.jack_rig import Rig, Server, delay_of, wait_until
from tools.osc_traffic import Traffic
from tools.scene_folders import STREAM_SCORED_FROM_SECONDS, read_scene
from tools.terminal import ENDED, Terminal

SERVER = "rtbss-benchmark"
RTBSS = [sys.executable, "-m", "rtbss"]
LOOP_SECONDS = 20
OUTPUTS = 5  # four stems and the background
WRONG = 1e-5  # a sample that is off by more is not the input's
GLITCH_SECONDS = 0.1  # wrong samples that lie closer than this are one glitch


def talkers(channels: int, rate: int) -> np.ndarray:
    """Three of them. The first microphone is every stem's strongest, so the outputs add up to it."""
    mixture = synthetic.scene(3, channels, LOOP_SECONDS, rate).sum(axis=0)
    mixture *= 0.5 / np.abs(mixture).max()
    mixture += 1e-3 * np.random.default_rng(0).standard_normal(mixture.shape, np.float32)
    mixture[:, 1:] *= 0.3
    return mixture


def measure(
    own_options: Sequence[str],
    node: bool,
    seconds: float,
    channels: int,
    console: bool,
    osc: bool,
    record: bool,
    **manner: Any,
) -> dict[str, float]:
    """One run of the real command in a terminal, beside JACK's own pass-through."""
    rate, figures = manner.pop("rate"), {}
    command = ["node", "--inputs", channels] if node else ["live", "--device", "rig", "--outputs", f"1-{OUTPUTS}"]
    command += ["--duration", seconds, *own_options] + ["--record", "takes"] * record + ["--no-console"] * (not console)
    summed = np.repeat(np.eye(2, dtype=np.float32), [OUTPUTS, 1], axis=0)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(Server(SERVER, rate, **manner))
        rig = stack.enter_context(Rig(server, talkers(channels, rate), OUTPUTS + 1, kept=summed))
        traffic = stack.enter_context(Traffic()) if osc else None
        command += traffic.options if traffic else []
        terminal = stack.enter_context(Terminal([*RTBSS, *command], server.environment, folder, (120, 40)))
        terminal.until_it_shows("dropouts" if console else "ms later")
        if node:
            figures["latency that it states, ms"] = 1000 * server.stated_latency("rtbss") / rate
            rig.patch("rtbss")
        stack.enter_context(_pass_through(server, rig))
        stack.enter_context(_prompt())
        rig.run_for(1)
        run, *others = psutil.Process(terminal.pid).children(recursive=True)
        before = time.monotonic(), rig.frames, rig.xruns, _processor_seconds([run]), _processor_seconds(others)
        while rig.frames < (seconds - 3) * rate and run.is_running():
            time.sleep(0.25)
        if not run.is_running():
            raise click.ClickException(terminal.screen())
        after = time.monotonic(), rig.frames, rig.xruns, _processor_seconds([run]), _processor_seconds(others)
        memory = [sum(process.memory_info().rss for process in group) / 1e6 for group in ([run], others)]
        said = terminal.until_it_shows(f"{ENDED} 0")
    start, stop = before[1], after[1]
    heard, passed = rig.captured()[:stop].T
    trips = [_round_trip(rig, heard, at, rate) for at in (start, stop - rate)]
    ours = _glitches(rig, heard, trips[0], start, rate)
    theirs = _glitches(rig, passed, _round_trip(rig, passed, start, rate), start, rate)
    wall, frames, xruns, own, drawing = np.subtract(after, before)
    if traffic:
        figures |= {"OSC messages to it": traffic.sent, "OSC messages from it": traffic.received}
    return figures | {
        "round trip at the start, ms": 1000 * trips[0] / rate,
        "round trip at the end, ms": 1000 * trips[1] / rate,
        "dropouts that it counted": int(re.findall(r"with (\d+) dropout", said)[0]),
        "glitches in its output": len(ours),
        "glitches in the pass-through's": len(theirs),
        "glitches that only it had": sum(not np.any(np.abs(theirs - at) < GLITCH_SECONDS * rate) for at in ours),
        "xruns of the server": int(xruns),
        "time lost by the server's clock, %": 100 * (1 - frames / rate / wall),
        "processor, % of a core": 100 * own / wall,
        "console's processor, % of a core": 100 * drawing / wall,
        "memory at the end, MB": memory[0],
        "console's memory, MB": memory[1],
    }


def score(scene: Path, latency: float, rate: int, **manner: Any) -> dict[str, float]:
    """Of the node's take, whose stems are those on its ports, at every microphone."""
    played = read_scene(scene).resampled(rate)
    channels, frames = played.mix.shape[1], len(played.mix)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(SERVER, rate, **manner) as server,
        Rig(server, played.mix, OUTPUTS) as rig,
    ):
        options = "--inputs", channels, "--latency", latency, "--record", folder
        with _running([*RTBSS, "node", *options], server) as node:
            wait_until(lambda: _has_audio(Path(folder, "take_001/input.wav")) or node.poll(), "the start")
            rig.patch("rtbss")
            rig.run_for(played.seconds + 0.5)
        take = {path.stem: soundfile.read(path, dtype="float32")[0] for path in Path(folder).glob("*/*.wav")}
    start = delay_of(take["input"][:frames, 0], played.mix[: frames // 2, 0])
    np.testing.assert_array_equal(take["input"][start : start + frames], played.mix)
    live = np.stack([stem[start : start + frames] for name, stem in take.items() if name.startswith("source")])
    patient = streamed(played.mix, rtbss.Separator(rate, channels, latency_ms=latency)).stems
    scored = slice(STREAM_SCORED_FROM_SECONDS * rate, None)
    return {
        f"SDR of {name}, dB": float(image_sdr(played.images[:, scored], stems[:, scored]).mean())
        for name, stems in (("the node", live), ("Separator", patient))
    }


def hop_times(seconds: float, channels: int, rate: int, **manner: Any) -> dict[str, float]:
    """By the wall clock, in the callback itself, so with any time for which it was interrupted."""
    program = f"from tools.device_runs import busy_node; busy_node({channels}, {seconds})"
    with (
        Server(SERVER, rate, **manner) as server,
        Rig(server, talkers(channels, rate), OUTPUTS) as rig,
        _running([sys.executable, "-c", program], server, stdout=subprocess.PIPE) as node,
    ):
        rig.patch("rtbss")
        return json.loads(node.communicate()[0])


def busy_node(channels: int, seconds: float) -> None:
    """The other process of `hop_times`."""
    from rtbss.devices import Node

    def spin() -> None:
        while True:
            sum(range(1000))

    with Node(inputs=channels, duration=seconds) as node:
        threading.Thread(target=spin, daemon=True).start()
        node.wait()
    stream, hop = node.stream, node.separator.hop
    durations = np.sort(stream.wiring.watch.durations)
    with_hops = 1000 * durations[round(len(durations) * max(1 - stream.period / hop, 0)) :]  # the others are brief
    names = "median, ms", "99.9th percentile, ms", "worst, ms"
    figures = {"hops": len(with_hops), "stems in use": len(node.separator.profile().sources)}
    figures |= dict(zip(names, np.percentile(with_hops, [50, 99.9, 100]), strict=True))
    print(json.dumps(figures | {"a quarter of the hop, ms": 250 * hop / node.sample_rate}))


@contextmanager
def _running(command: Sequence[object], server: Server, **options: Any) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), env=server.environment, stdin=subprocess.DEVNULL, **options) as run:
        try:
            yield run
        finally:
            run.terminate()


@contextmanager
def _pass_through(server: Server, rig: Rig) -> Iterator[None]:
    """From the first microphone to the last loudspeaker. What it loses, no client could have kept."""
    with _running(["jack_thru", "thru"], server, stderr=subprocess.DEVNULL):
        rig.patch("thru", rig.speakers[-1:])
        yield


@contextmanager
def _prompt() -> Iterator[None]:
    """The rig's callback is Python, and must not be the one that is late."""
    from rtbss.devices.path.worker import prompt_interpreter

    with prompt_interpreter():
        gc.disable()
        yield
        gc.enable()


def _has_audio(path: Path) -> bool:
    """A take's files are there some time before the audio flows."""
    return path.exists() and path.stat().st_size > 1000


def _processor_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _round_trip(rig: Rig, heard: np.ndarray, start: int, rate: int) -> int:
    return delay_of(heard[start : start + rate], rig.sent(start - rate, 2 * rate)[:, 0]) + rate


def _glitches(rig: Rig, heard: np.ndarray, delay: int, start: int, rate: int) -> np.ndarray:
    """The frames at which `heard` stops being the first microphone's sound."""
    wrong = [np.array([-np.inf])]
    for at in range(start, len(heard), rate):
        second = heard[at : at + rate]
        wrong.append(at + np.flatnonzero(np.abs(second - rig.sent(at - delay, len(second))[:, 0]) > WRONG))
    frames = np.concatenate(wrong)
    return frames[1:][np.diff(frames) > GLITCH_SECONDS * rate]
