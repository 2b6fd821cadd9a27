"""The STFT engine where each microphone has an owner: its learner says who that is, and its hop subtracts the rest."""

from rtbss.limits import MAX_SOURCES
from rtbss.models.bleed.state import WINDOW_MS
from rtbss.models.gaussian.recursive import FilterParameters
from rtbss.profile import Profile
from rtbss.sources.owners import Owners
from rtbss.streaming.bleed_renderer import BleedRenderer
from rtbss.streaming.engine import EngineSettings
from rtbss.streaming.learner import Learner
from rtbss.streaming.renderer import Strange
from rtbss.streaming.stft_engine import StftEngine


class OwnerLearner(Learner):
    """`people` are those of `profile` who have been heard alone enough. `owners` has them in that order."""

    _with_unrelated = True  # a caller's feed is one

    def has_work(self, now: float, strange: Strange) -> bool:
        """A newcomer's own microphone shows them at once, so nobody need be sought between two segments."""
        return super().has_work(now, strange._replace(now=0.0))

    def _publish(self) -> None:
        self.profile = self._profile()
        room = self.profile.room
        self.people = {stem: one for stem, one in self.profile.sources.items() if one.described}
        self.owners = Owners.of(list(self.people.values()), room, self._hearing.channels or room.channels())
        self.parameters = self._posterior.parameters(None) if self.owners.guests.any() else FilterParameters.nothing()


class BleedEngine(StftEngine):
    """`share` is the part of the bleed that is taken out."""

    renderer: BleedRenderer
    _window_ms = WINDOW_MS

    def __init__(self, settings: EngineSettings, share: float = 1.0) -> None:
        self._share = share
        super().__init__(settings)

    def _adopt(self, learner: Learner) -> None:
        assert isinstance(learner, OwnerLearner)
        super()._adopt(learner)
        self.owners = learner.owners
        self.renderer.seat(learner.owners, list(learner.people))

    def _new_learner(self, profile: Profile | None) -> Learner:
        return OwnerLearner(self._stft, self._method, MAX_SOURCES, profile or Profile.blank(self._channels))

    def _new_renderer(self, kept_hops: int) -> BleedRenderer:
        return BleedRenderer(self._stft, self.hop, self._channels, self._share, kept_hops)
