"""From stems to what is heard: each at its strongest microphone, through the controls, with meters."""

import numpy as np

from rtbss.devices.controls import Controls
from rtbss.kernels.jit import kernel
from rtbss.result import Separation
from rtbss.signal.microphones import StrongestMicrophones, add_faded, add_strongest

FADE_SECONDS = 0.02  # of a control; shorter ones click
METER_FALL_DB_PER_SECOND = 30.0
METER_FLOOR = 1e-9
CLIPPING, CLIP_HOLD_SECONDS = 0.999, 2.0  # an input at full scale shows for long enough to be seen


@kernel
def _send(audio: np.ndarray, gains: np.ndarray, targets: np.ndarray, output: int, rate: int, out: np.ndarray) -> None:
    step = max(1.0, gains[output], targets[output]) / (FADE_SECONDS * rate)
    gains[output] = add_faded(audio, gains[output], targets[output], step, out[:, output])


@kernel
def _meter(audio: np.ndarray, peak: float, rate: int) -> float:
    peak = peak * 10 ** (-METER_FALL_DB_PER_SECOND / 20 * len(audio) / rate) if peak > METER_FLOOR else 0.0
    for frame in range(len(audio)):
        peak = max(peak, abs(audio[frame]))
    return peak


@kernel
def mix_down(
    stems: np.ndarray,
    background: np.ndarray,
    targets: np.ndarray,
    gains: np.ndarray,
    values: np.ndarray,
    states: np.ndarray,
    peaks: np.ndarray,
    clipped: np.ndarray,
    rate: int,
) -> np.ndarray:
    """One block for the outputs, in one call. The arrays after `targets` are state, and are updated."""
    count, frames, microphones = stems.shape
    out = np.zeros((frames, gains.shape[1]), np.float32)
    mixture = np.zeros((microphones, frames), np.float32)
    heard = np.zeros((count + 1, frames), np.float32)
    for strip in range(count + 1):
        image = stems[strip] if strip < count else background
        add_strongest(image, values[strip], states[strip], rate, heard[strip])
        peaks[microphones + strip] = _meter(heard[strip], peaks[microphones + strip], rate)
        for output in range(out.shape[1]):
            _send(heard[strip], gains[strip], targets[strip], output, rate, out)
        for microphone in range(microphones):
            for frame in range(frames):
                mixture[microphone, frame] += image[frame, microphone]
    for microphone in range(microphones):
        peaks[microphone] = _meter(mixture[microphone], peaks[microphone], rate)
        clipped[microphone] = (
            CLIP_HOLD_SECONDS if peaks[microphone] >= CLIPPING else clipped[microphone] - frames / rate
        )
    for output in range(out.shape[1]):
        _send(mixture[output % microphones], gains[-1], targets[-1], output, rate, out)
    return out


class Monitor:
    """Turns each block's separation into audio for the outputs.

    Attributes:
        microphones: Where each stem, and last the background, is heard.
        peaks: Falling peak levels of the microphones, the stems and the background, before the controls.
        clipped: For each microphone, above zero if it reached full scale a moment ago.
    """

    def __init__(self, sample_rate: int, channels: int, controls: Controls) -> None:
        self._rate, self._controls = sample_rate, controls
        self._gains: np.ndarray | None = None
        self.microphones = StrongestMicrophones(sample_rate, len(controls.strips), channels)
        self.peaks = np.zeros(channels + len(controls.strips))
        self.clipped = np.zeros(channels)

    def render(self, result: Separation, unseparated: bool = False) -> np.ndarray:
        """Float32 ``(frames, outputs)``, not yet limited."""
        targets = self._controls.unseparated_gains if unseparated else self._controls.gains
        if self._gains is None:  # what was set before the first sound needs no fade
            self._gains = targets.copy()
        # One layout, or numba would compile for another in mid-stream.
        stems = np.ascontiguousarray(result.stems, np.float32)
        background = np.ascontiguousarray(result.background, np.float32)
        state = self._gains, self.microphones.values, self.microphones.states, self.peaks, self.clipped
        return mix_down(stems, background, targets, *state, self._rate)


def warm_up() -> None:
    """Load or compile the monitor's kernels."""
    silence = np.zeros((1, 2, 2), np.float32)
    Monitor(48_000, 2, Controls(np.eye(2))).render(Separation(silence, silence[0], 48_000, np.zeros(1, bool)))
