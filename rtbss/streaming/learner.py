"""The slow half of a stream: revisits a sliding window, and keeps what it learns of each source."""

import numpy as np

from rtbss.kernels import tiles
from rtbss.methods.mask import MaskFit
from rtbss.methods.wiener import WienerFit
from rtbss.models.gaussian.recursive import Belief
from rtbss.models.gaussian.spatial import Footprint, regrid, remember
from rtbss.profile import Profile
from rtbss.signal.channels import ChannelMeter, Channels
from rtbss.sources import voices
from rtbss.sources.onsets import Onsets
from rtbss.sources.tracker import ESTABLISHED, LEAST_SPEECH, Roster, Talker
from rtbss.transforms.stft import Stft

WINDOW_SECONDS = 8.0  # that the sources are fitted on
SEARCH_SECONDS = 4.0  # that they are looked for in
ROUNDS = 7  # of the local Gaussian model; more gives sharper filters than a short latency can realise
GROWTH = 0.8  # of a source's support since its last fit, at which it is fitted again
REFIT_SECONDS = 6.0  # at the latest
CLIPPED, CLIPPED_SECONDS = (0.25, 0.02)  # this part of such a stretch at the peak value makes it a burst, not sound


class Learner:
    """`belief` and `profile` are replaced whole, so another thread may read them."""

    def __init__(self, stft: Stft, method: str, roster: Roster, profile: Profile) -> None:
        self._stft, self._method, self._roster = stft, method, roster
        self._meter = ChannelMeter(profile.channels, stft.sample_rate)
        bands = tiles.bands(stft.size // 2 + 1)
        self._footprints: dict[int, Footprint] = {}  # by the talker's name
        for stem, (talker, footprint) in profile.sources.items():
            name = -1 - stem
            roster.talkers[stem] = Talker(
                talker.direction, name, support=max(talker.support, ESTABLISHED), voice=talker.voice
            )
            self._footprints[name] = footprint.regridded(profile.bin_hz, bands, stft.bin_hz, talker.direction)
        self._noise, self._level = regrid(profile.noise, profile.bin_hz, bands, stft.bin_hz), profile.level
        self._support_at_fit = {talker.name: talker.support for talker in roster.talkers.values()}
        self._seen_until = self._fitted_until = 0.0
        self._published: tuple[dict[int, int], float] | None = None
        self._publish()

    def learn(self, window: np.ndarray, now: float) -> Belief | None:
        """Learn from `window`, which ends at `now` seconds and may be overwritten."""
        rate, roster, since = self._stft.sample_rate, self._roster, self._seen_until
        _silence_bursts(window, round(CLIPPED_SECONDS * rate))
        self._meter.add(window[-max(round((now - since) * rate), 1) :])
        channels, self._seen_until = self._meter.channels(), now
        if len(channels.kept) < 2:
            return self.belief
        audio = channels.reduce(window)
        recent = audio[-round(SEARCH_SECONDS * rate) :]
        roster.mix(channels.reduction)
        roster.observe(Onsets.of(recent, rate), now - len(recent) / rate, since)
        roster.settle(now, since)
        if self._fit_is_due(now):
            self._fit(audio, channels, now)
        roster.mix(channels.expansion)
        self._publish()
        return self.belief

    def _owners(self) -> dict[int, int]:
        return {stem: talker.name for stem, talker in self._roster.talkers.items() if talker.name in self._footprints}

    def _fit_is_due(self, now: float) -> bool:
        talkers = [self._roster.talkers[stem] for stem in self._roster.present()]
        grown = any(talker.support > (1 + GROWTH) * self._support_at_fit.get(talker.name, 0) for talker in talkers)
        return grown or (bool(talkers) and now - self._fitted_until >= REFIT_SECONDS)

    def _fit(self, audio: np.ndarray, channels: Channels, now: float) -> None:
        roster, seconds = self._roster, len(audio) / self._stft.sample_rate
        stems = roster.present(heard_after=now - seconds)
        directions = roster.directions(stems, audio.shape[1])
        if self._method == "mask":
            fit: MaskFit | WienerFit = MaskFit(audio, self._stft, directions)
        else:
            fit = WienerFit(audio, self._stft, directions, ROUNDS)
        if roster.counted:
            roster.listen(stems, voices.describe(fit.voices(), self._stft.sample_rate))
        footprints, self._noise = remember(fit, channels)
        fresh = min((now - self._fitted_until) / seconds, 1)
        for stem, footprint in zip(stems, footprints, strict=True):
            talker = roster.talkers[stem]
            earlier = self._footprints.get(talker.name)
            all_in_window = talker.first_heard > now - seconds
            self._footprints[talker.name] = (
                footprint if all_in_window or earlier is None else earlier.merged(footprint, fresh)
            )
            self._support_at_fit[talker.name] = talker.support
        self._level, self._fitted_until = channels.level, now

    def _publish(self) -> None:
        owners, talkers = self._owners(), self._roster.talkers
        self._footprints = {name: self._footprints[name] for name in owners.values()}
        self._support_at_fit = {name: self._support_at_fit[name] for name in owners.values()}
        spatial = {stem: self._footprints[name].covariance for stem, name in owners.items()}
        if self._published != (owners, self._fitted_until):
            self.belief = Belief.of(spatial, self._noise, self._level) if spatial else None
            self._published = owners, self._fitted_until
        sources = {
            stem: (talkers[stem], self._footprints[name])
            for stem, name in owners.items()
            if stem < self._roster.stems and talkers[stem].support >= LEAST_SPEECH
        }
        self.profile = Profile(self._noise.shape[2], sources, self._noise, self._level, self._stft.bin_hz)


def _silence_bursts(window: np.ndarray, cell: int) -> None:
    cells = window[len(window) % cell :].reshape(-1, cell * window.shape[1])
    size = np.abs(cells)
    cells[np.count_nonzero(size >= size.max(initial=0), axis=1) > CLIPPED * cells.shape[1]] = 0
