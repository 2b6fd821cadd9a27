"""One frame from start to end. Files and streams run this same step."""

import numpy as np

from rtbss.kernels.jit import audio_step, kernel
from rtbss.kernels.lanes import View, lanes, minimum, sqrt, total
from rtbss.models.bleed.paths import couple, learn_paths, learn_spill
from rtbss.models.bleed.state import BleedModel, expected_power
from rtbss.models.bleed.tone import learn_tone, listen
from rtbss.models.bleed.voices import expect_guests, guess_voices, mean_power, take_voices, weigh_voice, within

ROUNDS = 2  # in which the voices of one frame are taken out of each other


@audio_step
def step_bleed(model: BleedModel, coupling: np.ndarray, spectra: View, guests: View, frame: int, out: View) -> None:
    """Take in one `frame` of `spectra`, and fill that frame of `out` with the bleed at each microphone.

    `coupling` ``(to, from)`` is the power of a voice at another microphone over that at its own, or `UNKNOWN`.
    `guests` is the bleed that has been subtracted from `spectra` already.
    """
    if not listen(model, spectra, frame):
        for band in range(spectra.shape[0]):
            for k in range(len(coupling)):
                out[band, frame, k, 0] = out[band, frame, k, 1] = 0
        return
    couple(model, coupling)
    expect_guests(model, guests, frame)
    guess_voices(model, spectra, frame)
    take_voices(model, spectra, frame)
    for _ in range(ROUNDS):
        for k in range(len(coupling)):
            weigh_voice(model, k)
        take_voices(model, spectra, frame)
    for k in range(len(coupling)):
        _filter(model, k, spectra, frame, out)
        if model.sounded[k] > model.tuning.window_frames:  # digital silence may be a mute, and teaches nothing
            learn_paths(model, k)
            learn_spill(model, k)
            learn_tone(model, k)
    _remember(model)


@audio_step
def _filter(model: BleedModel, k: int, spectra: View, frame: int, out: View) -> None:
    rows = model.rows
    spill, tone, amplitude = lanes(rows.spill)[k], lanes(rows.tone)[k], lanes(rows.amplitude)[k]
    taken = 1 if total(tone[1]) > 0 else 0  # until the room tone is known, it would go with the bleed
    for band in range(spectra.shape[0]):
        heard, residual = spectra[band, frame, k], lanes(model.residual)[band, k]
        spilled = spill[band + 1] / expected_power(rows, k, band)
        # The Wiener gain alone would leave holes in the room tone wherever others speak.
        hole = minimum(tone[band + 1] / mean_power(amplitude[band + 1]), 1) * spilled
        gain = within(sqrt((1 - spilled) * (1 - spilled) + hole), residual, heard)
        for part in range(2):
            out[band, frame, k, part] = taken * (heard[part] - gain * residual[part])


@audio_step
def _remember(model: BleedModel) -> None:
    rows = model.rows
    for k in range(len(model.activity)):
        model.last_activity[k] = model.activity[k]
        for band in range(rows.amplitude.shape[1]):
            lanes(rows.last_amplitude)[k, band] = lanes(rows.amplitude)[k, band]
            lanes(rows.last_spilling)[k, band] = lanes(rows.spilling)[k, band]
    model.frames[0] += 1


@kernel
def follow_bleed(
    model: BleedModel, coupling: np.ndarray, spectra: np.ndarray, guests: np.ndarray, out: np.ndarray
) -> None:
    """`step_bleed` on every frame."""
    for frame in range(spectra.shape[1]):
        step_bleed(model, coupling, lanes(spectra), lanes(guests), frame, lanes(out))
