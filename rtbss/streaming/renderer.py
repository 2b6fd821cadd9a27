"""The fast half of a stream: separates each hop with the newest filter parameters."""

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.blur import gaussian
from rtbss.models.gaussian.recursive import FilterParameters, Tuning, render, step_amplitudes
from rtbss.sources.seating import WAITING_PLACES
from rtbss.streaming.gate import Gate
from rtbss.transforms.low_latency import SlidingTransform
from rtbss.transforms.stft import Stft

STEP_SECONDS = 0.008  # the rates below are per step; a longer hop takes several steps
MOST_STEPS = 3
RENEWAL = 0.04  # of a point's power, offered to each source anew; more follows onsets, and leaks
FADING = 0.3  # of its last variance, lost by a source that is absent elsewhere in the band
LEAST_PRESENCE = 0.1  # lets an absent source start again
GARBAGE_BIAS = 0.3  # against the class for whoever has not been found; lower lets them into the stems
LEAKAGE = 0.15  # of the leader's votes, at which a source is turned down by half; more mutes words under others
STRANGE = 0.15  # the garbage class's presence at which the learner looks for a newcomer; less costs time
OFFSET_SECONDS = 0.5  # over which a DC offset is averaged; shorter turns the phase of the bass
BLUR_BINS = 2.2  # of the amplitudes; less follows harmonics closer, and chance too
VOTING_HZ = 4000.0  # presence is judged below this, where speech has its energy


class Renderer:
    """Call `adopt` between any two hops. Without parameters, the stems are silent."""

    def __init__(self, stft: Stft, hop: int, channels: int, stems: int, binary: bool) -> None:
        self._transform = SlidingTransform(stft.size, hop, channels, stems, 1 / (OFFSET_SECONDS * stft.sample_rate))
        self._stems, self._binary = stems, binary
        bands, seconds = stft.grid.bands, hop / stft.sample_rate
        self._steps = int(np.clip(round(seconds / STEP_SECONDS), 1, MOST_STEPS))
        pace = min(seconds / STEP_SECONDS, 1)
        voting = stft.grid.below(VOTING_HZ).bands
        rates = RENEWAL * pace, FADING * pace, LEAST_PRESENCE, GARBAGE_BIAS, LEAKAGE
        self._tuning = Tuning(gaussian(BLUR_BINS * pace**0.5), voting, *map(float, rates))
        places = stems + WAITING_PLACES + 1  # the last is the garbage class's
        self._amplitude, self._presence = tiles.full(0, places, bands + 2), np.ones(places, np.float32)
        self._images = tiles.full(0, bands, stems, channels, 2)
        self._noise_gain = np.ones(1, np.float32)
        self._gate = Gate(stems, stft.sample_rate)
        self._parameters: FilterParameters | None = None
        self._owners, self._count = np.zeros(0, int), 0

    def adopt(self, parameters: FilterParameters | None) -> None:
        if parameters is self._parameters:
            return
        if parameters is not None:  # a newcomer is known because it is sounding
            new = np.setdiff1d(parameters.owners, [*self._owners, parameters.vacant])
            self._amplitude[new], self._presence[new] = self._amplitude.max(axis=0), 1
        self._parameters, self._noise_gain[0] = parameters, 1
        self._owners = np.zeros(0, int) if parameters is None else parameters.owners
        self._count = int(np.count_nonzero(self._owners < self._stems))
        if parameters is not None:
            self._rows = np.append(parameters.owners, len(self._presence) - 1)
            self._whitened = tiles.empty(*parameters.forward.shape[:2], 2)

    @property
    def hears_stranger(self) -> bool:
        """Whether a class that is nobody's has a part of the sound, or nobody is known."""
        return self._parameters is None or self._presence[[-1, self._parameters.vacant]].max() > STRANGE

    def step(self, audio: np.ndarray, stems: np.ndarray, active: np.ndarray) -> None:
        spectrum = self._transform.analyse(audio)
        if self._parameters is not None:
            for _ in range(self._steps):
                step_amplitudes(
                    spectrum,
                    self._parameters,
                    self._tuning,
                    self._amplitude,
                    self._presence,
                    self._noise_gain,
                    self._rows,
                    self._whitened,
                )
            render(
                spectrum,
                self._parameters,
                self._binary,
                self._tuning,
                self._presence,
                self._noise_gain,
                self._amplitude,
                self._rows,
                self._whitened,
                self._count,
                self._images,
            )
        self._transform.synthesise(self._images, self._count, self._owners, stems)
        vacant = -1 if self._parameters is None else self._parameters.vacant
        if not self._gate.apply(stems, self._presence, vacant, active):
            self._amplitude[:] = self._presence[:] = 0
