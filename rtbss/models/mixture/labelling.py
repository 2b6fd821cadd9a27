"""Fits a mixture in every bin so that class k is source k across the whole band.

Nothing is permuted afterwards. The classes start from the sources' directions, and their priors keep them
there: first the neighbouring bins, then, low down where directions say little, each source's own pitch.
"""

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.blur import blur
from rtbss.models import covariance
from rtbss.models.mixture.cacgmm import Cacgmm
from rtbss.models.mixture.directions import Directions
from rtbss.models.mixture.e_step import e_step, responsibilities
from rtbss.models.mixture.harmonics import missing_harmonics
from rtbss.models.mixture.variational import Mixture
from rtbss.models.whitening import Whitening
from rtbss.transforms.grid import Grid
from rtbss.transforms.stft import Stft

WINDOW_MS = 64  # of a first guess: gives each bin many frames to cluster
TRUSTED_DIMENSIONS = 2.5  # with more, the densities are tempered, or they would outvote every cue
# A pull is the power to which a cue is raised in the class prior. More holds the labels, and resists the data.
DIRECTION_PULL = 0.3
NEIGHBOUR_ROUNDS = 6
NEIGHBOUR_HZ, NEIGHBOUR_FRAMES = 125.0, 0.5  # the blur that turns responsibilities into priors
PRIOR_FLOOR = 0.08  # lets a point disagree with a cue
LOW_HZ, LOW_ROUNDS = 1500.0, 5  # the band that is fitted again, with the pitch as a cue
LOW_DIRECTION_PULL = 0.15
HANDOVER_HZ = 400.0, 800.0  # over this range the first fit becomes a better cue than the pitch
PITCH_PULL = 1.5, 0.5  # below and above it
FIRST_FIT_PULL = 0.0, 2.5


def first_guess(audio: np.ndarray, sample_rate: int, directions: Directions) -> np.ndarray:
    """Each source at the first microphone, ``(frames, sources)``, by the soft masks of a cACGMM."""
    stft = Stft(sample_rate, WINDOW_MS)
    spectra = stft.analyse(audio)
    whitened = Whitening.fit(spectra, len(directions)).apply(spectra)
    responsibility = label(Cacgmm, spectra, whitened, stft.grid, directions)
    return stft.synthesise(responsibility[:, :, :, None] * spectra[:, :, :1], len(audio))


def label(
    kind: type[Mixture], spectra: np.ndarray, whitened: np.ndarray, grid: Grid, directions: Directions
) -> np.ndarray:
    """Each source's responsibility for each point, ``(bands, frames, sources, WIDTH)``."""
    by_direction = directions.classes(grid)
    if directions.panned or len(directions) == 1:
        return responsibilities(spectra, by_direction)
    responsibility = hint = responsibilities(spectra, by_direction)
    cue = responsibilities(spectra, by_direction.tempered(DIRECTION_PULL))
    tempering = min(TRUSTED_DIMENSIONS / whitened.shape[2], 1)
    posterior = kind.start(covariance.scatter(whitened, hint, squared=True))
    for _ in range(NEIGHBOUR_ROUNDS):
        neighbours = blur(responsibility, NEIGHBOUR_FRAMES, NEIGHBOUR_HZ / grid.bin_hz)
        found = e_step(
            whitened, posterior.classes().tempered(tempering), prior=neighbours, prior_floor=PRIOR_FLOOR, cue=cue
        )
        responsibility, posterior = found.responsibility, posterior.updated(found)

    low_grid = grid.below(LOW_HZ)
    low = low_grid.bands
    cue = _low_cue(missing_harmonics(spectra, responsibility, low_grid), hint[:low], neighbours[:low], low_grid)
    posterior = kind.start(covariance.scatter(whitened[:low], cue, squared=True))
    for _ in range(LOW_ROUNDS):
        found = e_step(whitened[:low], posterior.classes().tempered(tempering), cue=cue)
        posterior = posterior.updated(found)
    responsibility[:low] = found.responsibility
    return responsibility


def _low_cue(harmonics: np.ndarray, hint: np.ndarray, first_fit: np.ndarray, grid: Grid) -> np.ndarray:
    def pull(ends: tuple[float, float]) -> np.ndarray:
        return tiles.tile(np.interp(grid.frequencies, HANDOVER_HZ, ends))[:, None, None]

    log_cue = pull(PITCH_PULL) * np.log(harmonics / harmonics.sum(axis=2, keepdims=True) + PRIOR_FLOOR)
    log_cue += pull(FIRST_FIT_PULL) * np.log(first_fit + PRIOR_FLOOR) + LOW_DIRECTION_PULL * np.log(hint + 1e-3)
    cue = np.exp(log_cue)
    return tiles.copy(cue / cue.sum(axis=2, keepdims=True))
