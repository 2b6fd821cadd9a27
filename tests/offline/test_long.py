import numpy as np
import pytest

import rtbss
from rtbss.scoring import image_sdr
from tools.synthetic import scene

RATE = 8000


@pytest.fixture(scope="module")
def meeting():
    images = scene(3, 2, seconds=75, rate=RATE)
    images[0, 18 * RATE : 58 * RATE] = 0  # pauses for two whole pieces
    images[1, : 45 * RATE] = 0  # first speaks late
    return images


@pytest.mark.parametrize("sources", [None, 3])
def test_each_talker_keeps_one_stem_from_start_to_end(meeting, sources):
    result = rtbss.separate(meeting.sum(axis=0), RATE, sources)
    assert len(result.stems) == 3
    assert image_sdr(meeting, result.stems).min() > 8
    np.testing.assert_allclose(result.stems.sum(axis=0) + result.background, meeting.sum(axis=0), atol=1e-6)


def test_blocks_of_any_size_give_the_same_stems_in_bounded_parts(meeting):
    mix = meeting.sum(axis=0)
    parts = list(rtbss.separate_blocks(lambda: np.array_split(mix, 997), RATE, method="mask"))
    assert max(len(part.background) for part in parts) <= 31 * RATE
    whole = rtbss.separate(mix, RATE, method="mask")
    np.testing.assert_array_equal(np.concatenate([part.stems for part in parts], axis=1), whole.stems)
    assert sorted(parts[-1].profile.sources) == [0, 1, 2]


def test_digital_silence_costs_nothing():
    images = scene(3, 2, seconds=8, rate=RATE)
    gaps = np.repeat([0, 4 * RATE + 77, 8 * RATE], [55 * RATE, 60 * RATE + 5, 9 * RATE])
    padded = np.insert(images, gaps, 0, axis=1)
    plain, result = (rtbss.separate(truth.sum(axis=0), RATE) for truth in (images, padded))
    assert image_sdr(padded, result.stems).mean() > image_sdr(images, plain.stems).mean() - 0.5
    assert not result.stems[:, : 54 * RATE].any()
