"""What a separate recorder would have made of a microphone: started late, on a clock and at a rate of its own."""

from dataclasses import dataclass

import numpy as np
import soxr
from scipy.ndimage import map_coordinates

OVERSAMPLING = 4  # after which a spline is exact enough


@dataclass(frozen=True)
class Recorder:
    """It shares no code with the package's own resampling, which it is there to check.

    Attributes:
        late: The second of the scene at which it starts. Negative is early.
        ppm: By how much its clock runs fast.
        wander_ppm, wander_seconds: The reach and the period of a slow swing of that.
        dropout: Its own second at which it misses some seconds of the scene, and how many.
        seconds: For how long it runs. By default to the scene's end.
        rate: By default the scene's.
    """

    late: float = 0.0
    ppm: float = 0.0
    wander_ppm: float = 0.0
    wander_seconds: float = 60.0
    dropout: tuple[float, float] = (0.0, 0.0)
    seconds: float | None = None
    rate: int | None = None

    def scene_time(self, own: np.ndarray) -> np.ndarray:
        """The scene's seconds at its own."""
        turn = 2 * np.pi / self.wander_seconds
        swing = 1e-6 * self.wander_ppm * np.sin(turn * own) / turn
        return self.late + own / (1 + 1e-6 * self.ppm) - swing + self.dropout[1] * (own >= self.dropout[0])

    def record(self, sound: np.ndarray, rate: int) -> np.ndarray:
        """``(frames,)`` from one microphone's ``(frames,)`` at `rate`."""
        own_rate = self.rate or rate
        seconds = self.seconds or len(sound) / rate - self.late - self.dropout[1]
        fine_rate = OVERSAMPLING * max(rate, own_rate)
        fine = soxr.resample(soxr.resample(sound, rate, min(rate, own_rate)), min(rate, own_rate), fine_rate)
        places = self.scene_time(np.arange(round(seconds * own_rate)) / own_rate) * fine_rate
        return map_coordinates(fine, [places], np.float32, order=3)
