"""The MDCT posterior over a sliding window of frames."""

import time
from dataclasses import dataclass, replace

import numpy as np

from rtbss.models.mdct.convolution import Convolver
from rtbss.models.mdct.em import SourceModel, even_prior, guarded_noise, rescale_sources, start_sources, update_sources
from rtbss.models.mdct.mixing import Mixing, atom_energy
from rtbss.models.mdct.nmf import retire
from rtbss.models.mdct.posterior import Posterior
from rtbss.models.mdct.whitening import EQUALISER_MS, band_power, chain, equaliser, spatial_whitener, without_dc
from rtbss.transforms.mdct import frame_size, imdct

FRAMES_AHEAD = 8  # in the latency. Longer frames resolve partials, but one that is only half heard fits poorly.
FRAME_MS = EQUALISER_MS, 32  # the least and the most of the MDCT's hop, which is that of files
SHORTEST_HOP, LONGEST_HOP = 2, 4  # frames of audio for each step: more is cheaper, but looks less far ahead
SHORTEST_MS = 64  # of latency: a hop, and as much again to look ahead
OLD_FRAMES = 4  # that stay open after their sound has gone out: more cost time and gain little
ROUNDS = 3  # of EM in each step: more cost time and gain little
STEPS, GUIDED_STEPS = 4, 3  # of conjugate gradients in each round; the second where the sources' shares are given
LEAST_NOISE = 0.07  # of the whitened mixture: less fits closer, but needs more steps than a stream has
SPECTRUM_SECONDS = 3  # over which the equaliser averages
MEMORY_SECONDS = 1  # after which a frame's say in the NMF bases has fallen to 1/e
LEAST_SHARE = 0.1  # of an even one, in a new frame: a source guessed absent can still come back
LEAP = 1e6  # a change of power in one hop after which the fit starts afresh
SHORTEST_WINDOW_MS = 256  # frames that settle sooner pass their errors on
CEILING = 4  # a source's variance, in units of all that is heard there. Without it, errors can feed back.
SILENT = 1e-22  # power under which there is nothing to fit


@dataclass(frozen=True)
class Layout:
    """Sizes in samples. The window ends at the newest sample, and the next one due out is `latency` back."""

    sample_rate: int
    size: int
    hop: int
    latency: int

    @classmethod
    def of(cls, sample_rate: int, latency: int, hops: int = 4) -> "Layout":
        """With about this many `hops` in the latency."""
        size = frame_size(np.clip(1000 * latency / sample_rate / FRAMES_AHEAD, *FRAME_MS), sample_rate)
        return cls(sample_rate, size, size * min(max(latency // size // hops, SHORTEST_HOP), LONGEST_HOP), latency)

    def resampled(self, sample_rate: int) -> "Layout":
        """The same frames at about this rate, or this layout at its own."""
        size = frame_size(1000 * (self.size + 0.5) / self.sample_rate, sample_rate)
        rate, latency = self.sample_rate * size // self.size, -(-self.latency * size // self.size)
        return Layout(rate, size, self.hop // self.size * size, latency)

    @property
    def window(self) -> int:
        fewest = round(SHORTEST_WINDOW_MS * self.sample_rate / 1000 / self.size)
        return self.size * max(self.latency // self.size + OLD_FRAMES, fewest)

    @property
    def rendered(self) -> int:
        """Whole frames that cover the latency, and one more."""
        return self.size * (-(-self.latency // self.size) + 1)


@dataclass(frozen=True)
class PreparedRoom:
    """All that follows from the filters alone, so that no hop has to work it out."""

    whitener: Convolver
    whole: Convolver
    recent: Convolver
    energy: np.ndarray
    images: Convolver

    @classmethod
    def of(cls, filters: np.ndarray, layout: Layout) -> "PreparedRoom":
        whitener = without_dc(spatial_whitener(filters, layout.sample_rate), layout.sample_rate)
        whitened, spare = chain(filters, whitener), layout.size
        return cls(
            Convolver.of(whitener, layout.window, spare),
            Convolver.of(whitened, layout.window, spare),
            Convolver.of(whitened[..., : layout.window], layout.window, spare),
            atom_energy(whitened, layout.size),
            Convolver.of(filters, layout.rendered),
        )


class SlidingWindow:
    """Each hop adds frames, settles as many old ones, and goes on with EM from where it was.

    `room` may be replaced between hops by one of the same shape.
    """

    def __init__(self, room: PreparedRoom, layout: Layout, seed: int) -> None:
        self.room, self._layout = room, layout
        self._rng = np.random.default_rng(seed)
        count, channels, _ = room.energy.shape
        self._mixture = np.zeros((channels, room.whitener.taps + layout.window), np.float32)
        self._settled = np.zeros((count, room.whole.taps + layout.window), np.float32)
        self._bands: list[np.ndarray] = []
        self._level = 0.0
        self._noise = np.full(channels, LEAST_NOISE)
        self._sources: SourceModel | None = None

    def advance(self, audio: np.ndarray, deadline: float, shares: np.ndarray | None = None) -> np.ndarray:
        """Take in ``(channels, hop)``, and give the newest images ``(sources, channels, rendered)``.

        No round but the first starts after `deadline`, on `time.monotonic`. `shares` is a guess at each
        source's part of the newest frames, ``(sources, hop // size + 1, size)``.
        """
        layout, room = self._layout, self.room
        self._mixture = append(self._mixture, audio)
        spectrum = self._follow_spectrum()
        self._follow_level(float(spectrum.mean()))
        if not self._level:
            return np.zeros((*room.energy.shape[:2], layout.rendered), np.float32)
        taps, unit = equaliser(spectrum / self._level), np.float32(np.sqrt(self._level))
        gain = atom_energy(taps, layout.size)
        mixing = Mixing(room.recent.followed_by(taps), room.energy * gain, 0)
        residual = room.whitener.followed_by(taps).apply(self._mixture, room.whitener.taps) / unit
        even = even_prior(residual, mixing, gain)
        ceiling = CEILING * len(even) * even
        if self._sources is None:
            sources = start_sources(residual, even, self._rng)
        else:
            mean = self._settle(self._sources.posterior.mean)
            residual -= room.whole.followed_by(taps).apply(self._dry(mean), room.whole.taps)
            # The frame before the new ones had been heard only in half.
            fresh = even_prior(residual[:, -layout.hop - layout.size :], mixing, gain)
            if shares is not None:
                fresh *= LEAST_SHARE + shares * len(shares)
            sources = self._slide(self._sources, mean, residual, fresh)

        for _ in range(ROUNDS):
            sources = replace(sources, prior=np.minimum(sources.prior, ceiling))
            sources = update_sources(sources, mixing, self._noise, STEPS if shares is None else GUIDED_STEPS)
            if time.monotonic() > deadline:
                break
        power = np.mean(atom_energy(taps, len(spectrum)) * spectrum) / self._level
        older = sources.posterior.residual[:, : layout.window // 2]  # the newer half is unfinished, not noisy
        self._sources, self._noise = sources, guarded_noise(older, power, LEAST_NOISE)
        dry = self._dry(sources.posterior.mean)
        return unit * room.images.apply_each(dry, dry.shape[1] - layout.rendered)

    def _follow_spectrum(self) -> np.ndarray:
        """The mixture's recent spectrum. A plain mean, so that even the loudest bang soon leaves it."""
        layout = self._layout
        newest = self.room.whitener.apply(self._mixture, self._mixture.shape[1] - layout.hop - layout.size)
        self._bands.append(band_power(newest, layout.sample_rate))
        del self._bands[: -(SPECTRUM_SECONDS * layout.sample_rate // layout.hop)]
        return np.mean(self._bands, axis=0)

    def _follow_level(self, level: float) -> None:
        """Keep the sources in units of the mixture's power, so that float32 holds them at any level."""
        ratio = self._level / max(level, SILENT)
        self._level = level if level > SILENT else 0
        if self._sources is None or not self._level or not 1 / LEAP < ratio < LEAP:
            self._settled[:], self._sources = 0, None
            return
        self._settled *= ratio**0.5
        self._sources = rescale_sources(self._sources, ratio)

    def _dry(self, mean: np.ndarray) -> np.ndarray:
        dry = self._settled.copy()
        dry[:, -self._layout.window :] += imdct(mean)
        return dry

    def _settle(self, mean: np.ndarray) -> np.ndarray:
        """Fix the oldest frames for good, and return the rest with silent new ones."""
        hop, size = self._layout.hop, self._layout.size
        oldest = mean[:, : hop // size + 1].copy()
        oldest[:, -1] = 0
        self._settled[:, -self._layout.window :][:, : hop + size] += imdct(oldest)
        self._settled = _shift(self._settled, hop)
        return _shift(mean, hop // size)

    def _slide(self, old: SourceModel, mean: np.ndarray, residual: np.ndarray, fresh: np.ndarray) -> SourceModel:
        layout = self._layout
        new = layout.hop // layout.size
        prior = _shift(old.prior, new)
        prior[:, -new - 1 :] += fresh
        keep = np.exp(-layout.hop / (MEMORY_SECONDS * layout.sample_rate))
        nmf = retire(old.nmf, old.posterior.power[:, :new], keep)
        bases = nmf.bases
        level = (prior[:, -new - 1 :] / bases.sum(axis=1, keepdims=True)).mean(axis=2, keepdims=True)
        activations = np.concatenate([nmf.activations[:, :-1], level.repeat(bases.shape[1], axis=2)], 1)
        return SourceModel(Posterior(mean, prior, residual), prior, replace(nmf, activations=activations))


def append(history: np.ndarray, newest: np.ndarray) -> np.ndarray:
    """`history` moved on along its last axis, so that it ends with `newest`."""
    return np.concatenate([history[..., newest.shape[-1] :], newest], axis=-1)


def _shift(rows: np.ndarray, count: int) -> np.ndarray:
    shifted = np.zeros_like(rows)
    shifted[:, :-count] = rows[:, count:]
    return shifted
