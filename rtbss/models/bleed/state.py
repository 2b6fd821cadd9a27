"""What is carried from frame to frame."""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.blur import gaussian
from rtbss.kernels.jit import inline
from rtbss.kernels.lanes import View, lanes
from rtbss.models.activity import VOTING_HZ
from rtbss.transforms.grid import Grid

WINDOW_MS = 64  # longer blurs syllables together, and the paths hold the room's echo anyway
PATH_HZ = 3000.0  # above this a moving head leaves no phase to predict
PATH_SECONDS, TAP_SECONDS = 0.24, 0.008  # a path's length, and the least time between its taps; more taps cost time
PATH_DOUBT, PATH_DECAY_SECONDS = 0.2, 0.1  # a first tap's prior variance, of the coupling, and how later ones fall
VOICE_BINS, SPILL_BINS = 1.3, 1.0  # blurs; less follows harmonics closer, and chance too
OUTLIER = 10.0  # times its variance: no point counts for more
QUIET = 1e-16  # added to powers, far under any converter's noise


class Tuning(NamedTuple):
    """`stride` is the frames between two taps, and `seconds` the time between two frames."""

    voice_blur: np.ndarray
    spill_blur: np.ndarray
    tap_prior: np.ndarray
    stride: int
    window_frames: int
    voting_bands: int
    seconds: float


class Paths(NamedTuple):
    """What has been learned of each pair, ``(bands, to, from, ...)``.

    Attributes:
        mean, variance: The posterior of each tap. The variance is a part of the prior's.
        spill: ρ's sum, and its weight.
        coupling: ``(to, from)``, the ratio of powers that is expected, and 0 where a voice is to stay.
        guessed: Whether that rests on the room tones alone.
    """

    mean: np.ndarray
    variance: np.ndarray
    spill: np.ndarray
    coupling: np.ndarray
    guessed: np.ndarray


class Rows(NamedTuple):
    """``(channels, bands + 2)`` each, with a spare band at both ends for the blurs.

    Attributes:
        voice, spill, tone: The three variances.
        gain: The voice's part of them.
        level: The input's power, smoothed.
        amplitude: Of what the paths leave, smoothed.
        guests: The variance of what is left of voices that were separated before. It is a part of the spill.
        spilling: The power with which a voice reaches the other microphones.
    """

    voice: np.ndarray
    spill: np.ndarray
    tone: np.ndarray
    gain: np.ndarray
    level: np.ndarray
    amplitude: np.ndarray
    last_amplitude: np.ndarray
    guests: np.ndarray
    spilling: np.ndarray
    last_spilling: np.ndarray
    spare: np.ndarray
    other_spare: np.ndarray


class BleedModel(NamedTuple):
    """Spectra are ``(bands, channels, 2)``.

    Attributes:
        voices: A ring of the owners' last spectra, with the frames as its second axis.
        without_echoes: The frame less the paths' prediction from earlier frames.
        residual: That, less their prediction from this frame.
        activity: How surely each owner sounds.
        sounded: For how many frames each channel has not been digitally silent.
    """

    tuning: Tuning
    paths: Paths
    rows: Rows
    voices: np.ndarray
    without_echoes: np.ndarray
    residual: np.ndarray
    activity: np.ndarray
    last_activity: np.ndarray
    sounded: np.ndarray
    frames: np.ndarray

    @classmethod
    def of(cls, grid: Grid, hop: int, channels: int) -> "BleedModel":
        seconds = hop / grid.sample_rate
        stride = max(round(TAP_SECONDS / seconds), 1)
        lags = np.arange(0, PATH_SECONDS, stride * seconds)
        tap_prior = (PATH_DOUBT * np.exp(-lags / PATH_DECAY_SECONDS)).astype(np.float32)
        blurs = gaussian(VOICE_BINS), gaussian(SPILL_BINS)
        pairs, low = (channels, channels), grid.below(PATH_HZ).bands
        return cls(
            Tuning(*blurs, tap_prior, stride, -(-grid.size // hop), grid.below(VOTING_HZ).bands, seconds),
            Paths(
                mean=tiles.full(0, low, *pairs, len(lags), 2),
                variance=tiles.full(0, low, *pairs, len(lags)),
                spill=tiles.full(0, grid.bands, *pairs, 2),
                coupling=np.zeros(pairs, np.float32),
                guessed=np.ones(pairs, bool),
            ),
            Rows(*(tiles.full(0, channels, grid.bands + 2) for _ in Rows._fields)),
            voices=tiles.full(0, low, stride * len(lags), channels, 2),
            without_echoes=tiles.full(0, grid.bands, channels, 2),
            residual=tiles.full(0, grid.bands, channels, 2),
            activity=np.zeros(channels, np.float32),
            last_activity=np.zeros(channels, np.float32),
            sounded=np.zeros(channels, int),
            frames=np.zeros(1, int),
        )


@inline
def power_of(point: View) -> View:
    return point[0] * point[0] + point[1] * point[1]


@inline
def slot(model: BleedModel, tap: int) -> int:
    """Where in `voices` the frame for this tap is."""
    return (model.frames[0] - tap * model.tuning.stride) % model.voices.shape[1]


@inline
def expected_power(rows: Rows, channel: int, band: int) -> View:
    """Of the residual."""
    voice, spill, tone = lanes(rows.voice)[channel], lanes(rows.spill)[channel], lanes(rows.tone)[channel]
    return voice[band + 1] + spill[band + 1] + tone[band + 1] + QUIET
