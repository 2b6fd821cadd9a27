"""Which of a recording's people were in an earlier one, by their seats and their voices."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy  # which imports `optimize` only if it is used

from rtbss.limits import MAX_SOURCES
from rtbss.sources.people import Sketch
from rtbss.sources.places import Place
from rtbss.sources.signatures import RoomSound

KNOWN_AGAIN = 2.0  # nats for a second stem to be a known person too: lower heals more splits, and joins neighbours


def odds_of_one(places: Sequence[Place], room: RoomSound) -> np.ndarray:
    """The log odds that each two are one person, by where they are and how they sound, whenever they were heard."""
    if not room.covariance.any():  # a panned mix has no room to tell its sources from
        room = RoomSound(room.covariance + np.eye(room.covariance.shape[1], dtype=np.float32))
    return Sketch.of(places, np.zeros((2, len(places), len(places))), room.basis(room.channels())).same_person_again()


def recognise(found: Mapping[int, Place], known: Mapping[int, Place], room: RoomSound) -> dict[int, int]:
    """For each stem that was `found`: its person's among those `known`, or the lowest free one while there is one."""
    if not found:
        return {}
    here, before = list(found), list(known)
    odds = odds_of_one([*found.values(), *known.values()], room)[: len(here), len(here) :]
    pairs = zip(*scipy.optimize.linear_sum_assignment(np.maximum(odds, 0), maximize=True), strict=True)
    stems = {here[row]: before[column] for row, column in pairs if odds[row, column] > 0}
    for stem, own_odds in zip(here, odds, strict=True):
        if stem not in stems and own_odds.max(initial=-np.inf) > KNOWN_AGAIN:
            stems[stem] = before[own_odds.argmax()]
    newcomers = [stem for stem in here if stem not in stems]
    return stems | dict(zip(newcomers, (stem for stem in range(MAX_SOURCES) if stem not in known), strict=False))
