"""Makes the stems of one piece, and says what they teach about the room."""

from dataclasses import dataclass, replace

import numpy as np

from rtbss.methods import mask, wiener
from rtbss.methods.stft_fit import Fit
from rtbss.models.gaussian.spatial import remember
from rtbss.profile import Profile
from rtbss.signal.channels import Channels
from rtbss.sources.survey import Cast
from rtbss.sources.tracker import ESTABLISHED, Talker
from rtbss.transforms.stft import Stft


@dataclass(frozen=True)
class Rendering:
    """`dry` comes only from ``"mdct"``. Known filters give no `profile`, as they are all there is to know."""

    stems: np.ndarray
    dry: np.ndarray | None
    profile: Profile | None
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Renderer:
    """It keeps nothing from piece to piece, so several may be rendered at once."""

    sample_rate: int
    channels: Channels
    method: str
    stem_count: int
    filters: np.ndarray | None
    seed: int

    def render(self, audio: np.ndarray, cast: Cast | None) -> Rendering:
        if self.method != "mdct":
            return self._by_stft(audio, cast)
        from rtbss.methods import mdct  # its kernels are not needed otherwise

        mixture, profile = audio.astype(np.float32, copy=False), None
        notices: list[str] = []
        if self.filters is not None:
            stems, dry = mdct.separate_known(mixture, self.sample_rate, self.filters, self.seed, notices.append)
        else:
            start = self._by_stft(mixture, cast)
            stems, dry, profile = start.stems, start.stems[:, :, 0], start.profile
            if self.stem_count:
                stems, dry = mdct.refine(mixture, self.sample_rate, stems, self.seed)
        return Rendering(
            stems.astype(audio.dtype, copy=False), dry.astype(audio.dtype, copy=False), profile, tuple(notices)
        )

    def _by_stft(self, audio: np.ndarray, cast: Cast | None) -> Rendering:
        stems, channels = np.zeros((self.stem_count, *audio.shape), audio.dtype), self.channels
        profile = Profile.blank(audio.shape[1])
        if not cast or not cast.stems:
            return Rendering(stems, None, profile)
        if self.method == "mask":
            fit: Fit = mask.MaskFit(channels.reduce(audio), mask.stft(self.sample_rate), cast.directions)
        else:
            fit = wiener.WienerFit(channels.reduce(audio), Stft(self.sample_rate, wiener.WINDOW_MS), cast.directions)
        footprints, noise = remember(fit, channels)
        for source, stem in enumerate(cast.stems):
            channels.add_expanded(fit.stem(source), stems[stem])  # a talker who moves is two sources on one stem
            direction = cast.directions[[source]].mixed(channels.expansion)
            profile.sources[stem] = Talker(direction, -1 - stem, support=ESTABLISHED), footprints[source]
        return Rendering(stems, None, replace(profile, noise=noise, level=channels.level, bin_hz=fit.stft.bin_hz))
