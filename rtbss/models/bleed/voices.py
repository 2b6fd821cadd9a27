"""Each owner's voice in one frame: whether it sounds, its variance, and its spectrum."""

import numpy as np

from rtbss.kernels import tiles
from rtbss.kernels.blur import across_bins, extend
from rtbss.kernels.jit import audio_step, inline
from rtbss.kernels.lanes import View, lanes, log2, maximum, minimum, scratch, spread, sqrt, total
from rtbss.models.bleed.paths import spill_at, subtract_taps
from rtbss.models.bleed.state import OUTLIER, QUIET, BleedModel, power_of, slot

DOMINANCE = 4.0  # times the power that the others would couple in, at which a point is at first half the owner's
CLEARLY_OWN = 4.6  # the log2 of the power over that of spill and tone, from which a point shows the owner to sound
EVIDENCE = 0.07  # the mean excess over that at which they probably do; more clips soft words
ECHO_SECONDS = 0.1  # in which an owner's activity may fall to 1/e
LEAST_ACTIVITY = 0.003  # lets a sound of a few bins through
VOICE_SECONDS, SPILL_SECONDS = 0.007, 0.03  # over which a voice's amplitude is smoothed, and it goes on spilling
LEFT_OF_GUESTS = 0.7  # of the power that was separated; more also takes an owner who speaks over them
LEAST_GAIN = 1e-4  # keeps what is multiplied by it among float32's normal numbers


@inline
def within(gain: View, residual: View, heard: View) -> View:
    """A `gain` that leaves little more than was `heard`.

    A gate or an edit may have taken the bleed out already, and then its prediction must not be put in. This also
    keeps the voices, which are predicted from each other, from feeding back.
    """
    return minimum(gain, sqrt(OUTLIER * power_of(heard) / (power_of(residual) + QUIET * QUIET)))


@inline
def mean_power(amplitude: View) -> View:
    """Of a complex Gaussian with this mean amplitude."""
    return 4 / np.pi * amplitude * amplitude + QUIET


@audio_step
def expect_guests(model: BleedModel, guests: View, frame: int) -> None:
    """`guests` were subtracted from the frame, and some of them is left."""
    spare, left = lanes(model.rows.spare), lanes(model.rows.guests)
    for k in range(left.shape[0]):
        for band in range(guests.shape[0]):
            spare[k, band + 1] = power_of(guests[band, frame, k])
        extend(spare[k])
        for band in range(1, guests.shape[0] + 1):
            left[k, band] = LEFT_OF_GUESTS * across_bins(spare[k], band, model.tuning.voice_blur)


@audio_step
def guess_voices(model: BleedModel, spectra: View, frame: int) -> None:
    """Take out what earlier frames predict, and give each point to the microphone that dominates it."""
    without_echoes, residual, coupling = lanes(model.without_echoes), lanes(model.residual), model.paths.coupling
    spare, gain, bands, channels = lanes(model.rows.spare), lanes(model.rows.gain), spectra.shape[0], len(coupling)
    for band in range(bands):
        for k in range(channels):
            point = without_echoes[band, k]
            subtract_taps(model, band, k, 1, len(model.tuning.tap_prior), spectra[band, frame, k], point)
            residual[band, k, 0], residual[band, k, 1], spare[k, band + 1] = point[0], point[1], power_of(point)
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
            odds = minimum(DOMINANCE * coupled / power[k], LEAST_GAIN**-0.5)
            gain[k, band] = 1 / (1 + odds * odds)


@audio_step
def take_voices(model: BleedModel, spectra: View, frame: int) -> None:
    """Each owner's spectrum under the present gains, and the power with which it spills."""
    rows, voices, residual = model.rows, lanes(model.voices), lanes(model.residual)
    gain, spare, spilling, last = lanes(rows.gain), lanes(rows.spare), lanes(rows.spilling), lanes(rows.last_spilling)
    now, kept = slot(model, 0), np.exp(-model.tuning.seconds / SPILL_SECONDS)
    for k in range(gain.shape[0]):
        for band in range(residual.shape[0]):
            share = within(gain[k, band + 1], residual[band, k], spectra[band, frame, k])
            real, imag = share * residual[band, k, 0], share * residual[band, k, 1]
            if band < voices.shape[0]:
                voices[band, now, k, 0], voices[band, now, k, 1] = real, imag
            spare[k, band + 1] = real * real + imag * imag
        extend(spare[k])
        for band in range(1, residual.shape[0] + 1):
            power = across_bins(spare[k], band, model.tuning.spill_blur) + QUIET
            spilling[k, band] = power + kept * maximum(last[k, band] - power, 0)


@audio_step
def weigh_voice(model: BleedModel, k: int) -> None:
    """Subtract the others' present voices from microphone k, and find its owner's activity, variance and gain."""
    rows, tuning, residual = model.rows, model.tuning, lanes(model.residual)
    voice, spill, tone, gain = lanes(rows.voice)[k], lanes(rows.spill)[k], lanes(rows.tone)[k], lanes(rows.gain)[k]
    size, excess = lanes(rows.spare)[k], lanes(rows.other_spare)[k]
    for band in range(residual.shape[0]):
        subtract_taps(model, band, k, 0, 1, lanes(model.without_echoes)[band, k], residual[band, k])
        power, spill[band + 1] = power_of(residual[band, k]), spill_at(model, band, k)
        size[band + 1], excess[band + 1] = sqrt(power), power / (spill[band + 1] + tone[band + 1] + QUIET)
    extend(size)
    extend(excess)
    active = model.activity[k] = _activity(model, k, excess)
    amplitude, last = lanes(rows.amplitude)[k], lanes(rows.last_amplitude)[k]
    kept = np.exp(-tuning.seconds / VOICE_SECONDS)
    for band in range(1, residual.shape[0] + 1):
        amplitude[band] = kept * last[band] + (1 - kept) * across_bins(size, band, tuning.voice_blur)
        power, rest = mean_power(amplitude[band]), spill[band] + tone[band] + QUIET
        # Two steps toward the likeliest variance, from all of the power.
        variance = power * (power / (power + rest))
        share = variance / (variance + rest)
        voice[band] = maximum(active * share * share, LEAST_GAIN) * power
        gain[band] = maximum(voice[band] / (voice[band] + rest), LEAST_GAIN)


@inline
def _activity(model: BleedModel, k: int, excess: View) -> float:
    """All bins decide together, from how far their power is above what the others and the room account for."""
    tuning, clear = model.tuning, spread(0)
    for band in range(1, tuning.voting_bands + 1):
        clear += maximum(log2(across_bins(excess, band, tuning.voice_blur) + 1e-9) - CLEARLY_OWN, 0)
    odds = (total(clear) / (tuning.voting_bands * tiles.WIDTH * EVIDENCE)) ** 4
    return max(odds / (1 + odds), model.last_activity[k] * np.exp(-tuning.seconds / ECHO_SECONDS), LEAST_ACTIVITY)
