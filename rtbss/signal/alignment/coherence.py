"""Whether two tracks share any sound just as they lie, be it too brief, faint or narrow to set a clock by."""

import numpy as np
from scipy import fft

from rtbss.signal.alignment.guide import Guide, windows

WINDOW, HOP = 256, 128
BATCH = 1024  # windows at a time
SHIFTS = 0, 17, -29, 43, -61  # in hops. All but the first show what a hum explains, which fits at any shift
CHANCE = 6.0  # times its mean, which one bin in 400 passes
EVIDENCE = 25.0  # summed over the bins, beyond chance; trades faint sound against two voices that meet on one pitch
LEVEL_WINDOW = 768  # long enough for a hum's level not to ripple
TOGETHER = 0.6  # how well the changes of two levels must correlate; 5 s of unrelated sound may come close


def share_sound(first: Guide, second: Guide) -> bool:
    """By their levels, which tell a played tone from a hum; or by their phases, which show far fainter sound."""
    ours, theirs = _level_changes(first, len(first)), _level_changes(second, len(first))
    return bool(ours @ theirs > TOGETHER * np.linalg.norm(ours) * np.linalg.norm(theirs)) or _cohere(first, second)


def _level_changes(guide: Guide, frames: int) -> np.ndarray:
    """Limited, so that one edit in both tracks does not decide."""
    batches = (windows(guide, start, BATCH, LEVEL_WINDOW, HOP) for start in range(0, frames, BATCH * HOP))
    levels = np.log(np.concatenate([np.square(batch).sum(axis=(1, 2)) for batch in batches]) + 1e-30)[: frames // HOP]
    return np.tanh(levels[2:] - levels[:-2])


def _cohere(first: Guide, second: Guide) -> bool:
    """Whether some two of their channels keep one difference of phase in some bins."""
    margin = max(map(abs, SHIFTS))
    sums = np.zeros((len(SHIFTS), WINDOW // 2 + 1, first.channels, second.channels), complex)
    spreads = np.zeros(sums.shape)
    for start in range(0, len(first), BATCH * HOP):
        ours = _spectra(first, start, BATCH).conj()
        theirs = _spectra(second, start - margin * HOP, BATCH + 2 * margin).transpose(0, 2, 1)
        powers = np.abs(ours) ** 2, np.abs(theirs) ** 2
        for row, shift in enumerate(SHIFTS):
            near = slice(margin + shift, margin + shift + BATCH)
            sums[row] += ours @ theirs[:, near]
            spreads[row] += powers[0] @ powers[1][:, near]
    fits = np.abs(sums) ** 2 / (spreads + 1e-30)  # 1 on average if the phases are random
    beyond_chance = np.maximum(fits[0] / np.maximum(fits[1:].mean(axis=0), 1) - CHANCE, 0)
    return bool(beyond_chance.sum(axis=0).max() > EVIDENCE)


def _spectra(guide: Guide, start: int, count: int) -> np.ndarray:
    """``(bins, channels, windows)``, compressed so that a few loud windows do not outvote the rest."""
    spectra = np.ascontiguousarray(fft.rfft(windows(guide, start, count, WINDOW, HOP)).T)
    return spectra / np.sqrt(np.abs(spectra) + np.float32(1e-20))
