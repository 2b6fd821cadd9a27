"""A basis for each bin in which the mixture looks the same from every direction.

Close microphones are nearly alike at low frequencies, so float32 needs this. With many microphones it also
drops the weakest dimensions, which keeps the cost of the models from growing with the cube of their number.
"""

from dataclasses import dataclass

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.cores import share_rows
from rtbss.kernels.eigen import eigen
from rtbss.kernels.jit import kernel
from rtbss.kernels.lanes import lanes
from rtbss.models import covariance

WEAKEST_DIMENSION = 1e-5  # of the total; anything weaker is rounding noise, and is not amplified further
DIMENSIONS, SPARE_DIMENSIONS = 4, 2  # kept at least, and beyond the sources; more mostly fit reverberation


@dataclass(frozen=True)
class Whitening:
    """Complex matrices ``(bands, rows, columns, 2, WIDTH)`` into the basis and back."""

    forward: np.ndarray
    backward: np.ndarray

    @classmethod
    def of(cls, mixture: np.ndarray, sources: int) -> "Whitening":
        """For `sources` sources that add up to the covariance `mixture`, which has one class."""
        values, vectors = eigen(covariance.normalised(mixture, 0))
        kept = slice(max(DIMENSIONS, sources + SPARE_DIMENSIONS))
        sizes = np.sqrt(np.maximum(values[:, 0, kept, None, None], WEAKEST_DIMENSION))
        forward, backward = vectors[:, 0, kept] / sizes, (vectors[:, 0, kept] * sizes).swapaxes(1, 2)
        forward[:, :, :, 1] *= -1
        return cls(tiles.copy(forward), tiles.copy(backward))

    @classmethod
    def fit(cls, spectra: np.ndarray, sources: int) -> "Whitening":
        return cls.of(covariance.scatter(spectra, tiles.full(1, *spectra.shape[:2], 1)), sources)

    def apply(self, spectra: np.ndarray) -> np.ndarray:
        out = tiles.empty(*spectra.shape[:2], self.forward.shape[1], 2)
        share_rows(len(spectra), transform, self.forward, spectra, out)
        return out


@kernel
def transform(start: int, stop: int, matrix_: np.ndarray, spectra_: np.ndarray, out_: np.ndarray) -> None:
    matrix, spectra, out = lanes(matrix_), lanes(spectra_), lanes(out_)
    for band in range(start, stop):
        for frame in range(spectra.shape[1]):
            hermitian.multiply(matrix[band], spectra[band, frame], out[band, frame])
