"""A reverberant shoebox room, and the demo's three voices to put in it."""

from functools import cache

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, sosfilt

from rtbss.files.demo import SCENE
from tools.synthetic import SPEED_OF_SOUND

FINE = 8  # arrival times are rounded at this many times the rate


@cache
def demo_voice(number: int, rate: int) -> np.ndarray:
    voice, own_rate = soundfile.read(SCENE / f"talker_{number}.ogg")
    return soxr.resample(0.05 * voice / voice.std(), own_rate, rate)


class Shoebox:
    """Allen and Berkley's mirror images, with walls from Eyring's law.

    `microphones` is ``(channels, 3)`` in metres. With `facing`, as many vectors, they have a direction: of length 0 an
    omni, of 0.5 a cardioid, and of 1 a figure of eight.
    """

    def __init__(
        self, size: np.ndarray, microphones: np.ndarray, t60: float, rate: int, facing: np.ndarray | None = None
    ) -> None:
        self.microphones, self.facing, self.rate, self.taps = microphones, facing, rate, round(t60 * rate)
        reflection = np.exp(-0.161 * size.prod() / (2 * size @ np.roll(size, 1) * t60) / 2)
        reach = np.ceil(t60 * SPEED_OF_SOUND / size).astype(int)
        cells = np.indices(2 * reach + 1).reshape(3, -1).T - reach
        cells = cells[np.linalg.norm(cells * size, axis=1) < t60 * SPEED_OF_SOUND + np.linalg.norm(size)]
        self._corners, self._signs = (cells + cells % 2) * size, 1 - 2 * (cells % 2)
        self._gains = FINE * reflection ** np.abs(cells).sum(axis=1)
        # All the images have one sign, and would pile up into a rumble.
        self._high_pass = butter(2, 80, "high", fs=rate, output="sos")

    def response(self, place: np.ndarray) -> np.ndarray:
        """``(taps, channels)``, from a source at `place`."""
        mirrored, taps = (self._corners + self._signs * place).T, self.taps * FINE
        squares = np.einsum("ij,ij->j", mirrored, mirrored)
        fine = np.empty((taps, len(self.microphones)))
        for channel, microphone in enumerate(self.microphones):
            distances = np.sqrt(squares - 2 * microphone @ mirrored + microphone @ microphone)
            gains = self._gains / distances
            if self.facing is not None:
                facing = self.facing[channel]
                gains *= 1 - np.linalg.norm(facing) + (facing @ mirrored - facing @ microphone) / distances
            arrivals = np.round(distances * (self.rate * FINE / SPEED_OF_SOUND)).astype(int)
            fine[:, channel] = np.bincount(arrivals, gains, taps)[:taps]
        return sosfilt(self._high_pass, soxr.resample(fine, FINE, 1), axis=0)
