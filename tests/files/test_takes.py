"""Recordings that come in parts or through a pipe."""

import io
import struct

import numpy as np
import pytest
import soundfile

from rtbss import InputError
from rtbss.files import WavInput, separate_file, separate_many, stream_file
from rtbss.storage.writing import AudioWriter
from tests.recordings import QUICK, QUICK_OPTIONS, RATE, ffmpeg, load, load_stems, mixture, run, save, total

AUDIO = mixture(1.5, channels=4)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", [separate_file, stream_file])
@pytest.mark.parametrize("chosen", [{}, {"start": 0.4, "duration": 0.9, "channels": [3, 1]}], ids=["all", "some"])
def test_joined_parts_give_the_stems_of_the_whole(tmp_path, command, chosen):
    parts = [save(tmp_path / f"part {k}.wav", part) for k, part in enumerate(np.split(AUDIO, [5001, 17000]))]
    whole = command(save(tmp_path / "whole.wav", AUDIO), "out", **QUICK, **chosen)
    joined = command(parts, "out", join=True, **QUICK, **chosen)
    np.testing.assert_array_equal(load_stems(joined), load_stems(whole))
    assert command(parts, "out", join=True, **QUICK, **chosen).status == "skipped"


def test_a_folder_is_joined_in_the_order_of_its_numbers_and_folders_of_microphones_too(tmp_path):
    for number, part in zip((9, 10), np.split(AUDIO, 2), strict=True):
        save(tmp_path / f"card/take{number}.wav", part)
        for channel in 0, 1:
            save(tmp_path / f"{number}/Tr{channel}.wav", part[:, channel])
    assert run("separate", "card", "--join", *QUICK_OPTIONS).exit_code == 0
    np.testing.assert_allclose(total(tmp_path / "stems/take9"), AUDIO, atol=1e-6)
    [outcome] = separate_many([], "stems", mics=["9", "10"], join=True, **QUICK)
    np.testing.assert_allclose(total(outcome.folder), AUDIO[:, :2], atol=1e-6)


@pytest.mark.parametrize("command", ["separate", "stream"])
def test_a_part_that_is_named_twice_is_refused(tmp_path, command):
    result = run(command, "--join", save(tmp_path / "a.wav"), save(tmp_path / "b.wav"), "a.wav")
    assert result.exit_code == 1
    assert "a.wav: the same file is given for two parts" in result.stderr


def test_parts_that_differ_are_refused_and_time_codes_that_do_not_meet_are_told(tmp_path):
    for name, time_code in ("a", 1000), ("b", 1000 + len(AUDIO)):
        with AudioWriter(tmp_path / f"{name}.wav", RATE, 4, time_code=time_code) as writer:
            writer.write(AUDIO)
    right, wrong = (
        separate_file(paths, "out", join=True, **QUICK) for paths in (["a.wav", "b.wav"], ["b.wav", "a.wav"])
    )
    assert (right.summary["notices"], right.summary["time_code"]) == ([], 1000)
    assert "is the order right?" in wrong.summary["notices"][0]
    with pytest.raises(InputError, match="cannot be joined: they have 4 channels at 16000 Hz and 2 channels"):
        separate_file(["a.wav", save(tmp_path / "c.wav")], "out", join=True)


def wav(audio=AUDIO, subtype="FLOAT", format="WAV"):
    soundfile.write(file := io.BytesIO(), audio, RATE, subtype, format=format)
    return file.getvalue()


def declaring(data, size):
    at = data.index(b"data") + 4
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


@pytest.mark.parametrize(
    ("data", "copies", "notice"),
    [
        (wav(subtype="PCM_24", format="WAVEX"), 1, None),
        (wav(subtype="DOUBLE", format="RF64"), 1, None),
        (wav() + b"LIST" + struct.pack("<I", 5) + b"INFO!\0", 1, None),
        (wav() + wav(), 2, None),
        *((declaring(wav(), size), 1, None) for size in (0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF)),
        (declaring(wav(), 4800), 1, "declares less"),
        (declaring(wav(), 10**7), 1, "cut off"),
        (wav() + wav(AUDIO[:, :2]), 1, "left out"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_wav_pipe_gives_its_audio_and_nothing_else(data, copies, notice):
    pipe = WavInput(io.BytesIO(data))
    np.testing.assert_allclose(np.vstack(list(pipe.blocks())), np.tile(AUDIO, (copies, 1)), atol=1e-6)
    assert [notice in each for each in pipe.notices] == [True] * bool(notice)


@pytest.mark.parametrize("command", ["separate", "stream"])
@pytest.mark.parametrize("raw", [False, True])
def test_a_pipe_gives_the_stems_of_its_file_on_the_chosen_channels(tmp_path, command, raw):
    take, options = (
        save(tmp_path / "take.wav", AUDIO),
        ["-o", "out", "--channels", "4,2", "--start", 0.2, *QUICK_OPTIONS],
    )
    data = AUDIO.tobytes() if raw else ffmpeg("-i", take, "-c:a", "pcm_f32le", "-f", "wav", "-")
    piped = run(command, "-", *options, *["--rate", RATE, "--pipe-channels", 4] * raw, input=data)
    assert (piped.exit_code, "Note" in piped.stderr) == (0, False)
    run(command, take, *options)
    for name in "source_1.wav", "source_2.wav":
        np.testing.assert_array_equal(load(tmp_path / "out/stream" / name), load(tmp_path / "out/take" / name))
    np.testing.assert_array_equal(load(tmp_path / "out/stream/input.wav"), AUDIO[3200:, [3, 1]])


def test_a_pipe_that_cannot_be_separated_is_kept(tmp_path):
    failed = run("separate", "-", input=wav(AUDIO[:, [0, 0]]))
    assert (failed.exit_code, "input.wav" in failed.stderr, "identical" in failed.stderr) == (1, True, True)
    np.testing.assert_array_equal(load(tmp_path / "stems/stream/input.wav"), AUDIO[:, [0, 0]])


@pytest.mark.parametrize(
    ("arguments", "data", "cause"),
    [
        (["separate", "-", "-o", "-"], wav(), "not standard output"),
        (["demo", "-o", "-"], b"", "not standard output"),
        (["live", "--record", "-"], b"", "not standard output"),
        (["separate", "-"], AUDIO.tobytes(), "--rate 48000"),
        (["separate", "-"], wav()[:30], "header"),
        (["separate", "-"], wav(AUDIO[:0]), "no audio data"),
        (["separate", "-"], wav(AUDIO[:, 0]), "mono"),
        (["separate", "-"], wav(AUDIO[:, :2], "IMA_ADPCM"), "send PCM"),
        (["separate", "-", "--channels", "4-5"], wav(), "no channel 5"),
        (["separate", "-", "--rate", RATE, "--channels", "4"], wav(), "leave out --rate"),
        (["separate", "-", "--rate", RATE, "--channels", "2-3"], b"", "--pipe-channels"),
        (["stream", "--rate", RATE, "--channels", "1-3"], AUDIO.tobytes(), "--pipe-channels"),
        (["stream", "--channels", "4"], wav(), "WAV states its own channels"),
        (["separate", "-", "--output-rate", "16"], wav(), "output rate"),
        (["separate", "-", "other.wav"], wav(), "by itself"),
        (["stream", "--events", "-"], wav(), "give --events a file"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_a_refused_pipe_is_one_line_and_leaves_no_file(tmp_path, arguments, data, cause):
    refused = run(*arguments, input=data)
    [line] = refused.output.splitlines()
    assert (cause in line, refused.exit_code != 0) == (True, True), line
    assert [path for path in tmp_path.rglob("*") if path.name != "stems"] == []
