import subprocess
import sys
import threading
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from rtbss.devices.keeping import recording_queue
from rtbss.devices.keeping.recording_queue import RecordingQueue
from rtbss.result import Separation
from rtbss.storage import growing_wav, recorder
from rtbss.storage.growing_wav import GrowingWav
from rtbss.storage.reading import Recording
from rtbss.storage.recorder import Recorder, new_take
from rtbss.streaming.alignment import LatencyTrim

AUDIO = np.random.default_rng(0).uniform(-2, 2, (5000, 3)).astype(np.float32)

FULL_DISK = """
import resource, sys, time, pathlib, numpy as np
from rtbss.devices.keeping.recording_queue import RecordingQueue
from rtbss.storage.recorder import Recorder
resource.setrlimit(resource.RLIMIT_FSIZE, (500_001, 500_001))
recorder = RecordingQueue(Recorder(pathlib.Path(sys.argv[1]), 8000, 2, 1))
ones = np.ones((100_000, 2), np.float32)
recorder.add(ones, ones[None], ones)
recorder.close()
"""


@pytest.mark.parametrize("largest", [growing_wav.LARGEST_RIFF_BYTES, 30_000], ids=["WAV", "RF64"])
def test_the_file_opens_at_every_moment_and_grows_into_rf64(largest, tmp_path, monkeypatch):
    monkeypatch.setattr(growing_wav, "LARGEST_RIFF_BYTES", largest)
    wav = GrowingWav(path := tmp_path / "a.wav", 44_100, 3)
    assert soundfile.info(path).frames == 0
    for end in range(1000, 5001, 1000):
        wav.append(AUDIO[end - 1000 : end])
        assert soundfile.info(path).frames in (end - 1000, end)
        wav.commit(end)
        np.testing.assert_array_equal(soundfile.read(path, dtype="float32")[0], AUDIO[:end])
    wav.close()
    assert soundfile.info(path).format == ("RF64" if largest == 30_000 else "WAV")
    assert (Recording(path).frames, Recording(path).notices) == (5000, ())


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
def test_a_take_past_four_gigabytes_opens(tmp_path):
    wav = GrowingWav(path := tmp_path / "long.wav", 48_000, 3)
    wav.commit(400_000_000)
    wav.append(AUDIO)
    wav.commit(400_005_000)
    wav.close()
    np.testing.assert_array_equal(soundfile.read(path, start=400_000_000, dtype="float32")[0], AUDIO)
    path.unlink()


def start(folder, stems=1):
    return RecordingQueue(Recorder(new_take(folder), 8000, 3, stems))


@pytest.mark.parametrize("seed", range(4))
def test_stems_are_moved_back_onto_the_input_for_any_blocks_and_latency(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(recording_queue, "BATCH_FRAMES", 300)
    rng = np.random.default_rng(seed)
    latency = int(rng.integers(1, 7000))
    late, trim, take = np.pad(AUDIO, ((latency, 0), (0, 0))), LatencyTrim(latency), start(tmp_path)
    for begin, end in pairwise([0, *np.sort(rng.choice(5000, 20)), 5000, None]):
        piece = trim.apply(Separation(0.25 * late[None, begin:end], 0.75 * late[begin:end], 8000, np.ones(1, bool)))
        take.add(AUDIO[begin:end], piece.stems, piece.background)
    take.close()
    for name, share in ("input", 1), ("source_1", 0.25), ("background", 0.75):
        np.testing.assert_allclose(soundfile.read(take.folder / f"{name}.wav")[0], share * AUDIO, atol=1e-6)


def test_the_input_stays_raw_and_whole_if_the_separator_never_answers(tmp_path):
    audio, take = np.where(AUDIO > 1.9, np.nan, AUDIO), start(tmp_path)
    take.add(audio, np.zeros((1, 100, 3), np.float32), np.nan_to_num(audio[:100]))
    take.close()
    np.testing.assert_array_equal(soundfile.read(take.folder / "input.wav")[0], audio)
    np.testing.assert_array_equal(soundfile.read(take.folder / "background.wav")[0], np.nan_to_num(audio))


def test_a_take_is_never_overwritten(tmp_path):
    (tmp_path / "take_007").mkdir()
    (tmp_path / "take_007" / "input.wav").write_text("precious")
    takes = [start(tmp_path) for _ in range(2)]
    for take in takes:
        take.close()
    assert [take.folder.name for take in takes] == ["take_008", "take_009"]
    assert (tmp_path / "take_007" / "input.wav").read_text() == "precious"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_a_full_disk_is_reported_and_leaves_files_of_one_length(tmp_path):
    result = subprocess.run([sys.executable, "-c", FULL_DISK, tmp_path], capture_output=True, text=True)
    assert "recording stopped (File too large); what was written is kept" in result.stderr
    files = list(tmp_path.glob("*.wav"))
    assert [len(soundfile.read(path)[0]) for path in files] == [recorder.BATCH_FRAMES] * 3


def test_a_stuck_disk_neither_blocks_the_audio_nor_fills_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(recording_queue, "MAX_WAITING_BYTES", 200_000)
    take, unstuck, append = start(tmp_path), threading.Event(), GrowingWav.append
    monkeypatch.setattr(GrowingWav, "append", lambda *arguments: (unstuck.wait(), append(*arguments)))
    take.add(AUDIO, AUDIO[None], AUDIO)
    take.check()
    take.add(AUDIO, AUDIO[None], AUDIO)
    with pytest.raises(OSError, match="too slow"):
        take.check()
    unstuck.set()
    take.close()
    assert soundfile.info(take.folder / "input.wav").frames == 10_000


@pytest.mark.parametrize("format", ["wav", "wav16", "flac"])
def test_a_mono_take_has_each_stem_at_its_strongest_microphone_and_the_input_whole(format, tmp_path):
    audio, suffix = AUDIO * np.float32([0.01, 0.4, 0.01]), format[:4].rstrip("1")
    take = Recorder(tmp_path, 8000, 3, 1, mono=True, format=format)
    take.add_input(audio)
    take.add_separated(0.75 * audio[None, :4000], 0.25 * audio[:4000])
    take.close()  # what was never separated becomes background
    kept, stem, rest = (
        soundfile.read(tmp_path / f"{name}.{suffix}")[0] for name in ("input", "source_1", "background")
    )
    np.testing.assert_allclose(kept, audio, atol=1e-4)
    np.testing.assert_allclose(stem[500:4000], 0.75 * audio[500:4000, 1], atol=1e-4)
    np.testing.assert_allclose((stem + rest)[500:], audio[500:, 1], atol=1e-4)


def test_a_flac_take_opens_after_a_kill(tmp_path):
    take, audio = Recorder(tmp_path, 8000, 3, 1, format="flac"), np.tile(AUDIO / 4, (4, 1))
    take.add_input(audio)
    (left := tmp_path / "left.flac").write_bytes((tmp_path / "input.flac").read_bytes())
    take.close()
    found = np.concatenate(list(Recording(left).blocks()))
    assert len(found) >= len(audio) - 4096
    np.testing.assert_allclose(found, audio[: len(found)], atol=1e-6)
