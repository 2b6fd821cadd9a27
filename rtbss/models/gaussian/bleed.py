"""The local Gaussian model where each microphone has an owner, on one frame at a time.

Microphone k hears ``y_k = s_k + Σ_j h_kj * s_j + e_k + n_k``. The owner's voice s_k has variance v_k. Each other voice
arrives through a `path` h over the last frames, which a Kalman filter follows. What no path predicts, as heads move, is
the `spill` e_k, of variance ``Σ_j ρ_kj |s_j|²``. The rest, n_k, is the room tone. Once the paths' prediction is
subtracted the covariance is diagonal, so the Wiener filter is one gain for each microphone.
"""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.blur import across_bins, extend, gaussian
from rtbss.kernels.jit import audio_step, inline, kernel
from rtbss.kernels.lanes import View, lanes, log2, maximum, minimum, scratch, spread, sqrt, total
from rtbss.models.activity import VOTING_HZ
from rtbss.transforms.grid import Grid

WINDOW_MS = 64  # longer blurs syllables together, and the paths hold the room's echo anyway
UNKNOWN = -1.0  # a coupling from a microphone whose owner has not been found

PATH_HZ = 3000.0  # above this a moving head leaves no phase to predict
PATH_SECONDS, TAP_SECONDS = 0.24, 0.008  # a path's length, and the least time between its taps; more cost time
PATH_DOUBT, PATH_DECAY_SECONDS = 0.2, 0.1  # a first tap's prior variance, of the coupling, and how later ones fall
DRIFT_SECONDS = 60.0  # in which a path changes by its own size; shorter follows heads, and chance too
SPILL_SECONDS = 0.03  # for which a voice goes on spilling
SPILL_PRIOR_SECONDS, SPILL_MEMORY_SECONDS = 0.08, 4.0  # that the coupling is worth, and of bleed that is remembered
GUESSED_COUPLING = 0.03  # at equal gains; more takes a stereo pair for bleed, less leaves a panel's first words
GREATEST_COUPLING = 0.1  # at equal gains; more takes a voice from its own microphone if an owner is mistaken
DOMINANCE = 4.0  # times its coupled power, at which a point is at first half the owner's
CLEARLY_OWN = 4.6  # the log2 of the power over that of all else, from which a point shows the owner to sound
EVIDENCE = 0.07  # the mean excess over that at which they probably do; more clips soft words
ECHO_SECONDS = 0.1  # in which an owner's activity may fall to 1/e
LEAST_ACTIVITY = 0.003  # lets a sound of a few bins through
VOICE_BINS, SPILL_BINS, VOICE_SECONDS = 1.3, 1.0, 0.007  # blurs; less follows harmonics closer, and chance too
TONE_SECONDS, TONE_RISE = 0.5, 0.1  # of pauses that the room tone is averaged over, and nepers a second without any
LEVEL_SECONDS = 0.05  # of the input's level, which the room tone cannot be far above
OUTLIER = 10.0  # times its variance: a point counts for no more
QUIET, LOUD = 1e-16, 1e24  # the powers that float32 leaves room for, far beyond any converter's


class Tuning(NamedTuple):
    """The constants above, for each frame."""

    voice_blur: np.ndarray
    spill_blur: np.ndarray
    tap_prior: np.ndarray
    stride: int
    window_frames: int
    voting_bands: int
    seconds: float


class Paths(NamedTuple):
    """What has been learned of each pair, ``(bands, to, from, ...)``.

    Attributes:
        mean, variance: The posterior of each tap.
        spill: ρ's sum, and its weight.
        coupling: ``(to, from)``, the ratio of powers that is expected, and 0 where a voice is to stay.
        guessed: Whether that rests on the room tones alone.
    """

    mean: np.ndarray
    variance: np.ndarray
    spill: np.ndarray
    coupling: np.ndarray
    guessed: np.ndarray


class Rows(NamedTuple):
    """Powers ``(channels, bands + 2)``, with a spare band at each end for the blurs."""

    tone: np.ndarray
    level: np.ndarray
    amplitude: np.ndarray
    last_amplitude: np.ndarray
    lingering: np.ndarray
    spilling: np.ndarray
    spill: np.ndarray
    voice: np.ndarray
    gain: np.ndarray
    spare: np.ndarray
    other_spare: np.ndarray


class BleedModel(NamedTuple):
    """All that is carried from frame to frame.

    Attributes:
        voices: A ring of the owners' last spectra, ``(bands, frames, channels, 2)``.
        unexplained: The frame less the paths' prediction from earlier frames, and less all of it.
        activity: Each owner's, now and a frame ago.
        sounded: For how many frames each channel has not been digitally silent.
    """

    tuning: Tuning
    paths: Paths
    rows: Rows
    voices: np.ndarray
    unexplained: np.ndarray
    activity: np.ndarray
    sounded: np.ndarray
    frames: np.ndarray

    @classmethod
    def of(cls, grid: Grid, hop: int, channels: int) -> "BleedModel":
        seconds = hop / grid.sample_rate
        stride = max(round(TAP_SECONDS / seconds), 1)
        lags = np.arange(0, PATH_SECONDS, stride * seconds)
        tap_prior = (PATH_DOUBT * np.exp(-lags / PATH_DECAY_SECONDS)).astype(np.float32)
        blurs = gaussian(VOICE_BINS), gaussian(SPILL_BINS)
        tuning = Tuning(*blurs, tap_prior, stride, -(-grid.size // hop), grid.below(VOTING_HZ).bands, seconds)
        pairs, low = (channels, channels), grid.below(PATH_HZ).bands
        paths = Paths(
            tiles.full(0, low, *pairs, len(lags), 2),
            tiles.full(0, low, *pairs, len(lags)),
            tiles.full(0, grid.bands, *pairs, 2),
            np.zeros(pairs, np.float32),
            np.ones(pairs, bool),
        )
        rows = Rows(*(tiles.full(0, channels, grid.bands + 2) for _ in Rows._fields))
        voices, unexplained = (
            tiles.full(0, low, stride * len(lags), channels, 2),
            tiles.full(0, 2, grid.bands, channels, 2),
        )
        counts = np.zeros(channels, int), np.zeros(1, int)
        return cls(tuning, paths, rows, voices, unexplained, np.zeros((2, channels), np.float32), *counts)


@inline
def _power(point: View) -> View:
    return point[0] * point[0] + point[1] * point[1]


@inline
def _subtract_product(tap: View, voice: View, real: View, imag: View) -> tuple[View, View]:
    return real - (tap[0] * voice[0] - tap[1] * voice[1]), imag - (tap[0] * voice[1] + tap[1] * voice[0])


@inline
def _within(gain: View, unexplained: View, heard: View) -> View:
    """A `gain` that leaves little more than was `heard`.

    A gate or an edit may have taken the bleed out already, and then its prediction must not be put in. This also
    keeps the voices, which are predicted from each other, from feeding back.
    """
    return minimum(gain, sqrt(OUTLIER * _power(heard) / (_power(unexplained) + QUIET * QUIET)))


@inline
def _spill_ratio(sums: View, coupling: float) -> View:
    return (sums[0] + np.float32(SPILL_PRIOR_SECONDS) * coupling) / (sums[1] + SPILL_PRIOR_SECONDS)


@inline
def _slot(model: BleedModel, tap: int) -> int:
    return (model.frames[0] - tap * model.tuning.stride) % model.voices.shape[1]


@audio_step
def _listen(model: BleedModel, spectra: View, frame: int) -> bool:
    """Follow each channel's level, which is all that is known of its room tone at first. False if it is no sound."""
    level, tone, spare = lanes(model.rows.level), lanes(model.rows.tone), lanes(model.rows.spare)
    tuning, bands = model.tuning, spectra.shape[0]
    for k in range(len(model.sounded)):
        summed = spread(0)
        for band in range(bands):
            spare[k, band + 1] = _power(spectra[band, frame, k])
            summed += spare[k, band + 1]
        if not total(summed) < LOUD:
            return False
        extend(spare[k])
        model.sounded[k] = model.sounded[k] + 1 if total(summed) > QUIET else 0
        settled = model.sounded[k] > tuning.window_frames
        step = 1 - np.exp(-tuning.seconds / LEVEL_SECONDS) if settled else 1
        known = total(tone[k, 1]) > 0
        for band in range(1, bands + 1):
            level[k, band] += step * (across_bins(spare[k], band, tuning.voice_blur) + QUIET - level[k, band])
            if settled:
                tone[k, band] = minimum(tone[k, band], OUTLIER / 2 * level[k, band]) if known else level[k, band]
    return True


@audio_step
def _couple(model: BleedModel, given: np.ndarray) -> None:
    """Take the `given` couplings, and guess the unknown ones. A pair that has changed much starts anew."""
    paths, tone, bands = model.paths, lanes(model.rows.tone), model.tuning.voting_bands
    mean, variance, spill = lanes(paths.mean), lanes(paths.variance), lanes(paths.spill)
    floors = scratch(len(given))
    for k in range(len(given)):
        floors[k] = 0
        for band in range(1, bands + 1):
            floors[k] += log2(tone[k, band] + QUIET) / (bands * tiles.WIDTH)
    for k in range(len(given)):
        for j in range(len(given)):
            # Room tones suggest the gains, but hiss or a gate may mislead. Too little only leaves bleed.
            gain = 2 ** total(floors[k] - floors[j])
            coupling = min(given[k, j], GREATEST_COUPLING * max(gain, 1))
            if coupling == UNKNOWN:
                coupling = GUESSED_COUPLING * min(gain, 2)
                coupling = min(coupling, 0.1 / given[j, k]) if given[j, k] > 0 else coupling
            before, paths.coupling[k, j], paths.guessed[k, j] = paths.coupling[k, j], coupling, given[k, j] == UNKNOWN
            if coupling > OUTLIER * before or before > OUTLIER * coupling:
                for band in range(spill.shape[0]):
                    spill[band, k, j, 0] = spill[band, k, j, 1] = 0
                for band in range(mean.shape[0]):
                    for tap in range(mean.shape[3]):
                        mean[band, k, j, tap, 0] = mean[band, k, j, tap, 1] = 0
                        variance[band, k, j, tap] = 1


@audio_step
def _subtract_echoes(model: BleedModel, spectra: View, frame: int) -> None:
    """Take out what earlier frames predict, and give each point at first to the microphone that dominates it."""
    mean, voices, unexplained = lanes(model.paths.mean), lanes(model.voices), lanes(model.unexplained)
    spare, gain, coupling = lanes(model.rows.spare), lanes(model.rows.gain), model.paths.coupling
    bands, channels = spectra.shape[0], len(coupling)
    for band in range(bands):
        for k in range(channels):
            real, imag = spectra[band, frame, k, 0], spectra[band, frame, k, 1]
            for tap in range(1, mean.shape[3] if band < mean.shape[0] else 0):
                earlier = voices[band, _slot(model, tap)]
                for j in range(channels):
                    if coupling[k, j]:
                        real, imag = _subtract_product(mean[band, k, j, tap], earlier[j], real, imag)
            for stage in range(2):
                unexplained[stage, band, k, 0], unexplained[stage, band, k, 1] = real, imag
            spare[k, band + 1] = real * real + imag * imag
    for k in range(channels):
        extend(spare[k])
    power = scratch(channels)
    for band in range(1, bands + 1):
        for k in range(channels):
            power[k] = across_bins(spare[k], band, model.tuning.voice_blur) + QUIET
        for k in range(channels):
            coupled = spread(0)
            for j in range(channels):
                coupled += coupling[k, j] * power[j]
            odds = minimum(DOMINANCE * coupled / power[k], 100)
            gain[k, band] = 1 / (1 + odds * odds)


@audio_step
def _take_voices(model: BleedModel, spectra: View, frame: int) -> None:
    """Each owner's voice under the present gains, and the power with which it spills."""
    voices, unexplained, rows = lanes(model.voices), lanes(model.unexplained)[1], model.rows
    gain, spare, lingering, spilling = lanes(rows.gain), lanes(rows.spare), lanes(rows.lingering), lanes(rows.spilling)
    now, kept = _slot(model, 0), np.exp(-model.tuning.seconds / SPILL_SECONDS)
    for k in range(gain.shape[0]):
        for band in range(unexplained.shape[0]):
            share = _within(gain[k, band + 1], unexplained[band, k], spectra[band, frame, k])
            real, imag = share * unexplained[band, k, 0], share * unexplained[band, k, 1]
            if band < voices.shape[0]:
                voices[band, now, k, 0], voices[band, now, k, 1] = real, imag
            spare[k, band + 1] = real * real + imag * imag
        extend(spare[k])
        for band in range(1, unexplained.shape[0] + 1):
            power = across_bins(spare[k], band, model.tuning.spill_blur) + QUIET
            spilling[k, band] = power + kept * maximum(lingering[k, band] - power, 0)


@audio_step
def _weigh_owner(model: BleedModel, k: int) -> None:
    """Subtract the others' present voices from one microphone, and find its owner's variance and gain."""
    rows, tuning, coupling = model.rows, model.tuning, model.paths.coupling
    mean, sums, voices = lanes(model.paths.mean), lanes(model.paths.spill), lanes(model.voices)
    unexplained, spilling, spill, tone = (
        lanes(model.unexplained),
        lanes(rows.spilling),
        lanes(rows.spill)[k],
        lanes(rows.tone)[k],
    )
    size, excess = lanes(rows.spare)[k], lanes(rows.other_spare)[k]
    bands, now = unexplained.shape[1], _slot(model, 0)
    for band in range(bands):
        real, imag, spilled = unexplained[0, band, k, 0], unexplained[0, band, k, 1], spread(0)
        for j in range(len(coupling)):
            if coupling[k, j]:
                spilled += _spill_ratio(sums[band, k, j], coupling[k, j]) * spilling[j, band + 1]
                if band < mean.shape[0]:
                    real, imag = _subtract_product(mean[band, k, j, 0], voices[band, now, j], real, imag)
        unexplained[1, band, k, 0], unexplained[1, band, k, 1], spill[band + 1] = real, imag, spilled
        power = real * real + imag * imag
        size[band + 1], excess[band + 1] = sqrt(power), power / (spilled + tone[band + 1] + QUIET)
    extend(size)
    extend(excess)
    clear = spread(0)
    for band in range(1, tuning.voting_bands + 1):
        clear += maximum(log2(across_bins(excess, band, tuning.voice_blur) + 1e-9) - CLEARLY_OWN, 0)
    odds = (total(clear) / (tuning.voting_bands * tiles.WIDTH * EVIDENCE)) ** 4
    echo = model.activity[1, k] * np.exp(-tuning.seconds / ECHO_SECONDS)
    active = model.activity[0, k] = max(odds / (1 + odds), echo, LEAST_ACTIVITY)
    amplitude, last, voice, gain = (
        lanes(rows.amplitude)[k],
        lanes(rows.last_amplitude)[k],
        lanes(rows.voice)[k],
        lanes(rows.gain)[k],
    )
    kept = np.exp(-tuning.seconds / VOICE_SECONDS)
    for band in range(1, bands + 1):
        amplitude[band] = kept * last[band] + (1 - kept) * across_bins(size, band, tuning.voice_blur)
        power, rest = 4 / np.pi * amplitude[band] * amplitude[band] + QUIET, spill[band] + tone[band] + QUIET
        # Two steps of expectation and maximisation, from all of the power.
        variance = power * (power / (power + rest))
        share = variance / (variance + rest)
        voice[band] = maximum(active * share * share, 1e-4) * power
        gain[band] = maximum(voice[band] / (voice[band] + rest), 1e-4)


@audio_step
def _learn(model: BleedModel, k: int) -> None:
    """One step on the room tone, the spill and the paths of one microphone. Its owner's voice is their noise."""
    rows, tuning, paths = model.rows, model.tuning, model.paths
    mean, variance, sums, voices = lanes(paths.mean), lanes(paths.variance), lanes(paths.spill), lanes(model.voices)
    tone, spill, voice, spilling = lanes(rows.tone)[k], lanes(rows.spill)[k], lanes(rows.voice)[k], lanes(rows.spilling)
    unexplained, coupling, seconds = lanes(model.unexplained)[1], paths.coupling[k], np.float32(tuning.seconds)
    taps, silent = mean.shape[3], 1 - model.activity[0, k]
    reach = scratch((len(coupling), taps))
    for band in range(unexplained.shape[0]):
        error = unexplained[band, k]
        expected = voice[band + 1] + spill[band + 1] + tone[band + 1] + QUIET
        surprise, share = minimum(_power(error) / expected, OUTLIER), tone[band + 1] / expected
        tone[band + 1] *= 1 + seconds * (share * share * (surprise - 1) / TONE_SECONDS + TONE_RISE)
        for j in range(len(coupling)):
            if coupling[j]:
                ratio = _spill_ratio(sums[band, k, j], coupling[j])
                share = minimum(ratio * spilling[j, band + 1] / expected + 1e-6, 1)
                weight = share * share * seconds * silent
                kept = 1 - weight / SPILL_MEMORY_SECONDS
                sums[band, k, j, 0] = kept * sums[band, k, j, 0] + weight * ratio * surprise
                sums[band, k, j, 1] = kept * sums[band, k, j, 1] + weight
        if band >= mean.shape[0]:
            continue
        innovation = tuning.stride * maximum(expected, _power(error) / 2)
        for tap in range(taps):
            earlier = voices[band, _slot(model, tap)]
            for j in range(len(coupling)):
                if coupling[j]:
                    # The voice at a guessed pair may be one person's in stereo, so it teaches only in silence.
                    prior = coupling[j] * tuning.tap_prior[tap] * (silent if paths.guessed[k, j] else 1)
                    reach[j, tap] = variance[band, k, j, tap] * prior
                    innovation += reach[j, tap] * _power(earlier[j])
        precision = 1 / innovation
        for tap in range(taps):
            earlier = voices[band, _slot(model, tap)]
            for j in range(len(coupling)):
                if coupling[j]:
                    step, path, heard = reach[j, tap] * precision, mean[band, k, j, tap], earlier[j]
                    path[0] += step * (error[0] * heard[0] + error[1] * heard[1])
                    path[1] += step * (error[1] * heard[0] - error[0] * heard[1])
                    drift = _power(path) * (seconds / (DRIFT_SECONDS * coupling[j] * tuning.tap_prior[tap]))
                    variance[band, k, j, tap] = minimum(
                        variance[band, k, j, tap] * (1 - step * _power(heard)) + drift, 1
                    )


@audio_step
def step_bleed(model: BleedModel, given: np.ndarray, spectra: View, frame: int, out: View) -> None:
    """Take in one `frame` of `spectra`, and fill that frame of `out` with the bleed at each microphone.

    `given` ``(to, from)`` is the power of a voice at another microphone over that at its own, or `UNKNOWN`.
    """
    rows, channels = model.rows, len(given)
    if not _listen(model, spectra, frame):
        for band in range(spectra.shape[0]):
            for k in range(channels):
                out[band, frame, k, 0] = out[band, frame, k, 1] = 0
        return
    _couple(model, given)
    _subtract_echoes(model, spectra, frame)
    for _ in range(2):
        _take_voices(model, spectra, frame)
        for k in range(channels):
            _weigh_owner(model, k)
    _take_voices(model, spectra, frame)
    tone, spill, voice, unexplained = (
        lanes(rows.tone),
        lanes(rows.spill),
        lanes(rows.voice),
        lanes(model.unexplained)[1],
    )
    amplitude = lanes(rows.amplitude)
    for k in range(channels):
        for band in range(spectra.shape[0]):
            heard, rest = spectra[band, frame, k], unexplained[band, k]
            wanted = voice[k, band + 1] + tone[k, band + 1] + QUIET
            expected = wanted + spill[k, band + 1]
            # The Wiener gain alone would leave holes in the room tone wherever others speak.
            share, size = wanted / expected, amplitude[k, band + 1]
            hole = minimum(tone[k, band + 1] / (4 / np.pi * size * size + QUIET), 1) * (1 - share)
            gain = _within(sqrt(share * share + hole), rest, heard)
            out[band, frame, k, 0], out[band, frame, k, 1] = heard[0] - gain * rest[0], heard[1] - gain * rest[1]
            lanes(rows.lingering)[k, band + 1] = lanes(rows.spilling)[k, band + 1]
            lanes(rows.last_amplitude)[k, band + 1] = size
        if model.sounded[k] > model.tuning.window_frames:
            _learn(model, k)
        model.activity[1, k] = model.activity[0, k]
    model.frames[0] += 1


@kernel
def follow_bleed(model: BleedModel, given: np.ndarray, spectra: np.ndarray, out: np.ndarray) -> None:
    """`step_bleed` on every frame."""
    for frame in range(spectra.shape[1]):
        step_bleed(model, given, lanes(spectra), frame, lanes(out))
