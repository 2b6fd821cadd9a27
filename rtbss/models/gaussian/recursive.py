"""The local Gaussian model on one frame at a time, each starting from the amplitudes of the last."""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.blur import across_bins, extend
from rtbss.kernels.jit import brief_kernel
from rtbss.kernels.lanes import if_greater, lanes, maximum, minimum, scratch, spread, sqrt, total
from rtbss.models import covariance
from rtbss.models.gaussian.local_gaussian import (
    LEAST_AMPLITUDE,
    LOADING,
    WienerFilter,
    image_point,
    next_amplitude,
    solve_point,
)
from rtbss.models.gaussian.spatial import SpatialPosterior
from rtbss.models.whitening import Whitening
from rtbss.signal.channels import is_dead


class Tuning(NamedTuple):
    """How amplitudes follow the signal, for each step. `rtbss.streaming.renderer` says what each value trades."""

    blur_taps: np.ndarray
    voting_bands: int
    renewal: float
    fading: float
    least_presence: float
    garbage_bias: float


class FilterParameters(NamedTuple):
    """All that a frame is separated with. The classes are the sources, a garbage class, then steady noise.

    Attributes:
        owners: Each source's stem, rising. Those past the last stem belong to the background.
        forward, backward: The whitening, from and to the input's own channels and level.
    """

    owners: np.ndarray
    forward: np.ndarray
    backward: np.ndarray
    spatial_covariance: np.ndarray
    noise_amplitude: np.ndarray

    @classmethod
    def of(cls, posterior: SpatialPosterior) -> "FilterParameters":
        owners, noise, level = sorted(posterior.sources), posterior.noise, posterior.level
        sources = np.concatenate([posterior.sources[owner].matrix for owner in owners], axis=1)
        mixture = sources.mean(axis=1, keepdims=True)
        power = np.einsum("bkiil->i", mixture)
        live = ~is_dead(power)
        gains = np.where(live, np.sqrt(power.mean() / np.where(live, power, 1)), 0).astype(np.float32)
        levelled = Whitening.of(mixture * np.outer(gains, gains)[:, :, None], len(owners))
        forward = levelled.forward * gains[:, None, None]
        backward = levelled.backward * (live / np.where(live, gains, 1))[:, None, None, None]
        garbage = covariance.identity(len(gains)) * power[:, None] + np.zeros_like(noise)
        classes = covariance.congruence(
            tiles.copy(forward), tiles.copy(np.concatenate([sources, garbage, noise], axis=1))
        )
        noise_amplitude = tiles.copy(np.sqrt(np.maximum(covariance.trace(classes)[:, -1], 0)) + LEAST_AMPLITUDE)
        forward, backward = tiles.copy(forward / level), tiles.copy(backward * level)
        return cls(np.array(owners), forward, backward, covariance.normalised(classes, LOADING), noise_amplitude)


@brief_kernel
def step_amplitudes(
    spectrum_: np.ndarray,
    parameters: FilterParameters,
    tuning: Tuning,
    amplitude_: np.ndarray,
    presence: np.ndarray,
    rows: np.ndarray,
    whitened_: np.ndarray,
) -> None:
    """One step on the `amplitude_` of every class but the noise, and on each one's `presence` across the band.

    `rows` says where each class keeps those two.
    """
    spectrum, amplitude, whitened = lanes(spectrum_), lanes(amplitude_), lanes(whitened_)
    forward, spatial = lanes(parameters.forward), lanes(parameters.spatial_covariance)
    noise = lanes(parameters.noise_amplitude)
    taps, voting_bands, renewal, fading, least_presence, garbage_bias = tuning
    bands, varying, size = spatial.shape[0], len(rows), spatial.shape[2]
    precision, solved, solved_outer = scratch((size, size)), scratch((size, 2)), scratch((size, size))
    now, variance, votes = scratch(varying + 1), scratch(varying), scratch(varying)
    for k in range(varying):
        votes[k] = 0
    for band in range(bands):
        hermitian.multiply(forward[band], spectrum[band, 0], whitened[band])
        power = hermitian.energy(whitened[band])
        for k in range(varying):
            # A source that is present elsewhere in the band keeps its level, and gets a part of what is new.
            last, present = amplitude[rows[k], band + 1], least_presence + presence[rows[k]]
            present *= garbage_bias if k == varying - 1 else 1
            now[k] = sqrt(last * last * (1 - fading + fading * present) + renewal * present * power) + LEAST_AMPLITUDE
        now[varying] = noise[band]
        solve_point(whitened[band], spatial[band], now, precision, solved)
        hermitian.outer(solved, solved_outer)
        everyone = noise[band] * noise[band]
        for k in range(varying):
            # Twice the usual step: frames overlap so much that amplitudes would lag otherwise.
            stepped = next_amplitude(now[k], spatial[band, k], precision, solved_outer)
            stepped = amplitude[rows[k], band + 1] = minimum(stepped * stepped / now[k], 3 * sqrt(power))
            variance[k] = stepped * stepped
            everyone += variance[k]
        for k in range(varying):
            votes[k] += variance[k] / everyone * (1 if band < voting_bands else 0)
    most = 1e-9
    for k in range(varying):
        most = max(most, total(votes[k]))
    for k in range(varying):
        presence[rows[k]] = total(votes[k]) / most
        row = amplitude[rows[k]]
        extend(row)
        behind = across_bins(row, 1, taps)
        for band in range(2, bands + 1):
            behind, row[band - 1] = across_bins(row, band, taps), behind
        row[bands] = behind


@brief_kernel
def render(
    spectrum_: np.ndarray,
    parameters: FilterParameters,
    binary: bool,
    amplitude_: np.ndarray,
    rows: np.ndarray,
    whitened_: np.ndarray,
    count: int,
    images_: np.ndarray,
) -> None:
    """The images of the first `count` classes, by the Wiener filter or by binary masks."""
    spectrum, amplitude, whitened, images = (lanes(spectrum_), lanes(amplitude_), lanes(whitened_), lanes(images_))
    forward, backward = lanes(parameters.forward), lanes(parameters.backward)
    spatial, noise = lanes(parameters.spatial_covariance), lanes(parameters.noise_amplitude)
    size = spatial.shape[2]
    precision, solved, spare, now = (
        scratch((size, size)),
        scratch((size, 2)),
        scratch((2, size, 2)),
        scratch(len(rows) + 1),
    )
    for band in range(spatial.shape[0]):
        loudest = now[len(rows)] = noise[band]
        for k in range(len(rows)):
            now[k] = amplitude[rows[k], band + 1]
            loudest = maximum(loudest, now[k])
        if binary:
            unclaimed = spread(1)
            for k in range(count):
                mask = if_greater(loudest, now[k], 0, unclaimed)
                hermitian.scale(mask, spectrum[band, 0], images[band, k])
                unclaimed -= mask
        else:
            solve_point(whitened[band], spatial[band], now, precision, solved)
            model = WienerFilter(spatial[band], now, forward[band], backward[band])
            for k in range(count):
                image_point(spectrum[band, 0], solved, model, k, spare, images[band, k])
