"""The method of Taghia, Mohammadiha and Leijon (ICASSP 2012), which uses neither directions nor pitch.

Every bin fits a variational Watson mixture with too many classes, which its Dirichlet prior prunes. The heaviest
are kept, aligned across the bins by their activity, and become binary masks. docs/methods.md has the departures.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtbss.kernels import tiles
from rtbss.methods import mask
from rtbss.methods.interface import Estimate, Fit, Frames, Method, Pieces, summed_bound
from rtbss.methods.stft_fit import StftFit
from rtbss.methods.synthesis import Images
from rtbss.models import covariance
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.mixture.alignment import align
from rtbss.models.mixture.variational import Iteration, converge, random_start, variational_em
from rtbss.models.mixture.watson import WatsonMixture
from rtbss.models.whitening import Whitening
from rtbss.signal.channels import Channels
from rtbss.signal.wiring import Change
from rtbss.sources.survey import Survey

CLASSES = 7  # that each bin starts from, as in the paper; or one more than the sources that were asked for
GROUP_BANDS = 33  # fitted together until they converge, which bounds the memory: all of them at 16 kHz
COUNTING_HZ = 4000.0  # the sources are counted on the bins below this
TELLING_HZ = 190.0, 2000.0  # and those in this range vote, as echoes blur the others most
LOUD = 0.8  # the quantile of a bin's power at which a point has half a vote; lower lets the echoes vote
# The least that the frames' shares must vary. Lower finds quieter talkers, and takes echoes for talkers.
LEAST_BETWEEN_TWO = 0.22  # of the variance that they would have if the two took strict turns
LEAST_DIMENSION = 0.28  # of more, in their weakest dimension against their strongest


class Taghia2012(Method):
    needs_previous = True

    def fit(self, frames: Frames, previous: SpatialPosterior | None = None) -> Fit:
        return _Fit(self, frames, previous)

    def _find_sources(self, pieces: Pieces, channels: Channels, changes: Sequence[Change]) -> Survey:
        """A long recording has the commonest count of its pieces."""
        if self.sources:
            return Survey.throughout(self.sources, channels)
        counts = Counter(pieces(lambda audio, _: self._count(channels.reduce(audio))))
        return Survey.throughout(max(counts, key=lambda count: (counts[count], count)), channels)

    def _count(self, audio: np.ndarray) -> int:
        """The most classes that come and go independently once they are aligned.

        Echoes fill a bin's spare classes, so the number that survive there says nothing.
        """
        stft, rng = mask.stft(self.sample_rate), np.random.default_rng(self.seed)
        spectra, grid = stft.analyse(audio, COUNTING_HZ), stft.grid.below(COUNTING_HZ)
        whitened = Whitening.fit(spectra, 0).apply(spectra)
        pruned, _ = _prune(whitened, grid.bins, CLASSES, rng)
        telling = (TELLING_HZ[0] < grid.frequencies) & (grid.frequencies < TELLING_HZ[1])
        power = tiles.untile(covariance.power(spectra))[telling]
        votes = power / (power + np.quantile(power, LOUD, axis=1, keepdims=True) + 1e-20)
        for count in range(CLASSES - 1, 1, -1):
            aligned = align(_keep(count, pruned, whitened, grid.bins), grid, rng)
            variation = _variation(tiles.untile(aligned)[telling], votes)
            if variation[0] > (LEAST_DIMENSION * variation[-1] if count > 2 else LEAST_BETWEEN_TWO):
                return count
        return 1


class _Fit(StftFit):
    def __init__(self, method: Method, frames: Frames, previous: SpatialPosterior | None) -> None:
        super().__init__(frames, mask.stft(method.sample_rate), previous)
        count, grid, rng = len(frames.active.stems), self.stft.grid, np.random.default_rng(method.seed)
        shares = tiles.empty(*self.whitened.shape[:2], count)
        self._bound: np.ndarray | None = None
        for first in range(0, grid.bands, GROUP_BANDS):
            whitened = self.whitened[first : first + GROUP_BANDS]
            bins = min(grid.bins - first * tiles.WIDTH, len(whitened) * tiles.WIDTH)
            pruned, bound = _prune(whitened, bins, max(CLASSES, count + 1), rng)
            shares[first : first + GROUP_BANDS] = _keep(count, pruned, whitened, bins)
            self._bound = summed_bound(self._bound, bound)
        self.shares = align(shares, grid, rng)
        if previous:
            self.shares = tiles.copy(self.shares[:, :, self._earlier_order()])

    def images(self) -> Images:
        return Images.masked(self.spectra, self.shares)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        scatter = covariance.scatter(self.whitened, self.shares)
        return scatter, np.zeros_like(scatter[:, :1])

    def estimate(self, stem_count: int) -> Estimate:
        return super().estimate(stem_count)._replace(bound=self._bound)

    def _earlier_order(self) -> np.ndarray:
        """For each stem of the earlier pieces, the class here whose spatial covariance is likest."""
        earlier, here = (covariance.normalised(each, 0) for each in (self.known()[0], self.covariances()[0]))
        return linear_sum_assignment(np.einsum("bsijl,bkijl->sk", earlier, here), maximize=True)[1]


def _prune(whitened: np.ndarray, bins: int, classes: int, rng: np.random.Generator) -> tuple[Iteration, np.ndarray]:
    """The fit from too many classes, and its bound after each round."""
    return converge(variational_em(WatsonMixture, whitened, random_start(whitened, classes, rng)), bins)


def _keep(count: int, pruned: Iteration, whitened: np.ndarray, bins: int) -> np.ndarray:
    """The responsibilities of each bin's heaviest classes, once those have taken over the others' points."""
    heaviest = np.argsort(-pruned.counts, axis=1)[:, None, :count]
    kept = np.take_along_axis(pruned.responsibility, heaviest, axis=2) + np.float32(1e-4)
    start = tiles.copy(kept / kept.sum(axis=2, keepdims=True))
    return converge(variational_em(WatsonMixture, whitened, start), bins)[0].responsibility


def _variation(responsibility: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """How much the classes' shares of a frame vary, in each of the dimensions that they span, from the weakest.

    Both are ``(bins, frames, classes)``. A class that holds an echo, or half of a source, follows the others.
    """
    weights = votes.sum(axis=0)[:, 0].astype(np.float64) + 1e-9
    shares = np.sum(responsibility * votes, axis=0) / weights[:, None]
    scale = np.sqrt(np.average(shares, axis=0, weights=weights)) + 1e-9
    return np.linalg.eigvalsh(np.cov((shares / scale).T, aweights=weights, ddof=0))[1:]
