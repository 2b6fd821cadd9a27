"""The local Gaussian model: ``y ~ N(0, C)`` with ``C = Σ v_k B_k``, and its multichannel Wiener filter.

With ``u = C⁻¹ y``, the posterior mean of source k's image is ``v_k B_k u``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.blur import blur
from rtbss.kernels.cores import share_rows
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import inline, kernel
from rtbss.kernels.lanes import View, lanes, maximum, minimum, scratch, spread, sqrt, total
from rtbss.models import covariance
from rtbss.models.whitening import Whitening
from rtbss.signal.onsets import FLOOR, noise_levels

LOADING = 1e-4  # the least that a whitened covariance holds in any direction
STEP = 0.5  # of the covariance update; 0.5 is a full Newton step, and more overshoots
LONGEST_STEP = 4.0  # times its length at the optimum
BLUR_FRAMES, BLUR_BINS = 0.45, 2.2  # of the amplitudes: the prior that keeps them from fitting single points
NOISE_START = 2.0  # times the floor; more takes soft speech
NOISE_MARGIN = 10.0  # points within this factor of the noise start mostly as noise
NOISE_BLUR_BINS = 8.0  # of the noise's log level, so that it cannot take a sustained note
STEADINESS = 4  # the power of a bin's floor over its median, which is near 1 only for a tone that never stops
LEAST_AMPLITUDE, GREATEST_AMPLITUDE = 1e-5, 1e6  # of audio at unit level
NEGLIGIBLE = 1e-3  # a class's shares of a tile's bins, summed, under which it is left out: more is faster, and rougher
EVERYONE = -1  # as a set of classes, one bit each


class Prior(NamedTuple):
    """What is known of each class's covariance from other frames, and how many frames that is worth."""

    spatial_covariance: np.ndarray
    frames: np.ndarray


class WienerFilter(NamedTuple):
    """B, √v and both whitening matrices: of all points as arrays, or of one point as views."""

    spatial: View
    amplitude: View
    forward: View
    backward: View


@dataclass(frozen=True)
class LocalGaussian:
    """Spatial covariances B of unit trace, and amplitudes √v ``(bands, frames, classes, WIDTH)``.

    The last class is noise, whose amplitude is the same in every frame. It is smooth across the bins, but may rise to
    the amplitude of the steady `tones` in each, such as a hum.
    """

    spatial_covariance: np.ndarray
    amplitude: np.ndarray
    tones: np.ndarray

    @classmethod
    def start(cls, whitened: np.ndarray, shares: np.ndarray, spatial: np.ndarray) -> "LocalGaussian":
        """Sources with these shares of the power and these covariances, over noise at the mixture's floor.

        `shares` may hold one frame for all.
        """
        power = covariance.power(whitened)
        floor, median = noise_levels(power, (FLOOR, 0.5))
        noise, amplitude = NOISE_START * floor, tiles.empty(*power.shape[:2], shares.shape[2] + 1)
        share_rows(len(power), _start, power, shares, noise, amplitude)
        amplitude = blur(amplitude, BLUR_FRAMES, BLUR_BINS)
        amplitude[:, :, -1:] = np.sqrt(noise) + LEAST_AMPLITUDE
        spatial = np.concatenate([spatial, np.zeros_like(spatial[:, :1])], axis=1)
        tones = np.sqrt(noise * (floor / (median + TINY)) ** STEADINESS)
        return cls(covariance.normalised(spatial, LOADING), amplitude, tones)

    @classmethod
    def joined(cls, parts: Sequence["LocalGaussian"]) -> "LocalGaussian":
        """Of the bands of all, one after another."""
        return cls(*(tiles.joined([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def updated(self, whitened: np.ndarray, learn_room: bool = True, prior: Prior | None = None) -> "LocalGaussian":
        """One multiplicative step on the amplitudes, then their blur, and one step on the covariances."""
        spatial = self.spatial_covariance
        amplitude, observed, expected = (
            tiles.empty(*self.amplitude.shape[:-1]),
            *tiles.full(0, 2, *spatial.shape[:-1]),
        )
        share_rows(len(whitened), _fit, whitened, spatial, self.amplitude, amplitude, observed, expected)
        amplitude = blur(amplitude, BLUR_FRAMES, BLUR_BINS)
        if prior:
            share_rows(len(whitened), _add_prior, spatial, prior, observed, expected)
        if learn_room:
            spatial = tiles.empty(*spatial.shape[:-1])
            share_rows(len(whitened), _step_covariance, self.spatial_covariance, observed, expected, STEP, spatial)
        noise = self.amplitude[:, :1, -1:] * np.sqrt(covariance.trace(spatial[:, -1:]))[:, None]
        smooth = np.exp(blur(np.log(np.maximum(noise, LEAST_AMPLITUDE)), 0, NOISE_BLUR_BINS))
        amplitude[:, :, -1:] = np.maximum(smooth, np.minimum(noise, self.tones))
        return LocalGaussian(covariance.normalised(spatial, LOADING) if learn_room else spatial, amplitude, self.tones)

    def shares(self) -> np.ndarray:
        """Each source's part of each point's variance."""
        out = tiles.empty(*self.amplitude.shape[:2], self.amplitude.shape[2] - 1)
        share_rows(len(out), _shares, self.amplitude, out)
        return out

    def guide(self, activity: np.ndarray) -> None:
        """Scale each source's amplitudes, in place, by its `activity`, which all bins share."""
        share_rows(len(self.amplitude), _guide, np.ascontiguousarray(activity, np.float32), self.amplitude)

    def sounding(self) -> np.ndarray:
        """``(frames, classes)``: whether each is `present` in any band."""
        anywhere = np.zeros(self.amplitude.shape[1], np.int64)
        _present_anywhere(self.amplitude, anywhere)
        return anywhere[:, None] >> np.arange(self.amplitude.shape[2]) & 1 > 0

    def image(
        self, source: int, spectra: np.ndarray, whitening: Whitening, solved: np.ndarray, frames: slice = slice(None)
    ) -> np.ndarray:
        """Some frames of the spectra of one source at the microphones. `solved` comes from `solve`."""
        first, last, _ = frames.indices(spectra.shape[1])
        out = tiles.empty(len(spectra), last - first, *spectra.shape[2:-1])
        model = WienerFilter(self.spatial_covariance, self.amplitude, whitening.forward, whitening.backward)
        _image(spectra, solved, model, source, first, out)
        return out

    def solve(self, whitened: np.ndarray) -> np.ndarray:
        """u at every point, written over `whitened`."""
        share_rows(len(whitened), _solve, whitened, self.spatial_covariance, self.amplitude)
        return whitened


@inline
def _variance(amplitude: View) -> View:
    summed = amplitude[0] * amplitude[0]
    for k in range(1, amplitude.shape[0]):
        summed += amplitude[k] * amplitude[k]
    return summed


@inline
def present(amplitude: View) -> int:
    """The classes that count in one tile, a bit each. Noise always does. In a conversation most others are silent."""
    noise, to_share = amplitude.shape[0] - 1, 1 / _variance(amplitude)
    classes = 1 << noise
    for k in range(noise):
        classes |= (total(amplitude[k] * amplitude[k] * to_share) > NEGLIGIBLE) << k
    return classes


@inline
def solve_point(
    point: View, spatial: View, amplitude: View, precision: View, solved: View, classes: int = EVERYONE
) -> None:
    """Fill `precision` with the C⁻¹ of these `classes`, and `solved` with u."""
    noise = spatial.shape[0] - 1
    hermitian.scale(amplitude[noise] * amplitude[noise], spatial[noise], precision)
    for k in range(noise):
        if classes >> k & 1:
            hermitian.add(amplitude[k] * amplitude[k], spatial[k], precision)
    hermitian.invert(precision, solved)
    hermitian.apply(precision, point, solved)


@inline
def next_amplitude(amplitude: View, spatial: View, precision: View, solved_outer: View) -> View:
    """``√(v uᴴ B u / tr(B C⁻¹))``."""
    ratio = maximum(hermitian.inner(spatial, solved_outer), 0) / maximum(hermitian.inner(spatial, precision), TINY)
    return minimum(maximum(amplitude * sqrt(ratio), LEAST_AMPLITUDE), GREATEST_AMPLITUDE)


@kernel
def _start(
    start: int, stop: int, power_: np.ndarray, shares_: np.ndarray, noise_: np.ndarray, out_: np.ndarray
) -> None:
    power, shares, noise, out = lanes(power_), lanes(shares_), lanes(noise_), lanes(out_)
    for band in range(start, stop):
        for frame in range(power.shape[1]):
            heard, share = power[band, frame, 0], shares[band, min(frame, shares.shape[1] - 1)]
            above_noise = heard * heard / (heard + NOISE_MARGIN * noise[band, 0, 0] + TINY)
            for k in range(shares.shape[2]):
                out[band, frame, k] = sqrt(share[k] * above_noise) + LEAST_AMPLITUDE
            out[band, frame, shares.shape[2]] = 0


@kernel
def _shares(start: int, stop: int, amplitude_: np.ndarray, out_: np.ndarray) -> None:
    amplitude, out = lanes(amplitude_), lanes(out_)
    for band in range(start, stop):
        for frame in range(out.shape[1]):
            now = amplitude[band, frame]
            to_share = 1 / _variance(now)
            for k in range(out.shape[2]):
                out[band, frame, k] = now[k] * now[k] * to_share


@kernel
def _guide(start: int, stop: int, activity: np.ndarray, amplitude_: np.ndarray) -> None:
    amplitude = lanes(amplitude_)
    for band in range(start, stop):
        for frame in range(amplitude.shape[1]):
            for k in range(activity.shape[1]):
                amplitude[band, frame, k] = maximum(activity[frame, k] * amplitude[band, frame, k], LEAST_AMPLITUDE)


@kernel
def _present_anywhere(amplitude_: np.ndarray, out: np.ndarray) -> None:
    amplitude = lanes(amplitude_)
    for band in range(amplitude.shape[0]):
        for frame in range(len(out)):
            out[frame] |= present(amplitude[band, frame])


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
            classes = present(now)
            solve_point(whitened[band, frame], spatial[band], now, precision, solved, classes)
            hermitian.outer(solved, solved_outer)
            for k in range(spatial.shape[1]):
                if not classes >> k & 1:
                    out[band, frame, k] = now[k]
                    continue
                out[band, frame, k] = next_amplitude(now[k], spatial[band, k], precision, solved_outer)
                hermitian.add(now[k] * now[k], solved_outer, observed[band, k])
                hermitian.add(now[k] * now[k], precision, expected[band, k])


@kernel
def _add_prior(
    start: int, stop: int, spatial_: np.ndarray, prior: Prior, observed_: np.ndarray, expected_: np.ndarray
) -> None:
    """Add frames in which a class sounds alone with the prior's covariance, at the level that fits B best."""
    spatial, known, frames = lanes(spatial_), lanes(prior.spatial_covariance), lanes(prior.frames)
    observed, expected, size = lanes(observed_), lanes(expected_), spatial_.shape[2]
    inverse, term = scratch((size, size)), scratch((size, size))
    rows, spare = scratch((size, size, 2)), scratch((size, 2))
    for band in range(start, stop):
        for k in range(known.shape[1]):
            hermitian.scale(1, spatial[band, k], inverse)
            hermitian.invert(inverse, spare)
            for i in range(size):
                hermitian.column(inverse, i, rows[i])
            covariance.sandwich(rows, known[band, k], spare, term)
            level = size / maximum(hermitian.inner(inverse, known[band, k]), TINY)
            hermitian.add(frames[band, k] * level, term, observed[band, k])
            hermitian.add(frames[band, k], inverse, expected[band, k])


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
def _solve(start: int, stop: int, whitened_: np.ndarray, spatial_: np.ndarray, amplitude_: np.ndarray) -> None:
    whitened, spatial, amplitude = lanes(whitened_), lanes(spatial_), lanes(amplitude_)
    precision, point = scratch(spatial[0, 0].shape), scratch(whitened[0, 0].shape)
    for band in range(start, stop):
        for frame in range(whitened.shape[1]):
            now = amplitude[band, frame]
            hermitian.scale(1, whitened[band, frame], point)
            solve_point(point, spatial[band], now, precision, whitened[band, frame], present(now))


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
    everyone = _variance(amplitude)
    hermitian.multiply(forward, point, spare[1])
    hermitian.add(-variance / everyone, spare[1], spare[0])
    hermitian.multiply(backward, spare[0], out)
    hermitian.add(variance / everyone, point, out)


@kernel
def _image(
    spectra_: np.ndarray, solved_: np.ndarray, model: WienerFilter, source: int, first: int, out_: np.ndarray
) -> None:
    spectra, solved, out = lanes(spectra_), lanes(solved_), lanes(out_)
    spatial, amplitude = lanes(model.spatial), lanes(model.amplitude)
    forward, backward = lanes(model.forward), lanes(model.backward)
    spare = scratch((2, solved.shape[2], 2))
    for band in range(out.shape[0]):
        for frame in range(first, first + out.shape[1]):
            here = WienerFilter(spatial[band], amplitude[band, frame], forward[band], backward[band])
            image = out[band, frame - first]
            if present(here.amplitude) >> source & 1:
                image_point(spectra[band, frame], solved[band, frame], here, source, spare, image)
            else:
                for i in range(image.shape[0]):
                    image[i, 0] = image[i, 1] = 0
