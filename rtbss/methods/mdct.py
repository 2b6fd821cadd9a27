"""The time-domain method with known filters or blind."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import soxr
from scipy.optimize import linear_sum_assignment

from rtbss.methods.interface import Estimate, Finished, Fit, Frames, Method
from rtbss.methods.wiener import Wiener
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mdct.blending import dominance
from rtbss.models.mdct.clip import KnownClip, fit_sources
from rtbss.models.mdct.refinement import SPEECH_RATE, refine_stems
from rtbss.signal.channels import Channels
from rtbss.signal.levels import rank_microphones
from rtbss.sources.survey import Survey
from rtbss.transforms.mdct import frame_size

FRAME_MS = 32  # the MDCT's hop: longer resolves partials, shorter onsets
CLEARLY_BETTER = 0.2  # the blind lead that overrules given filters: less would overrule good ones
USUAL_OVERLAP = 0.15  # added to both overlaps, so that two nearly clean results are not told apart by chance
BLIND_SECONDS = 3  # on less, blind stems can look well apart and be wrong
BRIGHT = 0.03  # of the power: with more above the band of speech, as in music, one more octave is refined
FAINTEST = 1e-4  # of the clip's level: a stem whose peak is lower is left as it is
MISFIT = "the filters did not fit the audio, so it was separated blind; has a source or a microphone moved?"


class Rival(NamedTuple):
    """A blind separation beside one by known filters.

    Attributes:
        lead: By what part the filters' stems overlap more than its own.
        order: Which of its `stems` each filter's source is.
    """

    lead: float
    stems: np.ndarray
    order: np.ndarray
    survey: Survey
    posterior: SpatialPosterior


class Mdct(Method):
    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> Fit:
        frames = replace(frames, audio=frames.audio.astype(np.float32, copy=False))
        if self.filters is not None:
            return Finished(separate_known(frames.audio, self.sample_rate, self.filters, self.seed))
        return _Blind(self, frames, previous)


class _Blind(Fit):
    """The default method's fit, whose stems are refined."""

    def __init__(self, method: Mdct, frames: Frames, previous: SpatialPosterior | None) -> None:
        self._start = Wiener(method.sample_rate).fit(frames, previous)
        self.posterior, self._method, self._audio = self._start.posterior, method, frames.audio

    def estimate(self, stem_count: int) -> Estimate:
        lazy = self._start.estimate(stem_count).stems
        del self._start  # the model, and then the spectra, make room
        stems = lazy[:, :]
        del lazy
        return Estimate(stems, refine(self._audio, self._method.sample_rate, stems, self._method.seed))


def separate_known(audio: np.ndarray, sample_rate: int, filters: np.ndarray, seed: int) -> Estimate:
    """A dry source through its filter is its stem, but for leading delay beyond 10 ms, which it already has.

    Where the filters do not fit the audio, they only name the sources, and a notice says so.
    """
    clip = KnownClip.of(audio, filters, sample_rate)
    if clip is None:
        return silence(len(filters), audio)
    sources = fit_sources(clip.whitened, frame_size(FRAME_MS, sample_rate), clip.lead, np.random.default_rng(seed))
    stems, rate = clip.stems(sources), min(sample_rate, SPEECH_RATE)
    narrow = _narrowed(stems, sample_rate)
    rival = blind_rival(_narrowed(clip.audio[None], sample_rate)[0], rate, narrow)
    if rival is None or rival.lead < CLEARLY_BETTER:
        return Estimate(stems, clip.dry(sources))
    del stems
    if rate < sample_rate and not (rival := blind_rival(clip.audio, sample_rate, narrow)):
        return Estimate(clip.stems(sources), clip.dry(sources))
    stems = rival.stems[rival.order]
    del rival
    early = refine(clip.audio, sample_rate, stems, seed)
    sources = np.stack([_before_room(*each) for each in zip(early, clip.room, strict=True)]) / clip.level
    return Estimate(stems, clip.dry(sources), (MISFIT,))


def silence(count: int, audio: np.ndarray) -> Estimate:
    return Estimate(np.zeros((count, *audio.shape), np.float32), np.zeros((count, len(audio)), np.float32))


def refine(audio: np.ndarray, sample_rate: int, stems: np.ndarray, seed: int) -> np.ndarray:
    """Better `stems` in place, keeping their sum. Returns dry sources in time with each one's strongest microphone.

    Above the band that is refined the stems stay as they are, and the dry sources are that microphone's.
    """
    dry = np.zeros(stems.shape[:2], np.float32)
    level = np.float32(np.sqrt(np.mean(np.square(audio, dtype=np.float64))))
    sounding = np.flatnonzero([np.abs(stem).max() > FAINTEST * level for stem in stems])
    if not len(sounding):
        return dry
    bright = np.var(_narrowed(audio[None] / level, sample_rate)) < (1 - BRIGHT) * np.var(audio / level)
    rate = min(sample_rate, 2 * SPEECH_RATE if bright else SPEECH_RATE)
    spare = ((0, sample_rate // rate + 1), (0, 0))  # so that no frame is lost to rounding on the way down and up
    narrow = np.stack([soxr.resample(np.pad(stems[k], spare) / level, sample_rate, rate).T for k in sounding])
    refined = refine_stems(narrow, rate, frame_size(FRAME_MS, rate), np.random.default_rng(seed))
    for k, stem, change, source in zip(sounding, narrow, *refined, strict=True):
        strongest = rank_microphones(np.vecdot(stem, stem))[0]
        wide = soxr.resample(level * np.vstack([change, source - stem[strongest]]).T, rate, sample_rate)[: len(audio)]
        dry[k] = stems[k, :, strongest] + wide[:, -1]
        stems[k] += wide[:, :-1]
    return dry


def blind_rival(audio: np.ndarray, sample_rate: int, stems: np.ndarray) -> Rival | None:
    """The default method's answer to the `stems` from known filters, or None if it has none.

    Those are at the rate of `audio` or at `SPEECH_RATE`, whichever is lower.
    A talker a few centimetres from the measured spot ruins the fit, and its residual need not show that.
    """
    channels = Channels.of(audio, sample_rate)
    if len(audio) < BLIND_SECONDS * sample_rate or len(channels.kept) < 2:
        return None
    method = Wiener(sample_rate, len(stems))
    survey = method.survey_clip(audio, channels)
    [parts] = survey.parts
    whole = max(parts, key=lambda part: sum(len(audio[span]) for span in part.spans), default=None)
    if whole is None or len(set(whole.active.stems)) < len(stems):
        return None
    fit = method.fit(Frames(audio, whole.channels, whole.active), whole.prior)
    blind = fit.estimate(len(stems)).stems[:, :]
    if not blind.any(axis=(1, 2)).all():  # sources merged in one stem would dominate
        return None
    both, size = (stems, _narrowed(blind, sample_rate)), frame_size(2 * FRAME_MS, min(sample_rate, SPEECH_RATE))
    [audio] = _narrowed(audio[None], sample_rate)
    known_overlap, blind_overlap = (1 - dominance(audio.T, each.mT, size) + USUAL_OVERLAP for each in both)
    order = linear_sum_assignment(np.tensordot(*both, axes=((1, 2), (1, 2))), maximize=True)[1]
    return Rival(known_overlap / blind_overlap - 1, blind, order, survey, fit.posterior)


def _narrowed(signals: np.ndarray, sample_rate: int) -> np.ndarray:
    """``(rows, frames, channels)`` at no more than `SPEECH_RATE`."""
    if sample_rate <= SPEECH_RATE:
        return signals
    return np.stack([soxr.resample(each, sample_rate, SPEECH_RATE) for each in signals])


def _before_room(early: np.ndarray, response: np.ndarray) -> np.ndarray:
    """A dry source from `refine`, with the delay and sign that `response` would have given it."""
    channel = rank_microphones(np.vecdot(response, response))[0]
    delay = np.abs(response[channel]).argmax()
    return np.sign(response[channel, delay]) * np.pad(early, (0, delay))[delay:]
