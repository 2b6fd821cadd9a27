"""A long stream between two simulated clocks, with a pilot tone that shows every slip and click."""

import numpy as np
import psutil

import rtbss
from rtbss.devices.controls import Controls
from rtbss.devices.path.buffered import BufferedPath
from tools.simulated_interface import SimulatedInterface, SimulatedStream
from tools.synthetic import scene

PERIOD = 256
LOOP_SECONDS = 20
SPEECH_BAND = 0.2  # of the sample rate; the talkers stay under it, and the pilot is above
PILOT = 0.3125  # of the sample rate
PILOT_LEVEL = 0.1
SETTLE_SECONDS = 2


def simulate(seconds: float, rate: int, ppm: float) -> dict[str, float]:
    """Run three talkers through the separator, and listen to the sum of the stems and the background."""
    spectrum = np.fft.rfft(scene(3, 2, LOOP_SECONDS, rate).sum(axis=0).astype(float), axis=0)
    spectrum[round(2 * SPEECH_BAND * len(spectrum)) :] = 0
    loop = np.fft.irfft(spectrum, axis=0)
    loop = loop + PILOT_LEVEL * np.cos(2 * np.pi * PILOT * np.arange(len(loop)))[:, None]
    loop = (0.5 * loop / np.abs(loop).max()).astype(np.float32)

    source = SimulatedStream(rate, PERIOD, lambda at, count: loop[np.arange(at, at + count) % len(loop)])
    sink = SimulatedStream(rate, PERIOD, outputs=1, ppm=ppm)
    blocks: list[np.ndarray] = []
    sink.listener = blocks.append
    interface = SimulatedInterface(source, sink)
    turn = 2 * np.pi * PILOT * rate / sink.true_rate
    delays, splatter, memory = [], [], []
    phase = None
    # Not in real time, so that the learner does all the work that it would do in that many seconds.
    with rtbss.Separator(rate, 2) as separator:
        controls = Controls(np.ones((separator.stem_count + 1, 1)))
        controls.bypass = True  # the sum, at one microphone: anything but the input is the path's doing
        path = BufferedPath(interface, separator, (1, 2), (1,), controls)
        interface.run(path, SETTLE_SECONDS)
        while interface.now < seconds:
            del blocks[:-8]  # an overlap, so that nothing hides at a seam
            interface.run(path, 1)
            heard = np.concatenate(blocks)[:, 0]
            above, pilot = _above_the_speech(heard, sink.frames - len(heard), turn)
            phases = np.unwrap(np.angle(pilot))
            phase = phases if phase is None else phases + 2 * np.pi * round((phase[-4] - phases[0]) / 2 / np.pi)
            delays.append(-1000 * phase.mean() / turn / rate)
            splatter.append(above / np.abs(pilot).mean())
            memory.append(psutil.Process().memory_info().rss / 1e6)
        drift = path.keeper.loop.drift
    late = len(delays) // 4
    return {
        "dropouts": path.dropouts,
        "stated latency, ms": 1000 * path.latency_seconds,
        "range of the latency, ms": float(np.ptp(delays)),
        "the same after a quarter, ms": float(np.ptp(delays[late:])),
        "worst click, dB under the pilot": float(-20 * np.log10(max(splatter))),
        "drift that it found, ppm": 1e6 * drift,
        "memory after a quarter, MB": memory[late],
        "memory at the end, MB": memory[-1],
    }


def _above_the_speech(heard: np.ndarray, start: int, turn: float) -> tuple[float, np.ndarray]:
    """The highest level beside the pilot, where only a click can put any, and the pilot in each frame."""
    window = np.kaiser(2 * PERIOD, 14)
    frames = np.lib.stride_tricks.sliding_window_view(heard, len(window))[:: PERIOD // 2] * window
    beside = np.abs(np.fft.rfft(frames)[:, round((PILOT + 0.03) * len(window)) :]).max()
    starts = start + PERIOD // 2 * np.arange(len(frames))
    return float(beside), frames @ np.exp(-1j * turn * np.arange(len(window))) * np.exp(-1j * turn * starts)
