"""The posterior that a stream carries from block to block. Each update starts from the last one."""

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.interface import Frames
from rtbss.methods.stft_fit import StftMethod
from rtbss.models import covariance
from rtbss.models.activity import VOTING_HZ
from rtbss.models.gaussian.recursive import FilterParameters
from rtbss.models.gaussian.spatial import (
    REMEMBERED_SECONDS,
    SpatialCovariance,
    SpatialPosterior,
    on_all_channels,
    on_kept_channels,
)
from rtbss.models.mixture.cacgmm import Cacgmm
from rtbss.models.mixture.directions import Directions
from rtbss.models.mixture.e_step import Classes, e_step, responsibilities
from rtbss.models.whitening import Whitening
from rtbss.profile import Profile
from rtbss.signal.channels import Channels
from rtbss.signal.onsets import noise_floor
from rtbss.sources.following import Solo
from rtbss.sources.parts import ActiveSources
from rtbss.sources.places import Place
from rtbss.sources.seating import Seating
from rtbss.streaming.hearing import WINDOW_SECONDS, Hearing
from rtbss.transforms.stft import Stft

QUIET = 4.0  # times the floor, under which a point is noise
NOISE_LEVEL = 2.0  # times the floor
SURE_SECONDS = 1.5  # of audio, in which a floor can be told
FLOOR_RISE = 1.3  # the most from one look to the next; more follows a fan sooner, and a long turn too
UNHEARD = 1e-4  # of the floor: a channel whose noise was less has only now begun to sound
UPDATE_SECONDS = 2.0  # of several sources at once, between updates
MOVED_SECONDS = 0.2  # that a posterior counts for once its source has turned up elsewhere, and is seldom alone
SOLO_MEMORY_SECONDS = 2.0  # the most that a posterior counts for against a solo; more lags behind a head
INTRUDING = 0.1  # the odds that a point in a solo is somebody else's; more resists a move
GROWTH = 1.5  # times a source's events at its last cold fit, at which it is challenged again
CONTEST_FRAMES = 20  # on which a challenger must win


class CarriedPosterior:
    """Call `listen` in each lesson, before the updates that use its audio."""

    def __init__(self, stft: Stft, method: StftMethod, profile: Profile) -> None:
        self._stft, self._method = stft, method
        self._hop_seconds = stft.hop / stft.sample_rate
        start = profile.posterior.regridded(stft.grid)
        self.sources, self._noise, self._level = dict(start.sources), start.noise, start.level
        self._floor = tiles.full(0, stft.grid.bands, 1, 1)
        self._parameters = FilterParameters.nothing()
        self._free_stem: int | None = None
        self._stale = True
        self._updated_at = self._challenged_at = self._moved_at = -np.inf
        self._challenged = {stem: one.events for stem, one in profile.sources.items()}  # at its last cold fit

    def whole(self) -> SpatialPosterior:
        return SpatialPosterior(dict(self.sources), self._noise, self._level, self._stft.grid)

    def parameters(self, free_stem: int | None) -> FilterParameters:
        """The same object until something changes. A `free_stem` may wait for a newcomer at a microphone."""
        if self._stale or free_stem != self._free_stem:
            heard = self.sources or self._noise.any()
            self._parameters = FilterParameters.of(self.whole(), free_stem) if heard else FilterParameters.nothing()
            self._stale, self._free_stem = False, free_stem
        return self._parameters

    def listen(self, reduced: np.ndarray, channels: Channels, with_noise: bool) -> None:
        """Keep the latest audio for the updates that follow. A long enough stretch also shows the noise."""
        self._channels, self._spectra = channels, self._stft.analyse(reduced)
        if not with_noise:
            return
        power, seconds = covariance.power(self._spectra), len(reduced) / self._stft.sample_rate
        floor = noise_floor(power[:, 1:-1] if power.shape[1] > 2 else power)
        quiet = covariance.normalised(
            covariance.scatter(self._spectra, (power < QUIET * floor).astype(np.float32)), 1e-3
        )
        # A moment without a pause has no floor, and talk that never pauses lifts it.
        floor = floor * np.float32(min(seconds / SURE_SECONDS, 1))
        noise = on_all_channels(quiet * (NOISE_LEVEL * floor[:, :, None]), channels)
        if not self._floor.any() or seconds > SURE_SECONDS:
            # Where it has risen, the quietest points are probably echoes, and the earlier noise is the better guess.
            risen = self._noise * np.float32(FLOOR_RISE * (self._level / channels.level) ** 2)
            powers = np.einsum("bkiil->bkil", on_kept_channels(risen, channels)) / NOISE_LEVEL
            most = powers.sum(axis=2, keepdims=True)
            lifted = (floor > most) & (powers.min(axis=2, keepdims=True) > UNHEARD * floor)
            noise, floor = np.where(lifted[:, :, None], risen, noise), np.where(lifted, most, floor)
        self._noise = noise
        self._floor, self._level, self._stale = floor, channels.level, True

    def drop_audio(self) -> None:
        """Once the updates are done, as the spectra of many channels at a high rate are large."""
        self._spectra = tiles.empty(0)

    def forget_channel(self, channel: int) -> None:
        self._challenged = {}
        everything = covariance.scatter(self._spectra, tiles.full(1, *self._spectra.shape[:2], 1))
        mixture = on_all_channels(everything, self._channels)
        self._set({stem: old.without_channel(channel, mixture) for stem, old in self.sources.items()})

    def keep(self, seating: Seating, newcomer: int | None, now: float) -> None:
        """Drop the stems of all others. What one had learned goes to the stem that it has joined."""
        stems, joined = {*seating.people, newcomer}, seating.joined
        for old, new in joined.items():
            if old in self.sources and seating.people[new].described:
                self._add(new, self.sources[old])
            elif old in self.sources:  # no solo will tell the new place from the old
                self._add(new, self.sources[old], MOVED_SECONDS)
                self._moved_at = now
        if self.sources.keys() - stems:
            self.sources, self._stale = {stem: one for stem, one in self.sources.items() if stem in stems}, True
            self._challenged = {
                stem: count for stem, count in self._challenged.items() if stem in stems and stem not in joined.values()
            }

    def hear_alone(self, solos: list[Solo], seconds: float, hearing: Hearing) -> None:
        """Learn from segments of that length."""
        reach, length = (max(back for _, back in solos) + 1) * seconds, round(seconds / self._hop_seconds)
        if reach / self._hop_seconds > self._spectra.shape[1]:
            self._spectra = self._stft.analyse(self._channels.reduce(hearing.audio(reach + seconds)))
        speaker = np.full(self._spectra.shape[1], -1)
        for stem, back in solos:
            speaker[-1 - (back + 1) * length : -1 - back * length] = stem
        known = list(self.sources)
        whitening = self._whitening(self.sources) if len(known) > 1 else None
        classes = whitening and self._classes(self.sources, whitening)
        for stem in np.unique(speaker[speaker >= 0]).tolist():
            spectra, own = self._spectra.compress(speaker == stem, axis=1), np.ones(1, np.float32)
            if whitening and classes and stem in known:  # another's murmur in a solo would fill its nulls
                odds = tiles.full(INTRUDING / (len(known) - 1), 1, 1, len(known))
                odds[:, :, known.index(stem)] = 1
                own = responsibilities(whitening.apply(spectra), classes, odds)[:, :, [known.index(stem)]]
            heard = SpatialCovariance.alone(spectra, self._floor, self._channels, self._hop_seconds, own)
            self._add(stem, heard, SOLO_MEMORY_SECONDS)

    def _whitening(self, sources: dict[int, SpatialCovariance]) -> Whitening:
        mixture = np.sum([one.matrix for one in sources.values()], axis=0)
        return Whitening.of(on_kept_channels(mixture, self._channels), len(sources))

    def _classes(self, sources: dict[int, SpatialCovariance], whitening: Whitening) -> Classes:
        """What these posteriors expect of each point."""
        matrices = on_kept_channels(np.concatenate([one.matrix for one in sources.values()], axis=1), self._channels)
        spatial = covariance.normalised(covariance.congruence(whitening.forward, matrices), 0)
        frames = np.concatenate([one.seconds for one in sources.values()], axis=1) / np.float32(self._hop_seconds)
        return Cacgmm.start(spatial * frames).classes()

    def hear_first(self, stem: int, reduced: np.ndarray, seconds: float) -> None:
        """Start a newcomer from the last `seconds`. What sounded before them counts as noise."""
        spectra = self._stft.analyse(reduced[len(reduced) % self._stft.hop :])
        first = max(spectra.shape[1] - 1 - int(np.ceil(seconds / self._hop_seconds - 0.5)), 1)
        before = covariance.power(spectra)[:, max(first - 3, 0) : max(first - 1, 1)].mean(axis=1, keepdims=True)
        own = np.ascontiguousarray(spectra[:, first:])
        self._set({stem: SpatialCovariance.alone(own, self._floor + before / 5, self._channels, self._hop_seconds)})

    def hear_several(self, hearing: Hearing, active: ActiveSources, people: dict[int, Place]) -> None:
        """Learn from sources that sound at once."""
        doubtful = {
            stem: people[stem].events for stem in active.stems if stem not in self.sources or not people[stem].described
        }
        if any(events > GROWTH * self._challenged.get(stem, 0) for stem, events in doubtful.items()):
            # The window holds nobody who is not fitted, and no place that was left, or it is learned as another's.
            others = max((one.last_heard for stem, one in people.items() if stem not in active.stems), default=-np.inf)
            since = max(others + UPDATE_SECONDS / 2, self._moved_at - UPDATE_SECONDS)
            seconds = np.clip(hearing.now - since, UPDATE_SECONDS, WINDOW_SECONDS)
            self._challenge(hearing, seconds, active, set(doubtful))
            self._challenged |= doubtful
        elif doubtful and hearing.now - self._updated_at > UPDATE_SECONDS:
            known = ActiveSources.undirected([stem for stem in active.stems if stem in self.sources], self._channels)
            frames = Frames(hearing.audio(UPDATE_SECONDS), self._channels, known, self._stft)
            self._set(self._method.fit(frames, self.whole()).posterior.sources)
            self._updated_at = hearing.now

    def _challenge(self, hearing: Hearing, seconds: float, active: ActiveSources, stems: set[int]) -> None:
        """Fit that much from cold. A carried posterior locks in its first mistakes while nobody is heard alone."""
        audio = hearing.audio(seconds)
        fresh = min((hearing.now - self._challenged_at) * self._stft.sample_rate / len(audio), 1)
        cold = self._method.fit(Frames(audio, self._channels, active, self._stft)).posterior.sources
        rival = {
            stem: self.sources[stem].merged(cold[stem], fresh * (stem in self._challenged))
            if stem in self.sources
            else cold[stem]
            for stem in stems
        }
        if stems - self.sources.keys() or self._wins(rival, active.stems):
            self._set(rival)
        self._challenged_at = self._updated_at = hearing.now

    def _wins(self, rival: dict[int, SpatialCovariance], stems: list[int]) -> bool:
        """Whether the latest frames are likelier with the `rival` covariances than with the carried ones."""
        carried = {stem: self.sources[stem] for stem in stems}
        whitening, voting = self._whitening(carried), self._stft.grid.below(VOTING_HZ).bands
        whitened = whitening.apply(np.ascontiguousarray(self._spectra[:, -CONTEST_FRAMES:]))
        old, new = (
            e_step(whitened, self._classes(each, whitening), scatter=False).log_evidence
            for each in (carried, carried | rival)
        )
        return new[:voting].sum() > old[:voting].sum()

    def set_panned(self, lines: dict[int, Directions], channels: Channels) -> dict[int, Place]:
        """Know only these sources, whose covariances are exact."""
        grid, self.sources = self._stft.grid, {}
        seconds = tiles.full(REMEMBERED_SECONDS, grid.bands, 1, 1, 1)
        self._set({stem: SpatialCovariance(line.covariance(grid), seconds) for stem, line in lines.items()})
        self._noise, self._level = 0 * self._noise, channels.level
        return {stem: Place.known_by(self.sources[stem].matrix, grid, line, stem) for stem, line in lines.items()}

    def _add(self, stem: int, later: SpatialCovariance, memory: float = REMEMBERED_SECONDS) -> None:
        self._set({stem: self.sources[stem].merged(later, memory=memory) if stem in self.sources else later})

    def _set(self, sources: dict[int, SpatialCovariance]) -> None:
        self.sources, self._stale = self.sources | sources, True
