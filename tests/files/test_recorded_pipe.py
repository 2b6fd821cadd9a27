"""A pipe into a folder: audio that cannot be had again."""

import errno
import io
import json

import numpy as np
import pytest

import rtbss
from rtbss.files import RawInput, stream_file
from rtbss.storage.growing_wav import GrowingWav
from tests.recordings import QUICK, RATE, load, mixture, names, save, total

AUDIO = mixture(2)


class Pipe(io.BytesIO):
    """Calls `at_each_read` with the frames that have been taken from it."""

    def __init__(self, at_each_read=lambda _: None):
        super().__init__(AUDIO.tobytes())
        self._at_each_read = at_each_read

    def read1(self, size=-1):
        self._at_each_read(self.tell() // 8)
        return super().read1(size)


def record(pipe, folder, **options):
    return stream_file(RawInput(pipe, RATE, 2), folder, **QUICK | options)


@pytest.mark.parametrize("options", [{}, {"format": "wav16", "report": True}, {"format": "flac", "mono": True}])
def test_a_pipe_gives_the_folder_that_its_file_gives_and_keeps_the_input(options, tmp_path):
    expected = stream_file(save(tmp_path / "take.wav", AUDIO), tmp_path, **QUICK | options)
    outcome = record(Pipe(), tmp_path, save_profile=tmp_path / "room", **options)
    assert outcome.folder == tmp_path / "stream"
    assert names(outcome.folder) == sorted(["input.wav", *names(expected.folder)])
    assert json.loads((outcome.folder / "summary.json").read_text()) == outcome.summary
    for key in "settings", "frames", "sources", "background", "notices", "gain":
        assert outcome.summary[key] == expected.summary[key]
    assert outcome.summary["files"] == {
        path.name: path.stat().st_size for path in outcome.folder.iterdir() if path.suffix != ".json"
    }
    for ours, theirs in zip(outcome.stems, expected.stems, strict=True):
        np.testing.assert_array_equal(load(ours), load(theirs))
    np.testing.assert_array_equal(load(outcome.folder / "input.wav"), AUDIO)
    assert rtbss.Profile.load(tmp_path / "room").channels == 2


def test_all_that_was_taken_is_on_disk_before_more_is_however_fast_it_comes(tmp_path):
    taken = []

    def look(frames):
        taken.append(frames)
        assert len(load(tmp_path / "stream/input.wav")) >= frames - RATE // 4
        assert len(load(tmp_path / "stream/source_1.wav")) >= frames - RATE // 2

    record(Pipe(look), tmp_path)
    assert np.diff(taken).max() <= RATE // 4


@pytest.mark.parametrize(
    ("owner", "method", "calls", "error"),
    [
        (GrowingWav, "append", 14, OSError(errno.ENOSPC, "No space left on device")),
        (GrowingWav, "commit", 19, KeyboardInterrupt()),
        (rtbss.Separator, "process", 4, ZeroDivisionError()),
    ],
    ids=["write error", "second Ctrl-C", "fault in the engine"],
)
def test_whatever_ends_a_pipe_what_was_taken_is_kept(owner, method, calls, error, tmp_path, monkeypatch):
    real, left, pipe = getattr(owner, method), iter(range(calls, -1000, -1)), Pipe()

    def failing(*arguments):
        if next(left) == 0:
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, method, failing)
    with pytest.raises(type(error)):
        record(pipe, tmp_path)
    kept = load(tmp_path / "stream/input.wav")
    assert len(kept) >= pipe.tell() // 8 - RATE // 4 > 0
    np.testing.assert_array_equal(kept, AUDIO[: len(kept)])
    np.testing.assert_allclose(total(tmp_path / "stream"), kept, atol=1e-6)


def test_a_failure_in_converting_leaves_the_recorded_stems(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("rtbss.files.summary.write_summary", full)
    with pytest.raises(OSError, match="No space"):
        record(Pipe(), tmp_path, format="wav16")
    np.testing.assert_allclose(total(tmp_path / "stream"), AUDIO, atol=1e-6)


def test_two_pipes_into_one_folder_are_both_kept(tmp_path):
    second = []
    first = record(
        Pipe(lambda frames: frames > RATE and not second and second.append(record(Pipe(), tmp_path))), tmp_path
    )
    assert [first.folder.name, second[0].folder.name] == ["stream", "stream-2"]
    for outcome in first, *second:
        np.testing.assert_allclose(total(outcome.folder), AUDIO, atol=1e-6)


@pytest.mark.parametrize(("data", "options"), [(b"", {}), (b"RIFF" + bytes(400), {}), (bytes(80), {"latency_ms": 1})])
def test_a_refused_pipe_leaves_no_folder(data, options, tmp_path):
    with pytest.raises(rtbss.InputError):
        record(io.BytesIO(data), tmp_path, **options)
    assert names(tmp_path) == []
