import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtbss.kernels import tiles
from rtbss.kernels.jit import kernel
from rtbss.transforms.low_latency import SlidingTransform, analyse, slide, synthesise
from rtbss.transforms.stft import Stft, window_size


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    rate=st.sampled_from([8000, 11025, 16000, 44100, 192000]),
    window_ms=st.sampled_from([32, 128, 256]),
    shape=st.sampled_from([(2, 0.5), (4, 1), (2, 1)]),
    length=st.integers(1, 20000),
    channels=st.integers(1, 3),
)
def test_stft_reconstructs_any_length(rate, window_ms, shape, length, channels):
    audio = np.random.default_rng(length).standard_normal((length, channels), np.float32)
    stft = Stft(rate, window_ms, *shape)
    np.testing.assert_allclose(stft.synthesise(stft.analyse(audio), length), audio, atol=1e-5)


def test_a_frame_is_the_windowed_fourier_transform():
    audio = np.random.default_rng(0).standard_normal((4000, 2), np.float32)
    stft = Stft(16000, 32)
    frame = tiles.untile(stft.analyse(audio))[: stft.size // 2 + 1, 3]
    expected = np.fft.rfft(audio[2 * stft.hop : 4 * stft.hop] * stft.window[:, None], axis=0)
    np.testing.assert_allclose(frame[..., 0] + 1j * frame[..., 1], expected, atol=1e-5)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 96000])
def test_windows_keep_their_duration_at_any_rate(rate):
    assert Stft(rate, 128).size / rate == pytest.approx(0.128, rel=0.005)


@kernel
def there_and_back(transform, block, owners, stems):
    slide(transform, block, 1)
    analyse(transform)
    synthesise(transform, transform.spectrum, owners, stems)


@pytest.mark.parametrize("hop", [32, 100, 128, 512])
@pytest.mark.parametrize("rate", [8000, 11025, 16000, 38500, 44100, 48000, 192000])  # every radix up to 11
def test_the_sliding_transform_is_fouriers_and_gives_the_input_back_one_hop_late(rate, hop):
    size = window_size(rate, 128)
    audio = np.random.default_rng(0).standard_normal((size // hop + 2, hop, 2), np.float32)
    transform, out = SlidingTransform.of(size, hop, channels=2, stems=2), np.empty((len(audio), 2, hop, 2), np.float32)
    for block, stems in zip(audio, out, strict=True):
        there_and_back(transform, block, np.array([1]), stems)
    frame = tiles.untile(transform.spectrum)[:, 0]
    expected = np.fft.rfft(audio.reshape(-1, 2)[-size:] * transform.analysis[:, None], axis=0)
    expected = np.pad(expected, ((0, len(frame) - len(expected)), (0, 0)), "edge")
    np.testing.assert_allclose(frame[..., 0] + 1j * frame[..., 1], expected, atol=1e-5)
    np.testing.assert_allclose(out[1:, 1], audio[:-1], atol=1e-5)
    assert not out[:, 0].any()
