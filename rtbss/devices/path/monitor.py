"""From stems to what is heard: each at its strongest microphone, through the controls, with meters."""

from typing import NamedTuple

import numpy as np

from rtbss.devices.controls import Controls
from rtbss.kernels.jit import audio_kernel, audio_step
from rtbss.result import Separation
from rtbss.signal.microphones import StrongestMicrophones, add_faded, add_strongest

FADE_SECONDS = 0.02  # of a control; shorter ones click
METER_FALL_DB_PER_SECOND = 30.0
METER_FLOOR = 1e-9
CLIPPING, CLIP_HOLD_SECONDS = 0.999, 2.0  # an input at full scale shows for long enough to be seen


@audio_step
def _send(audio: np.ndarray, gains: np.ndarray, targets: np.ndarray, output: int, rate: int, out: np.ndarray) -> None:
    step = max(1.0, gains[output], targets[output]) / (FADE_SECONDS * rate)
    gains[output] = add_faded(audio, gains[output], targets[output], step, out[:, output])


@audio_step
def _meter(audio: np.ndarray, peak: float, rate: int) -> float:
    peak = peak * 10 ** (-METER_FALL_DB_PER_SECOND / 20 * len(audio) / rate) if peak > METER_FLOOR else 0.0
    for frame in range(len(audio)):
        peak = max(peak, abs(audio[frame]))
    return peak


class Mixer(NamedTuple):
    """What `mix_down` keeps between blocks: the gains reached, the strongest microphones, and the meters."""

    gains: np.ndarray
    values: np.ndarray
    states: np.ndarray
    peaks: np.ndarray
    clipped: np.ndarray
    rate: int


@audio_kernel
def mix_down(
    mixer: Mixer,
    targets: np.ndarray,
    stems: np.ndarray,
    background: np.ndarray,
    start: int,
    heard: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` from as many frames of the separation, from `start` on. `heard` is spare memory, as long."""
    gains, values, states, peaks, clipped, rate = mixer
    count, frames, microphones = len(stems), len(out), stems.shape[2]
    for frame in range(frames):
        for output in range(out.shape[1]):
            out[frame, output] = 0
    for strip in range(count + 1):
        image = stems[strip] if strip < count else background
        for frame in range(frames):
            heard[frame] = 0
        add_strongest(image[start : start + frames], values[strip], states[strip], rate, heard)
        peaks[microphones + strip] = _meter(heard, peaks[microphones + strip], rate)
        for output in range(out.shape[1]):
            _send(heard, gains[strip], targets[strip], output, rate, out)
    for microphone in range(microphones):
        for frame in range(frames):
            mixture = np.float32(0)
            for stem in range(count):
                mixture += stems[stem, start + frame, microphone]
            heard[frame] = mixture + background[start + frame, microphone]
        peaks[microphone] = _meter(heard, peaks[microphone], rate)
        clipped[microphone] = (
            CLIP_HOLD_SECONDS if peaks[microphone] >= CLIPPING else clipped[microphone] - frames / rate
        )
        for output in range(microphone, out.shape[1], microphones):
            _send(heard, gains[-1], targets[-1], output, rate, out)


class Monitor:
    """Turns each block's separation into audio for the outputs.

    Attributes:
        microphones: Where each stem, and last the background, is heard.
        peaks: Falling peak levels of the microphones, the stems and the background, before the controls.
        clipped: For each microphone, above zero if it reached full scale a moment ago.
    """

    def __init__(self, sample_rate: int, channels: int, controls: Controls) -> None:
        self._controls, self._started = controls, False
        strongest = self.microphones = StrongestMicrophones(sample_rate, len(controls.strips), channels)
        self.peaks = np.zeros(channels + len(controls.strips))
        self.clipped = np.zeros(channels)
        gains = np.zeros_like(controls.now.gains)
        self.mixer = Mixer(gains, strongest.values, strongest.states, self.peaks, self.clipped, sample_rate)

    def targets(self, unseparated: bool) -> np.ndarray:
        """The gains that the controls ask for. What was set before the first sound needs no fade."""
        targets = self._controls.now.unseparated_gains if unseparated else self._controls.now.gains
        if not self._started:
            self.mixer.gains[:], self._started = targets, True
        return targets

    def render(self, result: Separation, unseparated: bool = False) -> np.ndarray:
        """Float32 ``(frames, outputs)``, not yet limited."""
        # One layout, or numba would compile for another in mid-stream.
        stems = np.ascontiguousarray(result.stems, np.float32)
        background = np.ascontiguousarray(result.background, np.float32)
        targets, heard = self.targets(unseparated), np.empty(len(background), np.float32)
        out = np.empty((len(heard), targets.shape[1]), np.float32)
        mix_down(self.mixer, targets, stems, background, 0, heard, out)
        return out


def warm_up() -> None:
    """Load or compile the monitor's kernels."""
    silence = np.zeros((1, 2, 2), np.float32)
    Monitor(48_000, 2, Controls(np.eye(2))).render(Separation(silence, silence[0], 48_000, np.zeros(1, bool)))
