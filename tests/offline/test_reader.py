import numpy as np
import pytest
import soundfile

import rtbss
from tools.synthetic import scene

RATE = 8000


@pytest.fixture(scope="module")
def mix():
    return scene(2, 2, seconds=2, rate=RATE).sum(axis=0)


@pytest.mark.parametrize("passes", [[17, 0, 0], [17, 17, 0], [17, 16, 17], [17, 17, 30]])
def test_a_reader_that_does_not_start_anew_is_refused(mix, passes):
    lengths = iter(passes)
    with pytest.raises(rtbss.InputError, match="anew on every call"):
        list(rtbss.separate_blocks(lambda: [mix] * next(lengths), RATE, method="mask"))


def test_blocks_in_place_of_a_reader_are_refused(mix):
    with pytest.raises(rtbss.InputError, match="must be a function"):
        list(rtbss.separate_blocks([mix], RATE))


@pytest.mark.parametrize("dtype", ["int16", "int32"])
def test_integers_are_scaled_as_soundfile_does(mix, tmp_path, dtype):
    soundfile.write(tmp_path / "mix.wav", mix, RATE, "PCM_16")
    whole, real = (soundfile.read(tmp_path / "mix.wav", dtype=each)[0] for each in (dtype, "float32"))
    for run in (lambda audio: rtbss.separate(audio, RATE), lambda audio: rtbss.Separator(RATE, 2).process(audio)):
        np.testing.assert_array_equal(run(whole).stems, run(real).stems)
        np.testing.assert_array_equal(run(whole).background, run(real).background)


def test_unsigned_samples_rest_at_half_their_range():
    out = rtbss.Separator(RATE, 2).process(np.full((200, 2), [128, 192], np.uint8))
    assert out.background[-1].tolist() == [0, 0.5]


def test_integers_without_a_full_scale_are_refused(mix):
    with pytest.raises(rtbss.InputError, match="int64 has no known full scale"):
        rtbss.separate((1000 * mix).astype(np.int64), RATE)
