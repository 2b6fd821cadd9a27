"""The local Gaussian model on one frame at a time, each starting from the amplitudes of the last."""

from functools import cache
from typing import NamedTuple

import numpy as np

from rtbss.kernels import hermitian, tiles
from rtbss.kernels.blur import across_bins, extend
from rtbss.kernels.hermitian import TINY
from rtbss.kernels.jit import audio_step, inline
from rtbss.kernels.lanes import View, if_greater, lanes, log2, maximum, minimum, scratch, spread, sqrt, total
from rtbss.models import covariance
from rtbss.models.activity import VOTING_HZ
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
from rtbss.signal.levels import OWN_MICROPHONE

NEAR = 2.0  # times the power at any other, for a microphone to be someone's; less gives an array vacant ones too
OVER_NOISE, SOUNDING = 20.0, 0.012  # a frame with that power in this part of its bins is more than steady noise
NOISE_RECOVERY = 1.003  # of its gain in each step, about 3 dB a second


class Tuning(NamedTuple):
    """How amplitudes follow the signal, for each step. `rtbss.streaming.renderer` says what each value trades."""

    blur_taps: np.ndarray
    voting_bands: int
    renewal: float
    fading: float
    least_presence: float
    garbage_bias: float
    leakage: float


class Classes(NamedTuple):
    """What is carried from frame to frame, with a row for each class that there may be but the noise.

    Attributes:
        amplitude: ``(rows, bands + 2)``, with a spare band at both ends for the blur.
        won: The part of the voting bins that each has clearly won, or 0 in a frame of mere noise.
        presence: The cube root of its wins, over the leader's.
        noise_gain: Falls if the input is quieter than the noise was, so that parameters from another level serve too.
    """

    amplitude: np.ndarray
    won: np.ndarray
    presence: np.ndarray
    noise_gain: np.ndarray

    @classmethod
    def of(cls, rows: int, bands: int) -> "Classes":
        won, presence, noise_gain = np.zeros(rows, np.float32), np.ones(rows, np.float32), np.ones(1, np.float32)
        return cls(tiles.full(0, rows, bands + 2), won, presence, noise_gain)


class FilterParameters(NamedTuple):
    """All that a frame is separated with. The classes are the sources, a garbage class, then steady noise.

    Attributes:
        owners: Each source's stem, rising. Those past the last stem belong to the background.
        vacant: The one among them that nobody has yet, and that waits at the unclaimed microphones; or -1.
        forward, backward: The whitening, from and to the input's own channels and level.
    """

    owners: np.ndarray
    forward: np.ndarray
    backward: np.ndarray
    spatial_covariance: np.ndarray
    noise_amplitude: np.ndarray
    vacant: int

    @classmethod
    @cache
    def nothing(cls) -> "FilterParameters":
        """No classes at all, in arrays with the axes that `of` gives them."""
        matrices = tiles.empty(0, 0, 0, 2)
        return cls(np.zeros(0, int), matrices, matrices, tiles.empty(0, 0, 0, 0), tiles.empty(0), -1)

    @classmethod
    def of(cls, posterior: SpatialPosterior, free_stem: int | None = None) -> "FilterParameters":
        matrices = {stem: source.smoothed(posterior.grid) for stem, source in posterior.sources.items()}
        vacant = -1
        if matrices and free_stem is not None and (waiting := _at_vacant_microphones(posterior)) is not None:
            matrices[vacant := free_stem] = waiting
        owners, noise, level = sorted(matrices), posterior.noise, posterior.level
        sources = [matrices[owner] for owner in owners]
        mixture = np.mean(sources or [covariance.normalised(noise, 0)], axis=0)
        power = covariance.channel_powers(mixture)
        # Not from `power`, as smoothing puts a little on a channel that has been left out.
        unsmoothed = [source.matrix for source in posterior.sources.values()] or [mixture]
        live = ~is_dead(np.sum([covariance.channel_powers(matrix) for matrix in unsmoothed], axis=0))
        gains = np.where(live, np.sqrt(power.mean() / np.where(live, power, 1)), 0).astype(np.float32)
        levelled = Whitening.of(mixture * np.outer(gains, gains)[:, :, None], len(owners))
        forward = levelled.forward * gains[:, None, None]
        backward = levelled.backward * (live / np.where(live, gains, 1))[:, None, None, None]
        garbage = covariance.identity(len(gains)) * power[:, None] + np.zeros_like(noise)
        classes = covariance.congruence(
            tiles.copy(forward), covariance.past_rounding(np.concatenate([*sources, garbage, noise], axis=1))
        )
        noise_amplitude = tiles.copy(np.sqrt(np.maximum(covariance.trace(classes)[:, -1], 0)) + LEAST_AMPLITUDE)
        forward, backward = tiles.copy(forward / level), tiles.copy(backward * level)
        return cls(
            np.array(owners, int), forward, backward, covariance.normalised(classes, LOADING), noise_amplitude, vacant
        )


def _at_vacant_microphones(posterior: SpatialPosterior) -> np.ndarray | None:
    """If every source has a microphone of its own and some are left, the covariance of someone at one of those."""
    bands = posterior.grid.below(VOTING_HZ).bands
    noise = covariance.channel_powers(posterior.noise[:bands])
    live, sources = ~is_dead(noise), posterior.sources.values()
    levels = np.array([covariance.channel_powers(one.matrix[:bands]) for one in sources]) * live / (noise + 1e-30)
    vacant = live & ~np.isin(np.arange(len(live)), levels.argmax(axis=1))
    second, first = np.sort(levels)[:, -2:].T
    if not vacant.any() or np.any(first < NEAR * second):
        return None
    diagonal = np.diag(noise * (vacant + 1 / OWN_MICROPHONE**2))
    return tiles.full((diagonal / np.trace(diagonal))[..., None], posterior.grid.bands, 1, *diagonal.shape)


@inline
def _followed_noise(gain: float, whitened: View, noise: View, bands: int) -> float:
    over_noise = spread(0)
    for band in range(bands):
        over_noise += log2((hermitian.energy(whitened[band]) + TINY) / (noise[band] * noise[band]))
    heard = 2 ** (total(over_noise) / (2 * bands * tiles.WIDTH))
    if heard < 1e-7:  # digital silence says nothing
        return gain
    # Noise at its own level dips a little by chance. At another level, the quietest moment may still be speech.
    return min(NOISE_RECOVERY * gain, 1.4 * heard if gain > 0.5 else 0.7 * heard, 1)


@audio_step
def step_amplitudes(
    spectrum_: np.ndarray,
    parameters: FilterParameters,
    tuning: Tuning,
    classes: Classes,
    rows: np.ndarray,
    whitened_: np.ndarray,
) -> None:
    """One step on the `classes`, of which those in the `parameters` are in these `rows`."""
    spectrum, amplitude, whitened = lanes(spectrum_), lanes(classes.amplitude), lanes(whitened_)
    _, won, presence, noise_gain = classes
    forward, spatial = lanes(parameters.forward), lanes(parameters.spatial_covariance)
    noise = lanes(parameters.noise_amplitude)
    taps, voting_bands, renewal, fading, least_presence, garbage_bias, _ = tuning
    bands, varying, size = spatial.shape[0], len(rows), spatial.shape[2]
    precision, solved, solved_outer = scratch((size, size)), scratch((size, 2)), scratch((size, size))
    now, variance, votes = scratch(varying + 1), scratch(varying), scratch(varying)
    for k in range(varying):
        votes[k] = 0
    loud = spread(0)
    for band in range(bands):
        hermitian.multiply(forward[band], spectrum[band, 0], whitened[band])
    noise_gain[0] = _followed_noise(noise_gain[0], whitened, noise, voting_bands)
    for band in range(bands):
        power = hermitian.energy(whitened[band])
        for k in range(varying):
            # A source that is present elsewhere in the band keeps its level, and gets a part of what is new.
            last, present = amplitude[rows[k], band + 1], least_presence + presence[rows[k]]
            present *= garbage_bias if k == varying - 1 else 1
            now[k] = sqrt(last * last * (1 - fading + fading * present) + renewal * present * power) + LEAST_AMPLITUDE
        now[varying] = noise[band] * noise_gain[0]
        solve_point(whitened[band], spatial[band], now, precision, solved)
        hermitian.outer(solved, solved_outer)
        everyone = now[varying] * now[varying]
        loud += if_greater(power, OVER_NOISE * everyone, 1 if band < voting_bands else 0, 0)
        for k in range(varying):
            # Twice the usual step: frames overlap so much that amplitudes would lag otherwise.
            stepped = next_amplitude(now[k], spatial[band, k], precision, solved_outer)
            stepped = amplitude[rows[k], band + 1] = minimum(stepped * stepped / now[k], 3 * sqrt(power))
            variance[k] = stepped * stepped
            everyone += variance[k]
        for k in range(varying if band < voting_bands else 0):
            share = variance[k] / everyone
            votes[k] += share * share * share  # only clear wins count
    most, bins = 1e-9, voting_bands * tiles.WIDTH
    for k in range(varying):
        most = max(most, total(votes[k]))
    for k in range(varying):
        presence[rows[k]] = (total(votes[k]) / most) ** (1 / 3)
        won[rows[k]] = total(votes[k]) / bins * (total(loud) > SOUNDING * bins)
        row = amplitude[rows[k]]
        extend(row)
        behind = across_bins(row, 1, taps)
        for band in range(2, bands + 1):
            behind, row[band - 1] = across_bins(row, band, taps), behind
        row[bands] = behind


@audio_step
def render(
    spectrum_: np.ndarray,
    parameters: FilterParameters,
    binary: bool,
    tuning: Tuning,
    classes: Classes,
    rows: np.ndarray,
    whitened_: np.ndarray,
    wanted: np.ndarray,
    images_: np.ndarray,
) -> None:
    """The images of the classes in the `wanted` rows, which rise, by the Wiener filter or by binary masks."""
    spectrum, whitened, images = lanes(spectrum_), lanes(whitened_), lanes(images_)
    amplitude, presence, noise_gain = lanes(classes.amplitude), classes.presence, classes.noise_gain
    forward, backward = lanes(parameters.forward), lanes(parameters.backward)
    spatial, noise = lanes(parameters.spatial_covariance), lanes(parameters.noise_amplitude)
    size = spatial.shape[2]
    precision, solved, spare, now = (
        scratch((size, size)),
        scratch((size, 2)),
        scratch((2, size, 2)),
        scratch(len(rows) + 1),
    )
    gains = scratch(len(rows))
    for k in range(len(rows)):
        votes = presence[rows[k]] ** 3
        # A mask has no soft leakage to remove, and would lose whole points.
        gains[k] = 1 if binary else np.sqrt(votes * (1 + tuning.leakage) / (votes + tuning.leakage))
    for band in range(spatial.shape[0]):
        loudest = now[len(rows)] = noise[band] * noise_gain[0]
        for k in range(len(rows)):
            now[k] = amplitude[rows[k], band + 1] * gains[k]
            loudest = maximum(loudest, now[k])
        if not binary:
            solve_point(whitened[band], spatial[band], now, precision, solved)
        model, unclaimed, k = WienerFilter(spatial[band], now, forward[band], backward[band]), spread(1), 0
        for index in range(len(wanted)):
            while rows[k] != wanted[index]:
                k += 1
            if binary:
                mask = if_greater(loudest, now[k], 0, unclaimed)
                hermitian.scale(mask, spectrum[band, 0], images[band, index])
                unclaimed -= mask
            else:
                image_point(spectrum[band, 0], solved, model, k, spare, images[band, index])
