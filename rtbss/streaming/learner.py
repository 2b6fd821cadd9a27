"""The slow half of a stream: revisits a sliding window, and keeps what it learns of each source."""

from dataclasses import replace

import numpy as np

from rtbss.methods.interface import Frames
from rtbss.methods.stft_fit import StftMethod
from rtbss.models.gaussian.recursive import FilterParameters
from rtbss.profile import Profile
from rtbss.signal.channels import ChannelMeter, Channels
from rtbss.sources import voices
from rtbss.sources.onsets import Onsets
from rtbss.sources.survey import ActiveSources
from rtbss.sources.tracker import LEAST_SPEECH, Identity, Tracker
from rtbss.transforms.stft import Stft

WINDOW_SECONDS = 8.0  # that the sources are fitted on
SEARCH_SECONDS = 4.0  # that they are looked for in
GROWTH = 0.8  # of a source's support since its last fit, at which it is fitted again
REFIT_SECONDS = 6.0  # at the latest
CLIPPED, CLIPPED_SECONDS = (0.25, 0.02)  # this part of such a stretch at the peak value makes it a burst, not sound


class Learner:
    """`parameters` and `profile` are replaced whole, so another thread may read them."""

    def __init__(self, stft: Stft, method: StftMethod, tracker: Tracker, profile: Profile) -> None:
        self._stft, self._method, self._tracker = stft, method, tracker
        self._meter = ChannelMeter(profile.channels, stft.sample_rate)
        directions = {stem: known.direction for stem, known in profile.sources.items()}
        self._posterior = profile.posterior.regridded(stft.grid, directions)
        self._spatial = {  # by the talker's name, as stems change hands
            tracker.admit(stem, known).name: self._posterior.sources[stem] for stem, known in profile.sources.items()
        }
        self._support_at_fit = {talker.name: talker.support for talker in tracker.talkers.values()}
        self._seen_until = self._fitted_until = 0.0
        self._published: tuple[dict[int, int], float] | None = None
        self._publish()

    def learn(self, window: np.ndarray, now: float) -> FilterParameters | None:
        """Learn from `window`, which ends at `now` seconds and may be overwritten."""
        rate, tracker, since = self._stft.sample_rate, self._tracker, self._seen_until
        _silence_bursts(window, round(CLIPPED_SECONDS * rate))
        self._meter.add(window[-max(round((now - since) * rate), 1) :])
        channels, self._seen_until = self._meter.channels(), now
        if len(channels.kept) < 2:
            return self.parameters
        audio = channels.reduce(window)
        recent = audio[-round(SEARCH_SECONDS * rate) :]
        tracker.mix(channels.reduction)
        tracker.observe(Onsets.of(recent, rate), now - len(recent) / rate, since)
        tracker.settle(now, since)
        if self._fit_is_due(now):
            self._fit(window, channels, now)
        tracker.mix(channels.expansion)
        self._publish()
        return self.parameters

    def _owners(self) -> dict[int, int]:
        return {stem: talker.name for stem, talker in self._tracker.talkers.items() if talker.name in self._spatial}

    def _fit_is_due(self, now: float) -> bool:
        talkers = [self._tracker.talkers[stem] for stem in self._tracker.present()]
        grown = any(talker.support > (1 + GROWTH) * self._support_at_fit.get(talker.name, 0) for talker in talkers)
        return grown or (bool(talkers) and now - self._fitted_until >= REFIT_SECONDS)

    def _fit(self, window: np.ndarray, channels: Channels, now: float) -> None:
        tracker, seconds = self._tracker, len(window) / self._stft.sample_rate
        stems = tracker.present(heard_after=now - seconds)
        talkers = {stem: tracker.talkers[stem] for stem in stems}
        earlier = {
            stem: self._spatial[talker.name]
            for stem, talker in talkers.items()
            if talker.name in self._spatial and talker.first_heard <= now - seconds
        }
        active = ActiveSources(stems, tracker.directions(stems, len(channels.kept)))
        frames = Frames(window, channels, active, self._stft, fresh=min((now - self._fitted_until) / seconds, 1))
        fit = self._method.fit(frames, replace(self._posterior, sources=earlier))
        if tracker.counted:
            tracker.listen(stems, voices.describe(fit.voices(), self._stft.sample_rate))
        self._posterior, self._fitted_until = fit.posterior, now
        for stem, talker in talkers.items():
            self._spatial[talker.name], self._support_at_fit[talker.name] = fit.posterior.sources[stem], talker.support

    def _publish(self) -> None:
        owners, talkers = self._owners(), self._tracker.talkers
        self._spatial = {name: self._spatial[name] for name in owners.values()}
        self._support_at_fit = {name: self._support_at_fit[name] for name in owners.values()}
        posterior = replace(self._posterior, sources={stem: self._spatial[name] for stem, name in owners.items()})
        if self._published != (owners, self._fitted_until):
            self.parameters = FilterParameters.of(posterior) if owners else None
            self._published = owners, self._fitted_until
        known = {
            stem: Identity(talkers[stem].direction, talkers[stem].support, talkers[stem].voice)
            for stem in owners
            if stem < self._tracker.stems and talkers[stem].support >= LEAST_SPEECH
        }
        self.profile = Profile(known, replace(posterior, sources={stem: posterior.sources[stem] for stem in known}))


def _silence_bursts(window: np.ndarray, cell: int) -> None:
    cells = window[len(window) % cell :].reshape(-1, cell * window.shape[1])
    size = np.abs(cells)
    cells[np.count_nonzero(size >= size.max(initial=0), axis=1) > CLIPPED * cells.shape[1]] = 0
