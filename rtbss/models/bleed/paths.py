"""How each voice reaches the other microphones: a path that a Kalman filter follows, and the spill that it leaves."""

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.jit import audio_step, inline
from rtbss.kernels.lanes import View, lanes, log2, maximum, minimum, scratch, total
from rtbss.models.bleed.state import OUTLIER, QUIET, BleedModel, Paths, expected_power, power_of, slot

UNKNOWN = -1.0  # the coupling from a microphone whose owner has not been found
GUESSED_COUPLING = 0.03  # at equal gains; more takes a stereo pair for bleed, less leaves a panel's first words
GUESSED_GAIN = 2.0  # the most that room tones are believed about gains, as hiss or a gate may mislead
GREATEST_COUPLING = 0.1  # at equal gains; more takes a voice from its own microphone if an owner is mistaken
CHANGED = 10.0  # the factor by which a coupling must change for its pair to start anew
DRIFT_SECONDS = 60.0  # in which a path changes by its own size; shorter follows heads, and chance too
SPILL_PRIOR_SECONDS, SPILL_MEMORY_SECONDS = 0.03, 4.0  # that the coupling is worth, and of bleed that is remembered


@audio_step
def couple(model: BleedModel, given: np.ndarray) -> None:
    """Take the `given` couplings, and guess the unknown ones. Too small a guess only leaves bleed."""
    paths, tone, bands = model.paths, lanes(model.rows.tone), model.tuning.voting_bands
    log_tones = scratch(len(given))
    for k in range(len(given)):
        log_tones[k] = 0
        for band in range(1, bands + 1):
            log_tones[k] += log2(tone[k, band] + QUIET) / (bands * tiles.WIDTH)
    for k in range(len(given)):
        for j in range(len(given)):
            gain = 2 ** total(log_tones[k] - log_tones[j])
            coupling = min(given[k, j], GREATEST_COUPLING * max(gain, 1))
            if coupling == UNKNOWN:
                coupling = GUESSED_COUPLING * min(gain, GUESSED_GAIN)
                coupling = min(coupling, GREATEST_COUPLING / given[j, k]) if given[j, k] > 0 else coupling
            before, paths.coupling[k, j], paths.guessed[k, j] = paths.coupling[k, j], coupling, given[k, j] == UNKNOWN
            if coupling > CHANGED * before or before > CHANGED * coupling:
                _forget(paths, k, j)


@inline
def _forget(paths: Paths, k: int, j: int) -> None:
    mean, variance, spill = lanes(paths.mean), lanes(paths.variance), lanes(paths.spill)
    for band in range(spill.shape[0]):
        spill[band, k, j, 0] = spill[band, k, j, 1] = 0
    for band in range(mean.shape[0]):
        for tap in range(mean.shape[3]):
            mean[band, k, j, tap, 0] = mean[band, k, j, tap, 1] = 0
            variance[band, k, j, tap] = 1


@inline
def subtract_taps(model: BleedModel, band: int, k: int, first: int, stop: int, point: View, out: View) -> None:
    """``out = point`` less what these taps predict at microphone k."""
    mean, voices, real, imag = lanes(model.paths.mean), lanes(model.voices), point[0], point[1]
    for tap in range(first, stop if band < mean.shape[0] else first):
        earlier = voices[band, slot(model, tap)]
        for j in range(mean.shape[2]):
            if model.paths.coupling[k, j]:
                path, voice = mean[band, k, j, tap], earlier[j]
                real -= path[0] * voice[0] - path[1] * voice[1]
                imag -= path[0] * voice[1] + path[1] * voice[0]
    out[0], out[1] = real, imag


@inline
def _spill_ratio(sums: View, coupling: float) -> View:
    return (sums[0] + np.float32(SPILL_PRIOR_SECONDS) * coupling) / (sums[1] + SPILL_PRIOR_SECONDS)


@inline
def spill_at(model: BleedModel, band: int, k: int) -> View:
    """Its variance at microphone k."""
    sums, spilling, summed = lanes(model.paths.spill), lanes(model.rows.spilling), lanes(model.rows.guests)[k, band + 1]
    for j, coupling in enumerate(model.paths.coupling[k]):
        if coupling:
            summed += _spill_ratio(sums[band, k, j], coupling) * spilling[j, band + 1]
    return summed


@audio_step
def learn_spill(model: BleedModel, k: int) -> None:
    """Only while the owner is silent, or some of their voice would be taken for spill."""
    spilling, residual = lanes(model.rows.spilling), lanes(model.residual)
    seconds = np.float32(model.tuning.seconds * (1 - model.activity[k]))
    for band in range(residual.shape[0]):
        expected = expected_power(model.rows, k, band)
        surprise = minimum(power_of(residual[band, k]) / expected, OUTLIER)
        for j, coupling in enumerate(model.paths.coupling[k]):
            if coupling:
                sums = lanes(model.paths.spill)[band, k, j]
                ratio = _spill_ratio(sums, coupling)
                share = minimum(ratio * spilling[j, band + 1] / expected + 1e-6, 1)
                weight = share * share * seconds
                kept = 1 - weight / SPILL_MEMORY_SECONDS
                sums[0], sums[1] = kept * sums[0] + weight * ratio * surprise, kept * sums[1] + weight


@audio_step
def learn_paths(model: BleedModel, k: int) -> None:
    """One Kalman step on every tap toward microphone k. The owner's voice is a part of its noise."""
    tuning, paths, coupling = model.tuning, model.paths, model.paths.coupling[k]
    mean, variance, voices = lanes(paths.mean), lanes(paths.variance), lanes(model.voices)
    taps, silent, pace = mean.shape[3], 1 - model.activity[k], np.float32(tuning.seconds / DRIFT_SECONDS)
    doubt = scratch((len(coupling), taps))
    for band in range(mean.shape[0]):
        error = lanes(model.residual)[band, k]
        # Frames closer than the taps say the same thing several times.
        innovation = tuning.stride * maximum(expected_power(model.rows, k, band), power_of(error) / 2)
        for tap in range(taps):
            earlier = voices[band, slot(model, tap)]
            for j in range(len(coupling)):
                if coupling[j]:
                    # A guessed pair may be one person in stereo, so it teaches only while this side is silent.
                    prior = coupling[j] * tuning.tap_prior[tap] * (silent if paths.guessed[k, j] else 1)
                    doubt[j, tap] = variance[band, k, j, tap] * prior
                    innovation += doubt[j, tap] * power_of(earlier[j])
        precision = 1 / innovation
        for tap in range(taps):
            earlier = voices[band, slot(model, tap)]
            for j in range(len(coupling)):
                if coupling[j]:
                    step, path, voice = doubt[j, tap] * precision, mean[band, k, j, tap], earlier[j]
                    path[0] += step * (error[0] * voice[0] + error[1] * voice[1])
                    path[1] += step * (error[1] * voice[0] - error[0] * voice[1])
                    drift = power_of(path) * (pace / (coupling[j] * tuning.tap_prior[tap]))
                    left = variance[band, k, j, tap] * (1 - step * power_of(voice))
                    variance[band, k, j, tap] = minimum(left + drift, 1)
