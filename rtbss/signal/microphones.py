"""A stream's stems in mono: each as its strongest microphone hears it, with no jump in mid-speech."""

import numpy as np

from rtbss.kernels.jit import audio_kernel, audio_step
from rtbss.signal.levels import LOUDER_MICROPHONE, QUIETEST

CELL_SECONDS = 0.005  # the choice is made after each cell, so it does not depend on the block size
STAYS_LOUDER = 10 ** (2 / 10)  # what a chosen microphone must keep over the first, so that it cannot flutter
MEMORY_SECONDS = 2.0  # of a stem's own sound; longer is steadier, shorter follows a move sooner
PAUSE_MEMORY_SECONDS = 0.02  # bridges the gaps between pitch pulses
PAUSE_WEIGHT = 0.1  # pauses count a little, so that one bang cannot pass off all that follows as a pause
ONSET_SECONDS = 0.05  # a stem's very first sound picks its microphone without waiting for a pause
SWITCH_SECONDS = 0.02  # the crossfade; shorter ones click
PATIENCE_SECONDS, GLIDE_SECONDS = 5.0, 2.0  # a sound that never pauses glides over, this late and this slowly

# Rows of a stem's values for each microphone, and the places of its single values.
_WEIGHT, _USUAL_POWER, _CELL_ENERGY = range(3)
_CHOSEN, _RECENT_POWER, _HEARD, _WAITED, _CELL_FRAMES, _BEGUN, _FADE = range(7)


@audio_step
def add_faded(audio: np.ndarray, gain: float, target: float, step: float, out: np.ndarray) -> float:
    """Add `audio` to `out` while its gain moves toward `target`; return the gain reached."""
    if gain != 0 or target != 0:
        for frame in range(len(audio)):
            gain = min(gain + step, target) if gain < target else max(gain - step, target)
            out[frame] += gain * audio[frame]
    return gain


@audio_step
def _choose(energy: np.ndarray, usual: np.ndarray, state: np.ndarray) -> None:
    """Take in one cell's energy at each microphone."""
    total = usual_total = 0.0
    for microphone in range(len(energy)):
        total += energy[microphone]
        usual_total += usual[microphone]
    state[_RECENT_POWER] += (total - state[_RECENT_POWER]) * CELL_SECONDS / PAUSE_MEMORY_SECONDS
    pausing = total == 0 or max(total, state[_RECENT_POWER]) <= QUIETEST * usual_total
    state[_HEARD] += 0 if pausing else CELL_SECONDS
    weight = (PAUSE_WEIGHT if pausing else 1) * CELL_SECONDS / min(max(state[_HEARD], CELL_SECONDS), MEMORY_SECONDS)
    loudest = 0
    for microphone in range(len(energy)):
        if total > 0:
            usual[microphone] += (energy[microphone] - usual[microphone]) * weight
        if usual[microphone] > usual[loudest]:
            loudest = microphone
        energy[microphone] = 0

    present = wanted = int(state[_CHOSEN])
    if usual[loudest] > LOUDER_MICROPHONE * max(usual[0], usual[present]):
        wanted = loudest
    elif usual[loudest] < STAYS_LOUDER * usual[0] or usual[present] < usual[0]:
        wanted = 0
    state[_WAITED] = 0 if wanted == present else state[_WAITED] + CELL_SECONDS
    if wanted != present:
        if pausing or state[_HEARD] <= ONSET_SECONDS:
            state[_CHOSEN], state[_FADE] = wanted, SWITCH_SECONDS
        elif state[_WAITED] > PATIENCE_SECONDS:
            state[_CHOSEN], state[_FADE] = wanted, GLIDE_SECONDS


@audio_step
def _begin(image: np.ndarray, weights: np.ndarray, state: np.ndarray) -> None:
    """Start at the first microphone that has the stem's first sample, as a de-bled track is on its own alone."""
    for frame in range(len(image)):
        for microphone in range(image.shape[1]):
            if image[frame, microphone]:
                weights[0] = 0
                weights[microphone], state[_CHOSEN], state[_BEGUN] = 1, microphone, 1
                return


@audio_kernel
def add_strongest(image: np.ndarray, values: np.ndarray, state: np.ndarray, rate: int, out: np.ndarray) -> None:
    """Add one stem's ``(frames, microphones)`` to ``(frames,)``, and update its `values` and `state`."""
    cell, start = round(CELL_SECONDS * rate), 0
    while start < len(image):
        end = min(len(image), start + cell - int(state[_CELL_FRAMES]))
        if not state[_BEGUN]:
            _begin(image[start:end], values[_WEIGHT], state)
        for microphone in range(image.shape[1]):
            heard = image[start:end, microphone]
            energy = 0.0
            for frame in range(len(heard)):
                energy += np.float64(heard[frame]) ** 2
            values[_CELL_ENERGY, microphone] += energy
            weight, target = values[_WEIGHT, microphone], 1.0 if microphone == state[_CHOSEN] else 0.0
            values[_WEIGHT, microphone] = add_faded(heard, weight, target, 1 / (state[_FADE] * rate), out[start:end])
        state[_CELL_FRAMES] += end - start
        if state[_CELL_FRAMES] == cell:
            state[_CELL_FRAMES] = 0
            _choose(values[_CELL_ENERGY], values[_USUAL_POWER], state)
        start = end


class StrongestMicrophones:
    """Follows each stem's strongest microphone: the first, unless another is over 3 dB louder.

    Attributes:
        values, states: For each stem, what `add_strongest` keeps between blocks.
    """

    def __init__(self, sample_rate: int, stems: int, channels: int) -> None:
        self._rate = sample_rate
        self.values = np.zeros((stems, _CELL_ENERGY + 1, channels))
        self.values[:, _WEIGHT, 0] = 1
        self.states = np.zeros((stems, _FADE + 1))
        self.states[:, _FADE] = SWITCH_SECONDS

    @property
    def chosen(self) -> list[int]:
        """The channel, from 0, at which each stem is heard now."""
        return self.states[:, _CHOSEN].astype(int).tolist()

    def process(self, stems: np.ndarray) -> np.ndarray:
        """The next ``(stems, frames, channels)``, as float32 ``(frames, stems)``."""
        mono = np.zeros(stems.shape[:2], np.float32)
        for stem, image in enumerate(np.ascontiguousarray(stems, np.float32)):
            add_strongest(image, self.values[stem], self.states[stem], self._rate, mono[stem])
        return np.ascontiguousarray(mono.T)
