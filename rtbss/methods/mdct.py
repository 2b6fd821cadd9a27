"""The time-domain method with known filters or blind."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtbss.methods.interface import Estimate, Finished, Fit, Frames, Method
from rtbss.methods.wiener import Wiener
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mdct.blending import dominance
from rtbss.models.mdct.clip import KnownClip, fit_sources
from rtbss.models.mdct.refinement import refine_stems
from rtbss.signal.channels import Channels
from rtbss.signal.levels import rank_microphones
from rtbss.sources.survey import Survey, survey_clip
from rtbss.transforms.mdct import frame_size

FRAME_MS = 32  # the MDCT's hop: longer resolves partials, shorter onsets
CLEARLY_BETTER = 0.2  # the blind lead that overrules given filters: less would overrule good ones
USUAL_OVERLAP = 0.15  # added to both overlaps, so that two nearly clean results are not told apart by chance
BLIND_SECONDS = 3  # on less, blind stems can look well apart and be wrong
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
            notices: list[str] = []
            stems, dry = separate_known(frames.audio, self.sample_rate, self.filters, self.seed, notices.append)
            return Finished(Estimate(stems, dry, tuple(notices)))
        return _Blind(self, frames, previous)


class _Blind(Fit):
    """The default method's fit, whose stems are refined."""

    def __init__(self, method: Mdct, frames: Frames, previous: SpatialPosterior | None) -> None:
        start = Wiener(method.sample_rate).fit(frames, previous)
        self.posterior, self._method, self._audio = start.posterior, method, frames.audio
        self._stems = start.estimate(max(frames.active.stems) + 1).stems  # so that the spectra are freed by then

    def estimate(self, stem_count: int) -> Estimate:
        stems = np.pad(self._stems, ((0, stem_count - len(self._stems)), (0, 0), (0, 0)))
        return Estimate(*refine(self._audio, self._method.sample_rate, stems, self._method.seed))


def separate_known(
    audio: np.ndarray, sample_rate: int, filters: np.ndarray, seed: int, notify: Callable[[str], None] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Stems ``(sources, frames, channels)`` and dry sources ``(sources, frames)``.

    A dry source through its filter is its stem, but for leading delay beyond 10 ms, which it already has.
    Where the filters do not fit the audio, they only name the sources, and `notify` is told so.
    """
    clip = KnownClip.of(audio, filters, sample_rate)
    if clip is None:
        return np.zeros((len(filters), *audio.shape), np.float32), np.zeros((len(filters), len(audio)), np.float32)
    sources = fit_sources(clip.whitened, frame_size(FRAME_MS, sample_rate), clip.lead, np.random.default_rng(seed))
    stems = clip.stems(sources)
    if (rival := blind_rival(clip.audio, sample_rate, stems)) and rival.lead >= CLEARLY_BETTER:
        if notify:
            notify(MISFIT)
        stems, early = refine(clip.audio, sample_rate, rival.stems[rival.order], seed)
        sources = np.stack([_before_room(*each) for each in zip(early, clip.room, strict=True)]) / clip.level
    return stems, clip.dry(sources)


def refine(audio: np.ndarray, sample_rate: int, stems: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Better `stems`, with the same sum, and dry sources in time with each one's strongest microphone."""
    stems, dry = stems.copy(), np.zeros(stems.shape[:2], np.float32)
    level = np.float32(np.sqrt(np.mean(np.square(audio, dtype=np.float64))))
    sounding = np.flatnonzero([np.abs(stem).max() > FAINTEST * level for stem in stems])
    if len(sounding):
        size, rng = frame_size(FRAME_MS, sample_rate), np.random.default_rng(seed)
        images, sources = refine_stems(stems[sounding].mT / level, sample_rate, size, rng)
        stems[sounding], dry[sounding] = level * images.mT, level * sources
    return stems, dry


def blind_rival(audio: np.ndarray, sample_rate: int, stems: np.ndarray) -> Rival | None:
    """The default method's answer to the `stems` from known filters, or None if it has none.

    A talker a few centimetres from the measured spot ruins the fit, and its residual need not show that.
    """
    channels = Channels.of(audio, sample_rate)
    if len(audio) < BLIND_SECONDS * sample_rate or len(channels.kept) < 2:
        return None
    method = Wiener(sample_rate)
    survey = survey_clip(audio, method.stft, channels, len(stems))
    [parts] = survey.parts
    whole = max(parts, key=lambda part: sum(len(audio[span]) for span in part.spans), default=None)
    if whole is None or len(set(whole.active.stems)) < len(stems):
        return None
    fit = method.fit(Frames(audio, whole.channels, whole.active), whole.prior)
    blind, size = fit.estimate(len(stems)).stems, frame_size(2 * FRAME_MS, sample_rate)
    if not blind.any(axis=(1, 2)).all():  # sources merged in one stem would dominate
        return None
    known_overlap, blind_overlap = (1 - dominance(audio.T, each.mT, size) + USUAL_OVERLAP for each in (stems, blind))
    order = linear_sum_assignment(np.tensordot(stems, blind, axes=((1, 2), (1, 2))), maximize=True)[1]
    return Rival(known_overlap / blind_overlap - 1, blind, order, survey, fit.posterior)


def _before_room(early: np.ndarray, response: np.ndarray) -> np.ndarray:
    """A dry source from `refine`, with the delay and sign that `response` would have given it."""
    channel = rank_microphones(np.vecdot(response, response))[0]
    delay = np.abs(response[channel]).argmax()
    return np.sign(response[channel, delay]) * np.pad(early, (0, delay))[delay:]
