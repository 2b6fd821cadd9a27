import numpy as np
import pytest

from rtbss.signal.channels import Channels
from rtbss.sources.owners import Owners
from rtbss.sources.places import Place
from rtbss.sources.signatures import BANDS, RoomSound

SEATED = [([0, -18, -16, -17], 1300), ([-15, 0, -18, -16], 1300), ([-11, -16, 0, -12], 300), ([-16, -15, -17, 0], 800)]


def owners_of(people, gains_db=(0, 0, 0, 0)):
    """From each one's levels in dB, and their events."""
    gains = 10 ** (np.array(gains_db) / 10)

    def scatter(power):
        return np.tile(np.diag(power * gains), (BANDS, 1, 1)).astype(np.complex64)

    powers = [10 ** (np.array(levels) / 10) for levels, _ in people]
    room = RoomSound(scatter(np.average(powers, axis=0, weights=[events for _, events in people]) + 0.1))
    places = [
        Place(np.stack([scatter(power)] * 2), np.ones((2, BANDS)), events)
        for power, (_, events) in zip(powers, people, strict=True)
    ]
    return Owners.of(places, room, Channels(np.arange(4), np.arange(4), np.sqrt(gains), 1.0))


@pytest.mark.parametrize("seed", range(10))
def test_gains_and_blends_of_two_change_no_owner(seed):
    rng = np.random.default_rng(seed)
    blends = [(rng.permutation([0, -3, -19, -24]), 6) for _ in range(3)]
    owners = owners_of(SEATED + blends, rng.uniform(-15, 15, 4))
    assert owners.by_channel() == ((0,), (1,), (2,), (3,))
    assert not owners.guests.any()


def test_someone_who_seldom_speaks_keeps_their_microphone():
    assert owners_of([*SEATED[:3], (SEATED[3][0], 5)]).by_channel() == ((0,), (1,), (2,), (3,))


def test_someone_whom_all_hear_alike_is_a_guest_on_one_channel():
    owners = owners_of([*SEATED, ([0, -1, -3, -2], 200)])
    assert owners.guests.tolist() == [False] * 4 + [True]
    assert owners.keeps[4].sum() == 1
