import os
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtbss import InputError
from rtbss.files import Recording, read_audio
from tests.recordings import RATE, ffmpeg, mixture, save, snr

AUDIO = mixture(5)
VIDEO = ["-f", "lavfi", "-i", "color=size=32x32:rate=5:duration=5"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return save(tmp_path_factory.mktemp("clean") / "clean.wav", AUDIO)


def convert(clean, path, *options):
    ffmpeg("-i", clean, *options, path)
    return path


@pytest.mark.parametrize(
    ("format", "subtype", "bits"),
    [
        ("WAV", "PCM_U8", 8),
        ("WAV", "PCM_16", 16),
        ("WAVEX", "PCM_24", 24),
        ("WAV", "PCM_32", 24),
        ("WAV", "DOUBLE", 24),
        ("RF64", "PCM_24", 24),
        ("W64", "FLOAT", 24),
        ("AIFF", "PCM_16", 16),
        ("CAF", "PCM_24", 24),
        ("FLAC", "PCM_24", 24),
    ],
)
def test_lossless_files_are_read_by_their_content(tmp_path, format, subtype, bits):
    recording = Recording(save(tmp_path / "misnamed.mp3", AUDIO, subtype=subtype, format=format))
    assert (recording.sample_rate, recording.channels, recording.frames) == (RATE, 2, len(AUDIO))
    np.testing.assert_allclose(recording.read(), AUDIO, atol=2.0 ** (1 - bits))
    assert recording.notices == ()


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "opus", "m4a", "mp4", "mov"])
def test_lossy_files_come_without_priming_or_padding(clean, tmp_path, suffix):
    quality = ["-q:a", "8"] if suffix == "ogg" else ["-b:a", "128k"]
    recording = Recording(convert(clean, tmp_path / f"take.{suffix}", *quality))
    audio = recording.read()
    assert audio.shape == AUDIO.shape
    assert snr(AUDIO, audio) > 12
    assert recording.notices == ()


def test_webm_lines_up_with_the_original(clean, tmp_path):
    reference, _ = read_audio(convert(clean, tmp_path / "48k.wav", "-ar", "48000"))
    audio, rate = read_audio(convert(tmp_path / "48k.wav", tmp_path / "take.webm", "-b:a", "192k"))
    assert (rate, audio.shape) == (48000, reference.shape)
    assert snr(reference, audio) > 12


def test_an_mp3_without_a_length_tag_is_read_to_its_end(tmp_path):
    loud_then_silent = save(tmp_path / "take.wav", np.vstack([AUDIO, 0 * AUDIO]))
    recording = Recording(convert(loud_then_silent, tmp_path / "take.mp3", "-q:a", "2", "-write_xing", "0"))
    assert len(recording.read()) >= 2 * len(AUDIO)
    assert recording.notices == ()


def test_chained_ogg_streams_are_all_read(clean, tmp_path):
    (tmp_path / "chain.ogg").write_bytes(b"".join(ffmpeg("-i", clean, "-f", "ogg", "-") for _ in range(2)))
    assert len(read_audio(tmp_path / "chain.ogg")[0]) >= 2 * len(AUDIO)


@pytest.mark.parametrize("format", ["wav", "flac", "aiff"])
def test_a_file_that_was_written_to_a_pipe_is_whole(clean, tmp_path, format):
    (tmp_path / "piped").write_bytes(ffmpeg("-i", clean, "-f", format, "-"))
    np.testing.assert_allclose(read_audio(tmp_path / "piped")[0], AUDIO, atol=1e-4)


def test_a_crash_inside_a_frame_loses_only_that(tmp_path):
    data = bytearray(save(path := tmp_path / "take.wav", AUDIO, subtype="PCM_24").read_bytes())
    data[4:8], data[40:44] = struct.pack("<I", 36), bytes(4)
    path.write_bytes(data[:-1])
    np.testing.assert_allclose(Recording(path).read(), AUDIO[:-1], atol=1e-6)


@pytest.mark.parametrize("tail", [b"iXML" + struct.pack("<I", 9000) + b"x" * 9000, b"TAG" + b"x" * 125, bytes(300)])
def test_metadata_after_the_audio_is_not_audio(clean, tmp_path, tail):
    path = convert(clean, tmp_path / "broadcast.wav", "-write_bext", "1")
    path.write_bytes(path.read_bytes() + tail)
    recording = Recording(path)
    assert (len(recording.read()), recording.notices) == (len(AUDIO), ())


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "mp3", "ogg", "mp4"])
def test_a_cut_off_file_gives_what_is_there_with_a_notice(clean, tmp_path, suffix):
    path = convert(clean, tmp_path / f"cut.{suffix}", *(["-movflags", "faststart"] if suffix == "mp4" else []))
    whole, _ = read_audio(path)
    os.truncate(path, path.stat().st_size * 2 // 3)
    recording = Recording(path)
    audio = recording.read()
    assert 0.4 < len(audio) / len(whole) < 0.75
    np.testing.assert_allclose(audio[:-2048], whole[: len(audio) - 2048], atol=1e-4)
    assert "cut off" in recording.notices[0]


def test_damage_inside_a_flac_file_does_not_shift_what_follows(clean, tmp_path):
    path = convert(clean, tmp_path / "damaged.flac")
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 200] = b"x" * 200
    path.write_bytes(data)
    recording = Recording(path)
    audio = recording.read()
    assert audio.shape == AUDIO.shape
    np.testing.assert_allclose(audio[-RATE:], AUDIO[-RATE:], atol=1e-4)
    assert "damaged" in recording.notices[0]


def test_a_cameras_mono_tracks_are_its_microphones(clean, tmp_path):
    split = ["-filter_complex", "[0]channelsplit[a][b]", "-map", "1", "-map", "[a]", "-map", "[b]"]
    recording = Recording(convert(clean, tmp_path / "camera.mov", *VIDEO, *split, "-c:a", "pcm_s24le"))
    np.testing.assert_allclose(recording.read(), AUDIO, atol=1e-6)
    assert "2 audio tracks" in recording.notices[0]


def test_the_first_track_with_several_channels_is_read_unless_another_is_chosen(clean, tmp_path):
    tracks = ["-map", "1", "-map", "0", "-map", "0", "-map", "0", "-ac:a:0", "1", "-filter:a:2", "volume=0.5"]
    path = convert(clean, tmp_path / "video.mkv", *VIDEO, *tracks, "-c:a", "pcm_s24le")
    np.testing.assert_allclose(Recording(path).read(), AUDIO, atol=1e-6)
    np.testing.assert_allclose(Recording(path, track=3).read(), AUDIO / 2, atol=1e-6)
    assert "track 2 was used" in Recording(path).notices[0]
    with pytest.raises(InputError, match="no audio track 4"):
        Recording(path, track=4)


def test_a_video_keeps_the_order_of_many_channels(tmp_path):
    audio = mixture(channels=16)
    path = convert(save(tmp_path / "array.wav", audio), tmp_path / "array.mov", "-c:a", "pcm_s24le")
    np.testing.assert_allclose(read_audio(path)[0], audio, atol=1e-6)


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder, audio = tmp_path_factory.mktemp("takes"), mixture(5, channels=4)
    whole = save(folder / "whole.wav", audio)
    video = convert(whole, folder / "whole.mov", "-c:a", "pcm_f32le")
    parts = [save(folder / "a.flac", audio[:, 0], subtype="PCM_24"), save(folder / "b.wav", audio[:, 1:3])]
    parts.append(convert(save(folder / "c.wav", audio[:, 3]), folder / "c.mov", "-c:a", "pcm_f32le"))
    return audio, [whole, video, parts]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    kind=st.integers(0, 2),
    order=st.permutations([1, 2, 3, 4]),
    start=st.integers(0, 79999),
    length=st.integers(1, 90000),
)
def test_any_choice_of_channels_and_time_is_exact(takes, kind, order, start, length):
    audio, paths = takes
    recording = Recording(paths[kind], order[:3], start / RATE, length / RATE)
    expected = audio[start : start + length, np.array(order[:3]) - 1]
    assert recording.frames == len(expected)
    np.testing.assert_allclose(recording.read(), expected, atol=1e-6)


def test_microphone_files_cut_off_unevenly_give_their_common_part(tmp_path):
    paths = [save(tmp_path / f"{channel}.wav", AUDIO[:, channel]) for channel in range(2)]
    os.truncate(paths[1], paths[1].stat().st_size - 4000)
    recording = Recording(paths)
    np.testing.assert_array_equal(recording.read(), AUDIO[:-1000])
    assert "1.wav: the file is cut off" in recording.notices[0]


@pytest.mark.parametrize(
    ("name", "frames", "rate", "cause"),
    [("b.wav", 500, RATE, "lengths"), ("b.mp3", 500, RATE, "lengths"), ("b.wav", None, 8000, "sample rates")],
)
def test_microphone_files_that_do_not_match_are_refused(tmp_path, name, frames, rate, cause):
    paths = [save(tmp_path / "a.wav", AUDIO[:, 0]), save(tmp_path / name, AUDIO[:frames, 1], rate, None)]
    with pytest.raises(InputError, match=f"do not match.*{cause}"):
        Recording(paths).read()


def test_what_cannot_be_read_is_refused_with_its_cause(clean, tmp_path):
    ffmpeg(*VIDEO, tmp_path / "silent_film.mp4")
    os.truncate(convert(clean, tmp_path / "no_index.m4a"), 9000)
    os.mkfifo(tmp_path / "fifo")
    for name, cause in [("silent_film.mp4", "no audio track"), ("no_index.m4a", "index"), ("fifo", "a pipe")]:
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            Recording(tmp_path / name)
    with pytest.raises(InputError, match="same file"):
        Recording([clean, clean])
    with pytest.raises(InputError, match="no audio data after second 6"):
        Recording(clean, start=6).read()


def test_tags_in_an_old_encoding_do_not_stop_the_reading(clean, tmp_path):
    path = convert(clean, tmp_path / "tagged.mka", "-metadata", "title=cafX", "-c:a", "pcm_f32le", "-write_crc32", "0")
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    np.testing.assert_array_equal(read_audio(path)[0], AUDIO.astype(np.float32))


@pytest.mark.parametrize("frames", [50, 5000, 40_000])
def test_a_short_vorbis_file_has_its_exact_length(tmp_path, frames):
    assert len(read_audio(save(tmp_path / "short.ogg", AUDIO[:frames], subtype="VORBIS"))[0]) == frames


@pytest.mark.parametrize("place", [0.1, 0.5, 0.95])
@pytest.mark.parametrize("suffix", ["ogg", "opus"])
def test_a_damaged_ogg_page_is_noticed(clean, tmp_path, suffix, place):
    data = bytearray(convert(clean, path := tmp_path / f"take.{suffix}", "-b:a", "96k").read_bytes())
    data[round(place * len(data))] ^= 1
    path.write_bytes(data)
    assert "damaged" in Recording(path).notices[0]


@pytest.mark.parametrize("channels", [3, 5, 6, 7, 8])
@pytest.mark.parametrize(("suffix", "frames"), [("ogg", RATE // 2), ("ogg", 3 * RATE), ("opus", RATE)])
def test_ogg_channels_come_in_the_order_of_the_original_and_of_mka(tmp_path, suffix, frames, channels):
    tones = 0.2 * np.sin(2 * np.pi * np.outer(np.arange(frames) / RATE, 40 + 10 * np.arange(channels)))
    layout = {3: "3.0", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}[channels]
    relabel = ["-af", f"channelmap={'|'.join(map(str, range(channels)))}:{layout}"]
    relabel += ["-mapping_family", 1] * (suffix == "opus")  # or FFmpeg 5 itself writes 5 and 7 channels out of order
    ogg = convert(save(tmp_path / "tones.wav", tones), tmp_path / f"tones.{suffix}", *relabel)
    for path in (ogg, convert(ogg, tmp_path / "tones.mka", "-c", "copy")):
        audio, rate = read_audio(path)
        assert list(np.abs(np.fft.rfft(audio, rate, axis=0)).argmax(axis=0)) == list(40 + 10 * np.arange(channels))
