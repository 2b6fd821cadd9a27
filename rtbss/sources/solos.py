"""Each place's spatial covariance, gathered over a whole recording from the frames in which it sounds alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rtbss.kernels import tiles
from rtbss.models import covariance
from rtbss.models.gaussian.spatial import SpatialCovariance, SpatialPosterior, on_all_channels
from rtbss.signal.channels import Channels
from rtbss.signal.onsets import noise_floor
from rtbss.signal.wiring import Change
from rtbss.transforms.stft import Stft

GATHERED_HZ = 16000.0  # above this only the levels are known, which bounds the memory of up to 32 places

Covariances = dict[int, SpatialCovariance]


@dataclass
class _Era:
    """The time between two changes of the wiring: what was heard of each place, and of everything together."""

    places: Covariances = field(default_factory=dict)
    mixture: np.ndarray | None = None
    live: frozenset[int] = frozenset()

    def adopted(self, others: Covariances, channel: int) -> Covariances:
        """Covariances from beyond a change of this `channel`, as far as they hold here."""
        if self.mixture is None or channel not in self.live:
            return others
        return {key: each.without_channel(channel, self.mixture) for key, each in others.items()}


class Solos:
    """On the bins of `stft`, and apart for each era between the wiring's `changes`."""

    def __init__(self, stft: Stft, channel_count: int, changes: Sequence[Change]) -> None:
        self.grid = stft.grid.below(GATHERED_HZ + stft.grid.bin_hz * tiles.WIDTH)
        self._stft, self._changes = stft, changes
        self._blank = replace(SpatialPosterior.blank(channel_count), grid=self.grid)
        self._eras = [_Era() for _ in range(len(changes) + 1)]

    def add(self, reduced: np.ndarray, channels: Channels, era: int, names: np.ndarray, cell_seconds: float) -> None:
        """Take in audio in each of whose cells the place with that name is alone. 0 is nobody."""
        if not (names.any() or self._changes):
            return
        now, hop_seconds = self._eras[era], self._stft.hop / self._stft.sample_rate
        spectra = self._stft.analyse(reduced, self.grid.bands * tiles.WIDTH * self.grid.bin_hz)
        if self._changes:
            mixture = on_all_channels(covariance.scatter(spectra, tiles.full(1, *spectra.shape[:2], 1)), channels)
            now.mixture = mixture if now.mixture is None else now.mixture + mixture
            now.live |= set(channels.kept.tolist())
        floor = noise_floor(covariance.power(spectra))
        cells = (np.arange(spectra.shape[1]) * hop_seconds / cell_seconds).astype(int).clip(max=len(names) - 1)
        for name in set(names[cells].tolist()) - {0}:
            own = spectra.take(np.flatnonzero(names[cells] == name), axis=1)
            now.places = _pooled(now.places, {name: SpatialCovariance.alone(own, floor, channels, hop_seconds)})

    def rename(self, renamed: Callable[[int], int]) -> None:
        """Pool the places that now have the same name."""
        for era in self._eras:
            era.places = _pooled(*({renamed(name): each} for name, each in era.places.items()))

    def posteriors(self, stem_of: dict[int, int]) -> list[SpatialPosterior]:
        """For each era, by stem: what was heard in it, and what holds there of all that came before and after."""
        own = [
            _pooled(*({stem_of[name]: each} for name, each in era.places.items() if name in stem_of))
            for era in self._eras
        ]
        before: list[Covariances] = [{}]
        after: list[Covariances] = [{}]
        for index, change in enumerate(self._changes):
            before.append(self._eras[index + 1].adopted(_pooled(before[-1], own[index]), change.channel))
        for index, change in reversed(list(enumerate(self._changes))):
            after.insert(0, self._eras[index].adopted(_pooled(after[0], own[index + 1]), change.channel))
        return [replace(self._blank, sources=_pooled(*each)) for each in zip(before, own, after, strict=True)]


def _pooled(*parts: Covariances) -> Covariances:
    pooled: Covariances = {}
    for part in parts:
        for key, more in part.items():
            pooled[key] = pooled[key].merged(more, memory=np.inf) if key in pooled else more
    return pooled
