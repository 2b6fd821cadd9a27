import io

import numpy as np
import pytest

import rtbss
from rtbss.files import RawInput, stream_blocks, stream_file, stream_pipe
from rtbss.scoring import image_sdr
from tests.recordings import RATE, load_stems, mixture, save, total
from tools.synthetic import scene


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return super().read1(1001)  # never a whole number of frames


def piped(data, encoding="f32le", **options):
    sink = io.BytesIO()
    notices = stream_pipe(RawInput(Trickle(data), RATE, 2, encoding), sink, encoding=encoding, **options)
    return sink.getvalue(), notices


@pytest.mark.parametrize(("frames", "blocks"), [(3, 1), (8000, 1), (8000, 700)])
def test_the_latency_is_taken_out_whatever_the_blocks(frames, blocks):
    audio = mixture()[-frames:]
    with rtbss.Separator(RATE, 2, sources=2) as separator:
        pieces = list(stream_blocks(separator, np.array_split(audio, blocks)))
    np.testing.assert_allclose(np.vstack([p.stems.sum(axis=0) + p.background for p in pieces]), audio, atol=1e-6)


def test_a_file_and_a_pipe_give_the_same_separated_stems(tmp_path):
    images = scene(2, 2, 6)
    audio = images.sum(axis=0)
    outcome = stream_file(save(tmp_path / "take.wav", audio), tmp_path, sources=2)
    stems = load_stems(outcome)
    assert image_sdr(images[:, 3 * RATE :], stems[:, 3 * RATE :]).mean() > 6
    np.testing.assert_allclose(total(outcome.folder), audio, atol=1e-6)
    frames = np.frombuffer(piped(audio.tobytes(), sources=2)[0], "<f4").reshape(-1, 3, 2)
    np.testing.assert_array_equal(frames[:, :2].swapaxes(0, 1), stems)


def test_mono_on_a_pipe_follows_each_stems_strongest_microphone():
    images = scene(2, 2, 6) * np.float32([[[1, 0.3]], [[0.3, 1]]])
    data, _ = piped(images.sum(axis=0).tobytes(), sources=2, mono=True)
    stems = np.frombuffer(data, "<f4").reshape(-1, 3).T[:2, 4 * RATE :, None]
    strongest = np.stack([images[k, 4 * RATE :, k : k + 1] for k in range(2)])
    assert image_sdr(strongest, stems).min() > 6


def test_a_profile_separates_from_the_first_second_and_can_be_updated_in_place(tmp_path):
    images, profile = scene(2, 2, 4), tmp_path / "room.profile"
    take = save(tmp_path / "take.wav", images.sum(axis=0))
    stream_file(take, tmp_path / "cold", sources=2, save_profile=profile)
    warm = stream_file(take, tmp_path / "warm", sources=2, profile=profile, frozen=True, duration=1)
    assert image_sdr(images[:, :RATE], load_stems(warm)).mean() > 6
    saved = profile.read_bytes()
    piped(mixture(2).tobytes(), sources=2, profile=profile, save_profile=profile)
    assert profile.read_bytes() != saved
    with pytest.raises(rtbss.InputError, match=r"take\.wav"):
        stream_file(take, tmp_path / "bad", profile=take)


def test_integer_samples_pass_through():
    samples = np.rint(mixture() * 2**15).astype("<i2")
    data, notices = piped(samples.tobytes(), "s16le", sources=2)
    np.testing.assert_allclose(np.frombuffer(data, "<i2").reshape(-1, 3, 2).sum(axis=1), samples, atol=1)
    assert notices == ()


def test_bad_samples_and_a_broken_last_frame_are_reported():
    audio = mixture()
    audio[100:103, 0] = np.nan
    data, notices = piped(audio.tobytes()[:-2], sources=2)
    assert np.isfinite(np.frombuffer(data, "<f4")).sum() == (len(audio) - 1) * 6
    assert "inside a frame" in notices[0]
    assert "3 samples were NaN" in notices[1]


@pytest.mark.parametrize(("data", "cause"), [(b"", "no audio data"), (b"RIFF" + bytes(400), "header")])
def test_a_pipe_without_raw_samples_is_refused(data, cause):
    with pytest.raises(rtbss.InputError, match=cause):
        piped(data)
