import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rtbss.methods.synthesis import Images, Synthesis
from rtbss.offline import pieces
from rtbss.signal.channels import Channels
from rtbss.transforms.stft import Stft

RATE, LENGTH = 8000, 70001


@settings(max_examples=25, deadline=None, derandomize=True)
@given(overlap=st.sampled_from([2, 4]), start=st.integers(0, LENGTH), frames=st.integers(0, LENGTH))
def test_any_span_of_the_stems_is_that_of_the_whole_transform(overlap, start, frames):
    rng, stft = np.random.default_rng(start), Stft(RATE, 128, overlap)
    audio = rng.standard_normal((LENGTH, 2), np.float32)
    spectra = stft.analyse(audio)
    turns = rng.integers(-1, 3, spectra.shape[1]).repeat(7)[: spectra.shape[1]]
    images = Images.masked(spectra, (turns[:, None] == np.arange(3))[None, :, :, None], turns[:, None] >= 0)
    stems = Synthesis(
        images, [1, 0, 1], stft, Channels(*[np.arange(2)] * 2, np.ones(2), 1.0), (2, LENGTH, 2), np.float32
    )
    first, second, third = (stft.synthesise(images.of(source, slice(None)), LENGTH) for source in range(3))
    span = slice(start, start + frames)
    np.testing.assert_allclose(stems[:, span], np.stack([second, first + third])[:, span], atol=1e-6)


def test_pieces_of_many_fast_channels_are_short_and_still_join(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_SAMPLES", 3 * RATE * 4)
    monkeypatch.setattr(pieces, "SPAN_SAMPLES", 1)
    audio = np.random.default_rng(0).standard_normal((21 * RATE + 5, 4), np.float32)
    audio[5 * RATE : 9 * RATE] = 0
    cut, joiner = list(pieces.cut([audio], RATE)), pieces.Joiner(RATE)
    assert max(piece.audio.size for piece in cut) <= pieces.LONGEST * pieces.PIECE_SAMPLES
    spans = [span[0] for piece in cut for span in joiner.join(piece.audio[None], piece)]
    assert max(map(len, spans)) <= RATE
    np.testing.assert_allclose(np.concatenate(spans), audio, atol=1e-6)
