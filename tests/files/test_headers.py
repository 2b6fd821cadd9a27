"""A header that is wrong about the length loses no audio in silence."""

import contextlib
import os
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtbss import InputError
from rtbss.files import Recording, separate_file
from tests.recordings import QUICK, RATE, ffmpeg, mixture, save

AUDIO = mixture(2)
KINDS = [
    ("WAV", "PCM_24", "FILE"),
    ("WAV", "PCM_U8", "FILE"),
    ("WAV", "FLOAT", "BIG"),
    ("WAVEX", "PCM_16", "FILE"),
    ("RF64", "PCM_16", "FILE"),
    ("W64", "PCM_24", "FILE"),
    ("AIFF", "PCM_16", "FILE"),
    ("AIFF", "PCM_16", "LITTLE"),
    ("CAF", "PCM_24", "FILE"),
    ("CAF", "FLOAT", "LITTLE"),
    ("AU", "PCM_16", "FILE"),
    ("AU", "ULAW", "LITTLE"),
]
LIST = b"LIST" + struct.pack("<I", 1004) + b"INFO" + b"x" * 1000


def written(path, kind, audio=AUDIO, rate=RATE):
    """The file's bytes, and its samples."""
    save(path, audio, rate, kind[1], format=kind[0], endian=kind[2])
    return path.read_bytes(), Recording(path).read()


def opened(path, data, **choice):
    path.write_bytes(data)
    return Recording(path, **choice)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "take"


@pytest.mark.parametrize("stated", [0, 4000, len(AUDIO) - 400])
@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_a_header_that_understates_loses_nothing(path, kind, stated):
    save(path, AUDIO[:stated], RATE, kind[1], format=kind[0], endian=kind[2])
    short, (data, audio) = path.read_bytes(), written(path, kind)
    header = len(short) - stated * (len(data) - len(short)) // (len(AUDIO) - stated)
    recording = opened(path, short[:header] + data[header:], start=0.5)
    assert recording.frames == len(AUDIO) - RATE // 2
    np.testing.assert_array_equal(recording.read(), audio[RATE // 2 :])
    assert "declares less audio" in recording.notices[0]


@pytest.mark.parametrize("metadata", [b"", LIST], ids=["bare", "tagged"])
@pytest.mark.parametrize("riff_size", [None, 0, 0xFFFFFFFF], ids=["right", "zero", "unset"])
def test_a_data_size_that_alone_is_wrong_loses_nothing_and_adds_nothing(path, riff_size, metadata):
    data, audio = written(path, KINDS[0])
    data = bytearray(data + metadata)
    struct.pack_into("<I", data, 4, len(data) - 8 if riff_size is None else riff_size)
    struct.pack_into("<I", data, data.index(b"data") + 4, 6 * 4000)
    recording = opened(path, data)
    np.testing.assert_array_equal(recording.read(), audio)
    assert "declares less audio" in recording.notices[0]


def test_an_understated_flac_file_loses_nothing(path):
    data, audio = written(path, ("FLAC", "PCM_16", "FILE"))
    recording = opened(path, data[:22] + struct.pack(">I", 4000) + data[26:])
    np.testing.assert_array_equal(recording.read(), audio)
    assert "declares less audio" in recording.notices[0]


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_joined_files_are_read_one_after_the_other(path, kind):
    (first, opening), (second, ending) = written(path, kind, AUDIO[:9001]), written(path, kind, AUDIO[9001:])
    for start in (0, 1):
        recording = opened(path, first + second, start=start)
        np.testing.assert_array_equal(recording.read(), np.vstack([opening, ending])[start * RATE :])
        assert ["joined" in notice for notice in recording.notices] == [True]


def test_joined_flac_files_lose_nothing(path):
    data, audio = written(path, ("FLAC", "PCM_16", "FILE"))
    recording = opened(path, 2 * data)
    np.testing.assert_array_equal(recording.read(), np.vstack([audio, audio]))
    assert recording.notices


def test_what_cannot_be_read_with_the_audio_is_named(path):
    (data, audio), (other, _) = written(path, KINDS[0]), written(path, KINDS[0], rate=8000)
    for rest in (LIST + other, LIST + data[100:]):
        recording = opened(path, data + rest)
        np.testing.assert_array_equal(recording.read(), audio)
        assert any("left out" in notice for notice in recording.notices)


@pytest.mark.parametrize("tail", [bytes(70_000), LIST[:500], b"ID3\3" + b"x" * 9000], ids=["zeros", "cut", "tag"])
def test_padding_and_tags_are_not_audio(path, tail):
    data, audio = written(path, KINDS[0])
    recording = opened(path, data + tail)
    np.testing.assert_array_equal(recording.read(), audio)
    assert recording.notices == ()


@pytest.mark.parametrize("suffix", ["w64", "caf", "au", "mkv", "avi", "wmv", "ts"])
def test_a_cut_is_noticed_wherever_the_container_states_its_size(tmp_path, suffix):
    video = ["-f", "lavfi", "-i", "color=size=32x32:duration=2"] * (suffix in ("mkv", "avi", "wmv"))
    ffmpeg(*video, "-i", save(tmp_path / "clean.wav", AUDIO), path := tmp_path / f"take.{suffix}")
    whole = Recording(path)
    frames = len(whole.read())
    assert whole.notices == ()
    os.truncate(path, path.stat().st_size * 2 // 3 - 1)
    recording = Recording(path)
    assert 0.3 < len(recording.read()) / frames < 0.8
    assert "cut off" in recording.notices[0]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(kind=st.sampled_from(KINDS), changes=st.dictionaries(st.integers(4, 110), st.sampled_from([0, 1, 127, 255])))
def test_a_damaged_header_gives_audio_or_a_refusal(tmp_path_factory, kind, changes):
    path = tmp_path_factory.getbasetemp() / "damaged"
    data = bytearray(written(path, kind, AUDIO[:2000])[0])
    for place, value in changes.items():
        data[place] = value
    with contextlib.suppress(InputError):
        recording = opened(path, data)
        assert recording.read().shape == (recording.frames, recording.channels)


@pytest.mark.parametrize("options", [{}, {"format": "wav24", "mono": True}])
def test_stems_carry_the_time_code_moved_on_by_the_start(tmp_path, options):
    stated = 5_000_000_000  # past 32 bits, as in the evening at 96 kHz
    take = tmp_path / "take.wav"
    ffmpeg("-i", save(tmp_path / "clean.wav", AUDIO), "-write_bext", 1, "-metadata", f"time_reference={stated}", take)
    outcome = separate_file(take, tmp_path, start=1.5, **options, **QUICK)
    for path in [*outcome.stems, outcome.folder / "background.wav"]:
        assert f"time_reference={stated + 24_000}\n".encode() in ffmpeg("-i", path, "-f", "ffmetadata", "-")
    flac = separate_file(take, tmp_path / "flac", start=1.5, format="flac", **QUICK).summary
    assert flac["time_code"] == stated + 24_000
    assert "time code" in flac["notices"][0]
