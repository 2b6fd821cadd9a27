import numpy as np
import pytest

from rtbss.signal.microphones import StrongestMicrophones

RATE = 16_000


def follow(image, cuts=()):
    follower = StrongestMicrophones(RATE, 1, image.shape[1])
    return np.concatenate([follower.process(block[None]) for block in np.split(image, cuts)])[:, 0]


def sound(seconds, gains_db, seed=0):
    noise = np.random.default_rng(seed).standard_normal((round(seconds * RATE), len(gains_db)))
    return (0.1 * noise * 10 ** (np.array(gains_db) / 20)).astype(np.float32)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
@pytest.mark.parametrize(("gains_db", "expected"), [([0, 1, -9], 0), ([0, 1, 5], 2), ([-20, 0, -20], 1)])
def test_the_first_microphone_is_used_unless_another_is_clearly_louder(gains_db, expected, scale):
    image = np.concatenate([np.zeros((RATE, 3), np.float32), scale * sound(1, gains_db)])
    settled = RATE + RATE // 10
    np.testing.assert_array_equal(follow(image)[settled:], image[settled:, expected])


def test_a_talker_who_moves_changes_microphone_in_a_pause_and_not_before():
    image = np.concatenate([sound(1, [0, -9]), sound(4, [-9, 0]), sound(0.3, [-40, -40]), sound(1, [-9, 0])])
    heard = follow(image)
    np.testing.assert_array_equal(heard[: 5 * RATE], image[: 5 * RATE, 0])
    np.testing.assert_array_equal(heard[-RATE:], image[-RATE:, 1])


def test_a_sound_that_never_pauses_glides_over():
    image = np.concatenate([np.tile([1, 0.1], (RATE, 1)), np.tile([0.1, 1], (12 * RATE, 1))])
    heard = follow(image)[RATE:]
    assert (heard[0], heard[-1]) == pytest.approx((0.1, 1))
    assert np.abs(np.diff(heard)).max() < 1 / RATE


@pytest.mark.parametrize("seed", range(3))
def test_the_block_size_makes_no_difference(seed):
    rng = np.random.default_rng(seed)
    image = np.concatenate([sound(0.3, rng.uniform(-10, 0, 3) - 50 * (k % 2) + 2 * k, k) for k in range(9)])
    np.testing.assert_allclose(follow(image, np.sort(rng.choice(len(image), 500))), follow(image), atol=1e-7)


def test_a_stem_on_one_microphone_alone_is_whole_from_its_first_sample():
    tracks = np.random.default_rng(0).standard_normal((3, 800, 3)).astype(np.float32) * np.eye(3, dtype=bool)[:, None]
    tracks[:, :30] = 0
    assert np.array_equal(StrongestMicrophones(8000, 3, 3).process(tracks), tracks.sum(axis=0))
