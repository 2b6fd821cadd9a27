import numpy as np
import pytest
import soundfile

from rtbss.files import read_audio, write_audio
from rtbss.storage import growing_wav, writing
from tests.recordings import RATE, mixture


@pytest.mark.parametrize("format", writing.FORMATS)
def test_samples_are_rounded_to_the_nearest_step(tmp_path, format):
    write_audio(tmp_path / "out", mixture(), RATE, format)
    error = read_audio(tmp_path / "out")[0] - mixture()
    assert np.abs(error).max() <= 2.0 ** -writing.FORMATS[format].bits


@pytest.mark.parametrize(("frames", "container"), [(1000, "WAV"), (1001, "RF64")])
def test_what_is_too_large_for_wav_becomes_rf64(tmp_path, monkeypatch, frames, container):
    monkeypatch.setattr(growing_wav, "LARGEST_RIFF_BYTES", 8000 + 86)
    write_audio(tmp_path / "out.wav", mixture()[:frames], RATE)
    assert soundfile.info(tmp_path / "out.wav").format == container
    np.testing.assert_array_equal(read_audio(tmp_path / "out.wav")[0], mixture()[:frames])


def test_an_existing_file_is_never_overwritten(tmp_path):
    (tmp_path / "out.wav").write_text("mine")
    with pytest.raises(FileExistsError):
        write_audio(tmp_path / "out.wav", mixture(), RATE)
    assert (tmp_path / "out.wav").read_text() == "mine"
