"""The local Gaussian model: ``y ~ N(0, C)`` with ``C = Σ v_k B_k``, and its multichannel Wiener filter.

With ``u = C⁻¹ y``, the posterior mean of source k's image is ``v_k B_k u``.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.blur import blur
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import inline, kernel
from rtbss.kernels.lanes import View, lanes, maximum, minimum, scratch, spread, sqrt
from rtbss.models import covariance
from rtbss.models.whitening import Whitening
from rtbss.signal.onsets import noise_floor

LOADING = 1e-4  # the least that a whitened covariance holds in any direction
STEP = 0.5  # of the covariance update; 0.5 is a full Newton step, and more overshoots
LONGEST_STEP = 4.0  # times its length at the optimum
BLUR_FRAMES, BLUR_BINS = 0.45, 2.2  # of the amplitudes: the prior that keeps them from fitting single points
NOISE_START = 2.0  # times the floor; more takes soft speech
NOISE_MARGIN = 10.0  # points within this factor of the noise start mostly as noise
NOISE_BLUR_BINS = 8.0  # of the noise's log level, so that it cannot take a sustained note
LEAST_AMPLITUDE, GREATEST_AMPLITUDE = 1e-5, 1e6  # of audio at unit level


class WienerFilter(NamedTuple):
    """B, √v and both whitening matrices: of all points as arrays, or of one point as views."""

    spatial: View
    amplitude: View
    forward: View
    backward: View


@dataclass(frozen=True)
class LocalGaussian:
    """Spatial covariances B of unit trace, and amplitudes √v ``(bands, frames, classes, WIDTH)``.

    The last class is noise, whose amplitude is the same in every frame.
    """

    spatial_covariance: np.ndarray
    amplitude: np.ndarray

    @classmethod
    def start(cls, whitened: np.ndarray, shares: np.ndarray, spatial: np.ndarray) -> "LocalGaussian":
        """Sources with these shares of the power and these covariances, over noise at the mixture's floor."""
        power = covariance.power(whitened)
        amplitude = tiles.empty(*shares.shape[:2], shares.shape[2] + 1)
        noise = NOISE_START * noise_floor(power)
        above_noise = power * power / (power + NOISE_MARGIN * noise + TINY)
        amplitude[:, :, :-1] = blur(np.sqrt(shares * above_noise), BLUR_FRAMES, BLUR_BINS)
        amplitude[:, :, -1:] = np.sqrt(noise)
        amplitude += LEAST_AMPLITUDE
        spatial = np.concatenate([spatial, np.zeros_like(spatial[:, :1])], axis=1)
        return cls(covariance.normalised(spatial, LOADING), amplitude)

    def updated(self, whitened: np.ndarray, learn_room: bool = True) -> "LocalGaussian":
        """One multiplicative step on the amplitudes, then their blur, and one step on the covariances."""
        spatial = self.spatial_covariance
        amplitude, observed, expected = (
            tiles.empty(*self.amplitude.shape[:-1]),
            *tiles.full(0, 2, *spatial.shape[:-1]),
        )
        share_rows(len(whitened), _fit, whitened, spatial, self.amplitude, amplitude, observed, expected)
        amplitude = blur(amplitude, BLUR_FRAMES, BLUR_BINS)
        if learn_room:
            spatial = tiles.empty(*spatial.shape[:-1])
            share_rows(len(whitened), _step_covariance, self.spatial_covariance, observed, expected, STEP, spatial)
        noise = self.amplitude[:, :1, -1:] * np.sqrt(covariance.trace(spatial[:, -1:]))[:, None]
        amplitude[:, :, -1:] = np.exp(blur(np.log(np.maximum(noise, LEAST_AMPLITUDE)), 0, NOISE_BLUR_BINS))
        return LocalGaussian(covariance.normalised(spatial, LOADING) if learn_room else spatial, amplitude)

    def image(self, source: int, spectra: np.ndarray, whitening: Whitening, solved: np.ndarray) -> np.ndarray:
        """The spectra of one source at the microphones. `solved` comes from `solve`."""
        out = tiles.empty(*spectra.shape[:-1])
        model = WienerFilter(self.spatial_covariance, self.amplitude, whitening.forward, whitening.backward)
        share_rows(len(spectra), _image, spectra, solved, model, source, out)
        return out

    def solve(self, whitened: np.ndarray) -> np.ndarray:
        """u at every point."""
        out = tiles.empty(*whitened.shape[:-1])
        share_rows(len(whitened), _solve, whitened, self.spatial_covariance, self.amplitude, out)
        return out


@inline
def solve_point(point: View, spatial: View, amplitude: View, precision: View, solved: View) -> None:
    """Fill `precision` with C⁻¹ and `solved` with u."""
    hermitian.scale(amplitude[0] * amplitude[0], spatial[0], precision)
    for k in range(1, spatial.shape[0]):
        hermitian.add(amplitude[k] * amplitude[k], spatial[k], precision)
    hermitian.invert(precision, solved)
    hermitian.apply(precision, point, solved)


@inline
def next_amplitude(amplitude: View, spatial: View, precision: View, solved_outer: View) -> View:
    """``√(v uᴴ B u / tr(B C⁻¹))``."""
    ratio = maximum(hermitian.inner(spatial, solved_outer), 0) / maximum(hermitian.inner(spatial, precision), TINY)
    return minimum(maximum(amplitude * sqrt(ratio), LEAST_AMPLITUDE), GREATEST_AMPLITUDE)


@kernel
def _fit(
    start: int,
    stop: int,
    whitened_: np.ndarray,
    spatial_: np.ndarray,
    amplitude_: np.ndarray,
    out_: np.ndarray,
    observed_: np.ndarray,
    expected_: np.ndarray,
) -> None:
    """The next amplitudes, with ``Σ v u uᴴ`` in `observed_` and ``Σ v C⁻¹`` in `expected_`."""
    whitened, spatial, amplitude, out = lanes(whitened_), lanes(spatial_), lanes(amplitude_), lanes(out_)
    observed, expected, size = lanes(observed_), lanes(expected_), whitened.shape[2]
    precision, solved, solved_outer = scratch((size, size)), scratch((size, 2)), scratch((size, size))
    for band in range(start, stop):
        for frame in range(whitened.shape[1]):
            now = amplitude[band, frame]
            solve_point(whitened[band, frame], spatial[band], now, precision, solved)
            hermitian.outer(solved, solved_outer)
            for k in range(spatial.shape[1]):
                out[band, frame, k] = next_amplitude(now[k], spatial[band, k], precision, solved_outer)
                hermitian.add(now[k] * now[k], solved_outer, observed[band, k])
                hermitian.add(now[k] * now[k], precision, expected[band, k])


@kernel
def _step_covariance(
    start: int,
    stop: int,
    spatial_: np.ndarray,
    observed_: np.ndarray,
    expected_: np.ndarray,
    step: float,
    out_: np.ndarray,
) -> None:
    """``M B Mᴴ``, with M between I and ``expected⁻¹ observed``. Unlike EM it stays positive, and finds nulls fast."""
    spatial, observed, expected, out = lanes(spatial_), lanes(observed_), lanes(expected_), lanes(out_)
    size = spatial.shape[2]
    rows, spare = scratch((size, size, 2)), scratch((size, 2))
    for band in range(start, stop):
        for k in range(spatial.shape[1]):
            hermitian.invert(expected[band, k], spare)
            norm = spread(TINY)
            for i in range(size):
                hermitian.column(expected[band, k], i, spare)
                hermitian.apply(observed[band, k], spare, rows[i])
                hermitian.scale(1e-6, rows[i], spare)  # so that the square cannot overflow
                norm += hermitian.energy(spare)
            # Far from the optimum the step is shortened, so that rounding cannot make the result indefinite.
            length = step * minimum(1e-6 * LONGEST_STEP * sqrt(size / norm), 1)
            for i in range(size):
                hermitian.scale(length, rows[i], rows[i])
                rows[i, i, 0] += 1 - step
            covariance.sandwich(rows, spatial[band, k], spare, out[band, k])


@kernel
def _solve(
    start: int, stop: int, whitened_: np.ndarray, spatial_: np.ndarray, amplitude_: np.ndarray, out_: np.ndarray
) -> None:
    whitened, spatial, amplitude, out = lanes(whitened_), lanes(spatial_), lanes(amplitude_), lanes(out_)
    precision = scratch(spatial[0, 0].shape)
    for band in range(start, stop):
        for frame in range(whitened.shape[1]):
            solve_point(whitened[band, frame], spatial[band], amplitude[band, frame], precision, out[band, frame])


@inline
def image_point(point: View, solved: View, model: WienerFilter, source: int, spare: View, out: View) -> None:
    """One source at the microphones. `spare` holds two vectors."""
    spatial, amplitude, forward, backward = model
    variance = amplitude[source] * amplitude[source]
    hermitian.apply(spatial[source], solved, spare[0])
    hermitian.scale(variance, spare[0], spare[0])
    if forward.shape[0] == forward.shape[1]:
        hermitian.multiply(backward, spare[0], out)
        return
    # What the whitening dropped is shared out by variance.
    everyone = amplitude[0] * amplitude[0]
    for k in range(1, amplitude.shape[0]):
        everyone += amplitude[k] * amplitude[k]
    hermitian.multiply(forward, point, spare[1])
    hermitian.add(-variance / everyone, spare[1], spare[0])
    hermitian.multiply(backward, spare[0], out)
    hermitian.add(variance / everyone, point, out)


@kernel
def _image(
    start: int, stop: int, spectra_: np.ndarray, solved_: np.ndarray, model: WienerFilter, source: int, out_: np.ndarray
) -> None:
    spectra, solved, out = lanes(spectra_), lanes(solved_), lanes(out_)
    spatial, amplitude = lanes(model.spatial), lanes(model.amplitude)
    forward, backward = lanes(model.forward), lanes(model.backward)
    spare = scratch((2, solved.shape[2], 2))
    for band in range(start, stop):
        for frame in range(spectra.shape[1]):
            here = WienerFilter(spatial[band], amplitude[band, frame], forward[band], backward[band])
            image_point(spectra[band, frame], solved[band, frame], here, source, spare, out[band, frame])
