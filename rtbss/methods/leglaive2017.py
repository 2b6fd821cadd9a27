"""The method of Leglaive, Badeau and Richard (ICASSP 2017): NMF sources on the MDCT, heard through time-domain filters.

It starts from the mixture and the given filters alone. docs/mdct.md has the updates.
"""

import numpy as np

from rtbss.methods.interface import Estimate, Finished, Fit, Frames, Method
from rtbss.methods.mdct import silence
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mdct.clip import KnownClip, WhitenedClip, cold_start
from rtbss.models.mdct.published import fit_published
from rtbss.transforms.mdct import frame_size, imdct

FRAME_MS = 64  # the MDCT's hop, for the slides' 128 ms window
ROUNDS, STEPS = 24, 4  # of EM, and of conjugate gradients in each: more cost time and gain little
FIXED_ROUNDS = 12  # before the filters move: sources that are still mixed would pull them off


class Leglaive2017(Method):
    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> Fit:
        audio = frames.audio.astype(np.float32, copy=False)
        clip = None if self.filters is None else KnownClip.of(audio, self.filters, self.sample_rate)
        if clip is None:
            return Finished(silence(len(frames.active.stems), audio))
        sources, change, bound = self._fit_whitened(clip.whitened, clip.lead)
        return Finished(Estimate(clip.stems(sources, change), clip.dry(sources), bound=bound))

    def _fit_whitened(self, clip: WhitenedClip, lead: int) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """The dry sources, any change to the filters, and the bound."""
        start = cold_start(clip, frame_size(FRAME_MS, self.sample_rate), lead, np.random.default_rng(self.seed))[0]
        noise = np.full(len(clip.mixture), np.mean(clip.mixture**2))  # at first nothing is explained
        fixed_rounds = ROUNDS if self.fixed_filters else FIXED_ROUNDS
        model, bound = fit_published(start, clip.filters, noise, ROUNDS, STEPS, fixed_rounds)
        return imdct(model.sources.posterior.mean), None if self.fixed_filters else model.filters - clip.filters, bound
