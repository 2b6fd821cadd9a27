import numpy as np
import pytest

from rtbss.signal.channels import ChannelMeter, Channels, products_of

RATE = 8000


@pytest.fixture
def pair():
    return np.random.default_rng(0).standard_normal((2, RATE))


def test_dead_and_copied_channels_are_faults_unless_a_filter_explains_them(pair):
    a, b = pair
    audio, filters = np.stack([0 * a, a, b, a], axis=1), np.random.default_rng(1).standard_normal((2, 4, 10))
    channels = Channels.of(audio, RATE, products_of(filters))
    assert channels.kept.tolist() == [1, 2]
    assert channels.spread.tolist() == [[0, 0], [1, 0], [0, 1], [1, 0]]
    filters[0, 3], filters[1, 0] = filters[0, 1], 0
    assert Channels.of(audio, RATE, products_of(filters)).kept.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("responses", [None, np.eye(4)[None]])
def test_a_copy_at_half_gain_is_left_out_and_a_faint_channel_is_not(pair, responses):
    a, b = pair
    audio = np.stack([a, -0.5 * a + 0.2, b * 10 ** (-52 / 20), b[::-1] * 10 ** (-58 / 20)], axis=1)
    channels = Channels.of(audio, RATE, responses)
    assert channels.kept.tolist() == [0, 2]
    np.testing.assert_allclose(channels.without_offset(audio), (audio - audio.mean(axis=0)) * [1, 1, 1, 0], atol=1e-5)


def test_meters_add_up(pair):
    first, second = ChannelMeter(2, RATE), ChannelMeter(2, RATE)
    first.add(pair.T[:4000] * [1, 0])
    second.add(pair.T[4000:])
    both = (first + second).channels()
    assert first.channels().kept.tolist() == [0]
    first.add(pair.T[4000:])
    np.testing.assert_allclose(both.gains * both.level, first.channels().gains * first.channels().level)
