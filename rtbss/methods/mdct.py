"""The time-domain method with known filters or blind."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtbss.methods.interface import Estimate, Fit, Frames, Method
from rtbss.methods.wiener import Wiener
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mdct.blending import dominance
from rtbss.models.mdct.clip import WhitenedClip, fit_sources
from rtbss.models.mdct.convolution import Convolver
from rtbss.models.mdct.refinement import refine_stems
from rtbss.models.mdct.room import trim_room
from rtbss.signal.channels import Channels, products_of
from rtbss.signal.levels import rank_microphones
from rtbss.sources.survey import survey_clip
from rtbss.transforms.mdct import frame_size

FRAME_MS = 32  # the MDCT's hop: longer resolves partials, shorter onsets
CLEARLY_BETTER = 0.08  # lead in dominance that overrules given filters: less would overrule good ones
BLIND_SECONDS = 3  # on less, blind stems can look well apart and be wrong
SKIP_MS = 3  # at the start, left out of the fit: the whitener turns an abrupt start into a loud click
FAINTEST = 1e-4  # of the clip's level: a stem whose peak is lower is left as it is
MISFIT = "the filters did not fit the audio, so it was separated blind; has a source or a microphone moved?"


class Rival(NamedTuple):
    """A blind separation beside one by known filters.

    Attributes:
        lead: How much better it keeps the sources apart, in `dominance`.
        order: Which of its `stems` each filter's source is.
    """

    lead: float
    stems: np.ndarray
    order: np.ndarray
    frames: Frames
    posterior: SpatialPosterior


class Mdct(Method):
    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> Fit:
        frames = replace(frames, audio=frames.audio.astype(np.float32, copy=False))
        if self.filters is not None:
            return _Known(self, frames.audio, self.filters)
        return _Blind(self, frames, previous)


class _Known(Fit):
    """It has no posterior to pass on, as the filters are all there is to know."""

    def __init__(self, method: Mdct, audio: np.ndarray, filters: np.ndarray) -> None:
        notices: list[str] = []
        stems, dry = separate_known(audio, method.sample_rate, filters, method.seed, notices.append)
        self._estimate = Estimate(stems, dry, tuple(notices))

    def estimate(self, stem_count: int) -> Estimate:
        return self._estimate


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
    room, gains = trim_room(filters, sample_rate)
    channels = Channels.of(audio, sample_rate, products_of(room))
    live, frames, lead = channels.kept, len(audio), room.shape[-1]
    if not room[:, live].any():
        return np.zeros((len(room), *audio.shape), np.float32), np.zeros((len(room), frames), np.float32)
    audio = channels.without_offset(audio)
    level = np.abs(audio).max()
    rng = np.random.default_rng(seed)
    clip = WhitenedClip.of(audio.T[live] / level, room[:, live], sample_rate)
    skip = min(SKIP_MS * sample_rate // 1000, frames // 8)
    clip = replace(clip, mixture=clip.mixture[:, skip:])
    dry = level * fit_sources(clip, frame_size(FRAME_MS, sample_rate), lead + skip, rng)
    stems = Convolver.of(room[:, live], frames).apply_each(dry, lead).mT @ channels.spread.T
    dry = dry[:, lead:]
    if (rival := blind_rival(audio, sample_rate, stems)) and rival.lead >= CLEARLY_BETTER:
        if notify:
            notify(MISFIT)
        stems, early = refine(audio, sample_rate, rival.stems[rival.order], seed)
        dry = np.stack([_before_room(*each) for each in zip(early, room, strict=True)])
    return stems, (dry / gains[:, None]).astype(np.float32)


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
    frames = Frames(audio, channels, survey_clip(channels.reduce(audio), sample_rate, len(stems)))
    if len(frames.active.stems) < len(stems):
        return None
    fit = Wiener(sample_rate).fit(frames)
    blind, size = fit.estimate(len(stems)).stems, frame_size(2 * FRAME_MS, sample_rate)
    if not blind.any(axis=(1, 2)).all():  # sources merged in one stem would dominate
        return None
    lead = dominance(audio.T, blind.mT, size) - dominance(audio.T, stems.mT, size)
    order = linear_sum_assignment(np.tensordot(stems, blind, axes=((1, 2), (1, 2))), maximize=True)[1]
    return Rival(lead, blind, order, frames, fit.posterior)


def _before_room(early: np.ndarray, response: np.ndarray) -> np.ndarray:
    """A dry source from `refine`, with the delay and sign that `response` would have given it."""
    channel = rank_microphones(np.vecdot(response, response))[0]
    delay = np.abs(response[channel]).argmax()
    return np.sign(response[channel, delay]) * np.pad(early, (0, delay))[delay:]
