"""When a track's own talker speaks, roughly, and whether tracks are one conversation."""

import itertools
from collections.abc import Iterable

import numpy as np

from rtbss.signal.alignment.guide import GUIDE_RATE, Guide, stretches

CELL_SECONDS = 0.25
OWN_VOICE = 10 ** (-15 / 10)  # of the loud cells' power
OVER_NOISE = 10 ** (6 / 10)  # times the quiet cells' power
TAKING_TURNS = 0.75  # of the overlap that chance gives; conversations have 0.3 to 0.65, and two halves about 1


def speech(guide: Guide) -> np.ndarray:
    """For each cell, whether it is loud for this track. None is in silence or in steady noise."""
    cell = round(CELL_SECONDS * GUIDE_RATE)
    blocks = (block.reshape(-1, cell, guide.channels) for block in stretches(guide, 256 * cell))
    powers = np.concatenate([block.var(axis=1).sum(axis=1) for block in blocks])[: max(1, len(guide) // cell)]
    quiet, loud = np.quantile(powers, [0.05, 0.97])
    return powers > max(OWN_VOICE * loud, OVER_NOISE * quiet)


def take_turns(guides: Iterable[Guide]) -> bool:
    """Whether the speech in tracks that start together dovetails. It does if only one has any."""
    speaks = [speech(guide) for guide in guides]
    cells = min(map(len, speaks))
    pairs = list(itertools.combinations([each[:cells] for each in speaks], 2))
    together = sum(np.mean(first & second) for first, second in pairs)
    return bool(together <= TAKING_TURNS * sum(first.mean() * second.mean() for first, second in pairs))
