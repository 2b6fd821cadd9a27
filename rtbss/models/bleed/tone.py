"""Each microphone's room tone."""

import numpy as np

from rtbss.kernels.blur import across_bins, extend
from rtbss.kernels.jit import audio_step
from rtbss.kernels.lanes import View, lanes, minimum, spread, total
from rtbss.models.bleed.state import OUTLIER, QUIET, BleedModel, expected_power, power_of

TONE_SECONDS, TONE_RISE = 0.5, 0.1  # of pauses that it is averaged over, and nepers a second without any
LEVEL_SECONDS, ABOVE_LEVEL = 0.05, 5.0  # over which the input's level is taken, and how far the tone may pass that
LOUD = 1e24  # a frame's power, past which float32 would overflow


@audio_step
def listen(model: BleedModel, spectra: View, frame: int) -> bool:
    """Follow each channel's level, which is all that is known of its tone at first. False if the frame is no sound."""
    level, tone, power = lanes(model.rows.level), lanes(model.rows.tone), lanes(model.rows.spare)
    tuning, bands = model.tuning, spectra.shape[0]
    for k in range(len(model.sounded)):
        summed = spread(0)
        for band in range(bands):
            power[k, band + 1] = power_of(spectra[band, frame, k])
            summed += power[k, band + 1]
        if not total(summed) < LOUD:
            return False
        extend(power[k])
        model.sounded[k] = model.sounded[k] + 1 if total(summed) > QUIET else 0
        settled, known = model.sounded[k] > tuning.window_frames, total(tone[k, 1]) > 0
        step = 1 - np.exp(-tuning.seconds / LEVEL_SECONDS) if settled else 1
        for band in range(1, bands + 1):
            level[k, band] += step * (across_bins(power[k], band, tuning.voice_blur) + QUIET - level[k, band])
            if settled:
                tone[k, band] = minimum(tone[k, band], ABOVE_LEVEL * level[k, band]) if known else level[k, band]
    return True


@audio_step
def learn_tone(model: BleedModel, k: int) -> None:
    """A step toward the residual's power, as far as the tone is what a point holds."""
    tone, residual = lanes(model.rows.tone)[k], lanes(model.residual)
    for band in range(residual.shape[0]):
        expected = expected_power(model.rows, k, band)
        surprise, share = minimum(power_of(residual[band, k]) / expected, OUTLIER), tone[band + 1] / expected
        tone[band + 1] *= 1 + model.tuning.seconds * (share * share * (surprise - 1) / TONE_SECONDS + TONE_RISE)
