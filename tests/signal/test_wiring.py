import numpy as np
import pytest

from rtbss.signal.edges import level_steps, rewired_at, sharpened
from rtbss.signal.wiring import Wiring
from tests.conversations import NARROW, SETUPS, conversation
from tools.mishaps import MISHAPS, NOISES

seeds = pytest.mark.parametrize("seed", range(4))


def watched(talk, level=1):
    wiring = Wiring(talk.noise.shape[1], talk.rate)
    return wiring.add(level * talk.mix), wiring.unrelated()


def plain():
    return conversation(1, rate=NARROW)


@pytest.mark.parametrize(("name", "seconds"), [("muted", [8, 12]), ("late", [8]), ("gain", [8]), ("slip", [8])])
def test_a_change_is_found_on_its_channel_and_placed_in_time(name, seconds):
    talk = MISHAPS[name](plain(), 8)
    changes, unrelated = watched(talk)
    assert [change.channel for change in changes] == [3] * len(seconds)
    placed = [rewired_at(talk.mix, frame, NARROW // 2, channel) / NARROW for frame, channel in changes]
    assert placed == pytest.approx(seconds, abs=0.02)
    assert not unrelated


@pytest.mark.parametrize("level", [1, 1e-25, 1e20])
def test_a_loopback_is_unrelated(level):
    assert watched(MISHAPS["loopback"](plain(), 8), level) == ([], [4])


@pytest.mark.parametrize(("setup", "people"), SETUPS)
def test_nothing_is_found_in_a_clean_conversation(setup, people):
    assert watched(conversation(0, setup, people)) == ([], [])


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_no_change(name):
    assert watched(NOISES[name](plain())) == ([], [])


@seeds
def test_a_loud_passage_is_found_to_the_sample(seed):
    rng = np.random.default_rng(seed)
    audio = rng.standard_normal((8 * NARROW, 2))
    start, stop = rng.integers(2 * NARROW, 3 * NARROW), rng.integers(5 * NARROW, 6 * NARROW)
    assert level_steps(audio, NARROW) == []
    audio[start:stop] *= 100
    assert level_steps(audio, NARROW) == pytest.approx([start, stop], abs=1)


@seeds
def test_an_edge_moves_to_a_plain_difference_and_stays_without_one(seed):
    rng = np.random.default_rng(seed)
    audio, edge = rng.standard_normal((4000, 2)), rng.integers(1600, 2400)
    assert sharpened(audio, 2000, 500) == 2000
    audio[:edge, 1] = audio[:edge, 0]
    assert sharpened(audio, 2000, 500) == pytest.approx(edge, abs=2)
