import io

import numpy as np
import pytest

from rtbss import InputError
from rtbss.files import RawInput
from tests.recordings import RATE, mixture

TYPES = {"f32le": "<f4", "s16le": "<i2", "s32le": "<i4", "s16be": ">i2"}
SILENCE = np.zeros((RATE, 2))


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return super().read1(1001)


def read(audio, actual, stated):
    kind = np.dtype(TYPES[actual])
    samples = audio if kind.kind == "f" else np.rint(audio.astype(float) * np.iinfo(kind).max)
    source = RawInput(Trickle(samples.astype(kind).tobytes()), RATE, 2, stated)
    return np.vstack(list(source.blocks())), source.notices


@pytest.mark.parametrize("audio", [mixture(), mixture() / 300, np.vstack([SILENCE, mixture()]), mixture()[-300:]])
@pytest.mark.parametrize(
    ("actual", "stated"),
    [("s16le", "f32le"), ("s32le", "f32le"), ("f32le", "s16le"), ("f32le", "s32le")],
)
def test_samples_that_cannot_be_audio_in_the_stated_encoding_are_refused(audio, actual, stated):
    with pytest.raises(InputError, match=f"the pipe: .*cannot be audio in {stated}.*--encoding"):
        read(audio, actual, stated)


@pytest.mark.parametrize("actual", ["s16be", "s32le"])
def test_what_comes_out_as_full_scale_noise_gets_a_notice(actual):
    assert "--encoding" in read(mixture(), actual, "s16le")[1][0]


@pytest.mark.parametrize("encoding", ["f32le", "s16le", "s32le"])
def test_odd_audio_in_the_right_encoding_passes(encoding):
    square = np.sign(np.sin(0.05 * np.arange(1, RATE)))[:, None] * [0.5, 0.5]
    odd = [SILENCE, square, mixture() + 0.45, np.clip(20 * mixture(), -1, 1), mixture() * [0, 1], mixture() / 3000]
    if encoding == "f32le":
        odd += [2**31 * mixture(), *(np.vstack([SILENCE + bad, mixture()]) for bad in (np.nan, np.inf, 1e-40))]
    for audio in odd:
        got, notices = read(audio, encoding, encoding)
        np.testing.assert_allclose(got, audio, rtol=1e-6, atol=1e-4)
        assert notices == ()
