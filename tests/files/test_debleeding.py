"""The way of tracks to the model and back. A stand-in takes a known part of every channel for bleed."""

import hashlib
import struct

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import butter, sosfilt

import rtbss
from rtbss import InputError
from rtbss.files import Recording, debleed_files, read_audio
from rtbss.signal.alignment.links import PATH_SECONDS
from rtbss.storage import together
from tests.conversations import NARROW as RATE
from tests.conversations import conversation
from tests.recordings import ffmpeg, names, run, snapshot, snr
from tests.recordings import save as save_at
from tools.recorders import Recorder

HALF = 20 * np.log10(2)  # the reduction at which the stand-in takes half
VIDEO = ["-f", "lavfi", "-i", "color=size=32x32:rate=25:duration=1"]


def save(path, audio, subtype="PCM_24", rate=RATE, **options):
    return save_at(path, audio, rate, subtype, **options)


def add_chunks(path, **chunks):
    data = path.read_bytes() + b"".join(
        struct.pack("<4sI", name.ljust(4).encode(), len(body)) + body for name, body in chunks.items()
    )
    path.write_bytes(data[:4] + struct.pack("<I", len(data) - 8) + data[8:])
    return path


def bext(seconds):
    return struct.pack("<338sQ256x", b"take 3", round(seconds * RATE))


@pytest.fixture(scope="module")
def talk():
    return conversation(3, "each", 3, 24, RATE)


@pytest.fixture(scope="module")
def mix(talk):
    return 0.5 * talk.mix / np.abs(talk.mix).max()


@pytest.fixture(scope="module")
def own(talk):
    """Each voice alone, as with headphones in separate rooms."""
    return np.einsum("kfk->fk", talk.images) * 0.5 / np.abs(talk.mix).max()


@pytest.fixture
def heard(monkeypatch, tmp_path):
    """What the stand-in was given, for each time that it ran."""
    given = []

    def stand_in(read, rate, reduction_db, threads):
        given.append(audio := np.concatenate(list(read())))
        share = np.float32(1 if reduction_db is None else 1 - 10 ** (-reduction_db / 20))
        owners = tuple((channel,) for channel in range(audio.shape[1]))
        for block in np.array_split(audio, 5):
            yield rtbss.Debleeding(block - share * block, share * block, owners, len(owners))

    monkeypatch.setattr(rtbss, "debleed_blocks", stand_in, raising=False)
    monkeypatch.chdir(tmp_path)
    return given


@pytest.mark.parametrize(
    ("format", "subtype", "endian"),
    [
        ("WAV", "PCM_U8", None),
        ("WAV", "PCM_16", "BIG"),
        ("WAV", "PCM_32", None),
        ("WAV", "DOUBLE", None),
        ("WAV", "ALAW", None),
        ("WAVEX", "PCM_24", None),
        ("RF64", "FLOAT", None),
        ("W64", "PCM_24", None),
        ("AIFF", "PCM_24", None),
        ("AIFF", "PCM_16", "LITTLE"),
        ("CAF", "FLOAT", "LITTLE"),
        ("AU", "PCM_16", None),
    ],
)
def test_a_polyphonic_file_differs_in_its_samples_alone(tmp_path, heard, mix, format, subtype, endian):
    path = tmp_path / "take.x"
    with soundfile.SoundFile(path, "w", RATE, 3, subtype, endian, format) as file:
        if format not in ("W64", "AU"):
            file.title = "Episode 3"
        file.write(mix[5000:8001].astype(float) / 1.0000001)
    debleed_files(path, "same", reduction_db=0)
    assert (tmp_path / "same/take.x").read_bytes() == path.read_bytes()
    debleed_files(path, "half", reduction_db=HALF)
    step = 2**-6 if subtype in ("PCM_U8", "ALAW") else 2**-15
    np.testing.assert_allclose(read_audio("half/take.x")[0], read_audio(path)[0] / 2, atol=step)


def test_broadcast_metadata_stays_but_for_a_checksum_of_the_old_samples(tmp_path, heard, mix):
    chunks = {"bext": bext(36000), "iXML": b"<BWFXML/>\n", "cue": bytes(28)}
    path = add_chunks(save(tmp_path / "A101.WAV", mix[:4000]), **chunks, MD5=hashlib.md5(b"").digest())
    debleed_files(path, "out")
    tail = path.read_bytes()[44 + 9 * 4000 :]
    assert (tmp_path / "out/A101.WAV").read_bytes().endswith(tail.replace(b"MD5 ", b"JUNK"))


def test_a_crashed_wav_comes_back_mended_with_its_chunks(tmp_path, heard, mix):
    data = add_chunks(save(tmp_path / "crash.wav", mix[:4000]), bext=bext(100), iXML=b"<BWFXML/>\n").read_bytes()
    (tmp_path / "crash.wav").write_bytes(data[:40] + bytes(4) + data[44:])
    assert "crash" in debleed_files("crash.wav", "out", reduction_db=0).notices[0].removeprefix("crash")
    np.testing.assert_allclose(soundfile.read("out/crash.wav")[0], mix[:4000], atol=2**-22)
    assert soundfile.info("out/crash.wav").subtype == "PCM_24"
    assert Recording("out/crash.wav").time_code == 100 * RATE
    assert b"<BWFXML/>" in (tmp_path / "out/crash.wav").read_bytes()


@pytest.mark.parametrize(
    ("name", "codec", "written"),
    [
        ("a.flac", "flac", "a.flac"),
        ("a.m4a", "alac", "a.m4a"),
        ("a.caf", "alac", "a.caf"),
        ("a.wv", "wavpack", "a.wv"),
        ("a.mp3", "mp3", "a.wav"),
    ],
)
def test_a_compressed_file_keeps_its_tags_and_only_a_lossy_one_becomes_wav(tmp_path, heard, mix, name, codec, written):
    ffmpeg("-i", save(tmp_path / "raw.wav", mix[:20_001, :2]), "-c:a", codec, "-metadata", "title=Früh", name)
    debleed_files(name, "out", reduction_db=0)
    np.testing.assert_array_equal(read_audio(f"out/{written}")[0], read_audio(name)[0])
    with av.open(f"out/{written}") as file:
        assert file.metadata["title"] == "Früh"
        assert file.streams.audio[0].codec_context.codec.canonical_name == ("pcm_f32le" if codec == "mp3" else codec)


@pytest.mark.parametrize("subtype", ["ALAC_16", "ALAC_24"])
def test_alac_in_caf_by_libsndfile_comes_back_as_that(tmp_path, heard, mix, subtype):
    path = save(tmp_path / "a.caf", mix[:20_001, :2], subtype)
    debleed_files(path, "out", reduction_db=0)
    np.testing.assert_array_equal(read_audio("out/a.caf")[0], soundfile.read(path)[0])
    with av.open("out/a.caf") as file:
        assert (file.format.name, file.streams.audio[0].codec_context.name) == ("caf", "alac")


@pytest.mark.parametrize(("late", "surveys"), [(2, [True]), (12, [True, False])])
def test_a_stretch_is_aligned_by_the_beginnings_alone_if_they_share_sound(tmp_path, monkeypatch, mix, late, surveys):
    paths = [save(tmp_path / "a.wav", mix[:, 0]), save(tmp_path / "b.wav", mix[late * RATE :, 1])]
    whole, partial, lined_up = Recording(paths).read(), [], together.Lineup

    def watched(survey, columns):
        partial.append(len(survey.guides[0]) < len(mix))
        return lined_up(survey, columns)

    monkeypatch.setattr(together, "Lineup", watched)
    monkeypatch.setattr(together, "BEYOND_SECONDS", 4)
    stretch = Recording(paths, start=1, duration=3).read()
    assert partial == surveys
    np.testing.assert_array_equal(stretch[:, 0], whole[RATE : 4 * RATE, 0])
    assert (
        np.abs(np.flatnonzero(stretch[:, 1])[:1] - (np.flatnonzero(whole[:, 1])[0] - RATE)).sum() < PATH_SECONDS * RATE
    )
    assert stretch[:, 1].any() == (late < 4)


def test_files_are_aligned_by_the_chosen_channels_alone(tmp_path, mix):
    feed = np.random.default_rng(0).uniform(-0.1, 0.1, len(mix))  # one recorder has it a second later than its room
    ours, theirs = np.c_[feed, mix[:, 0]], np.c_[mix[:, 1], np.roll(feed, RATE)]
    paths = [save(tmp_path / "a.wav", ours, "FLOAT"), save(tmp_path / "b.wav", theirs, "FLOAT")]
    np.testing.assert_array_equal(Recording(paths, channels=[2, 3]).read(), mix[:, :2])


def test_each_track_comes_back_on_its_own_clock_and_untouched_where_it_is_alone(tmp_path, heard, mix):
    late = Recorder(4, 120, rate=11025).record(mix[:, 1], RATE)
    paths = [save(tmp_path / "a.wav", mix[: 20 * RATE, 0]), save(tmp_path / "b.flac", late, "PCM_16", 11025)]
    first, second = debleed_files(paths, "out", reduction_db=HALF).tracks
    assert (first.timing.start, first.timing.drift_ppm) == (0, 0)
    assert second.timing.start == pytest.approx(4, abs=0.01)
    assert second.timing.drift_ppm == pytest.approx(120, abs=5)
    assert second.channels[0].cut_db == pytest.approx(HALF, abs=0.3)
    for path, alone, shared in zip(paths, [(0, 3.9), (16.1, 20)], [(4.1, 20), (0, 15.9)], strict=True):
        (before, rate), (after, _) = soundfile.read(path), soundfile.read(f"out/{path.name}")
        alone, shared = (slice(round(start * rate), round(end * rate)) for start, end in (alone, shared))
        assert soundfile.info(path).subtype == soundfile.info(f"out/{path.name}").subtype
        assert len(after) == len(before)
        np.testing.assert_array_equal(after[alone], before[alone])
        assert snr(before[shared] / 2, after[shared]) > 30


def test_one_recorders_tracks_reach_the_model_as_they_are_though_one_is_short(tmp_path, heard, mix):
    paths = [save(tmp_path / f"{k}.wav", mix[: len(mix) - k, k], "FLOAT") for k in range(2)]
    debleed_files(paths, "out")
    np.testing.assert_array_equal(heard[0][:-1], mix[:-1, :2])


def test_a_callers_feed_is_linked_through_the_microphone_that_hears_it(tmp_path, heard, own):
    def delayed(sound):
        return 0.1 * np.roll(sound, 30)

    host, guest = own[:, 0] + delayed(own[:, 1] + own[:, 2]), own[:, 1] + delayed(own[:, 0])
    tracks = {"guest": guest, "caller": Recorder(2, -80).record(own[:, 2], RATE), "host": host[RATE:]}
    cleaned = debleed_files([save(tmp_path / f"{name}.wav", sound) for name, sound in tracks.items()], "out")
    assert [track.timing.start for track in cleaned.tracks] == pytest.approx([0, 2, 1], abs=0.01)


@pytest.mark.parametrize("channels", [1, 2])
def test_a_track_that_shares_no_sound_comes_back_as_it_was(tmp_path, heard, talk, channels):
    room = talk.images[:2, :, :2].sum(axis=0)
    paths = [save(tmp_path / f"{k}.wav", sound) for k, sound in enumerate([*room.T, talk.images[2, 999:, :channels]])]
    cleaned = debleed_files(paths, "out")
    assert [track.channels[0].role for track in cleaned.tracks] == ["microphone", "microphone", "unrelated"]
    assert "2.wav shares no sound" in cleaned.notices[0]
    assert (tmp_path / "out/2.wav").read_bytes() == paths[2].read_bytes()


def test_a_session_without_bleed_comes_back_as_it_was(tmp_path, heard, own):
    paths = [save(tmp_path / f"{k}.wav", own[:, k]) for k in range(3)]
    assert len(debleed_files(paths, "out").notices) == 3
    assert all((tmp_path / "out" / path.name).read_bytes() == path.read_bytes() for path in paths)


@pytest.mark.parametrize(("cut", "cause"), [(12, "do not take turns"), (13, "lengths differ"), (14, "time codes")])
@pytest.mark.parametrize("channels", [1, 2])
def test_two_halves_of_one_take_are_refused(tmp_path, heard, mix, cut, cause, channels):
    halves = np.split(mix[:, :channels], [cut * RATE])
    paths = [save(tmp_path / f"{k}.wav", half) for k, half in enumerate(halves)]
    if cause == "time codes":
        paths = [add_chunks(path, bext=bext(start)) for path, start in zip(paths, [60, 60 + cut], strict=True)]
    for attempt in (lambda: debleed_files(paths, "out"), Recording(paths).read):
        with pytest.raises(InputError, match=f"share no sound.*{cause}"):
            attempt()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["panned faintly", "one in the centre", "brief", "narrow", "low", "tones"])
def test_one_takes_files_are_taken_as_they_are_if_they_share_any_sound(tmp_path, heard, kind):
    rng, times = np.random.default_rng(0), np.arange(12 * RATE) / RATE
    swell = np.sin(np.pi * times)[:, None] ** 4  # in all sources at once, so that they do not take turns
    sources = 0.1 * swell * rng.standard_normal((len(times), 3))
    gains = {"panned faintly": [[1, 0.03], [0.03, 1], [0, 0]], "one in the centre": [[1, 0], [0, 1], [0.2, 0.2]]}
    if band := {"narrow": [900, 1000], "low": [20, 60]}.get(kind):
        sources = sosfilt(butter(8, band, "bandpass", fs=RATE, output="sos"), sources, axis=0)
    if kind == "tones":
        sources = 0.02 * swell * np.sin(2 * np.pi * times[:, None] * [440, 1250, 0])
    if kind == "brief":
        sources[times > 1] = 0
    audio = sources @ gains.get(kind, [[0.9, 0.3], [0.3, 0.9], [0, 0]]) + 1e-4 * rng.standard_normal((len(times), 2))
    paths = [save(tmp_path / f"{k}.wav", audio[:, k], "FLOAT") for k in range(2)]
    np.testing.assert_array_equal(Recording(paths).read(), audio.astype(np.float32))
    debleed_files(paths, "out")
    np.testing.assert_array_equal(heard, [audio.astype(np.float32)])


def test_files_of_which_no_channel_is_chosen_neither_shift_nor_stop_the_rest(tmp_path, mix):
    sounds = [np.roll(mix[:, 2], RATE), mix[:, :2], mix[::-1, 2][RATE:], mix[:, 2]]
    paths = [save(tmp_path / f"{k}.wav", sound, "FLOAT") for k, sound in enumerate(sounds)]
    np.testing.assert_array_equal(Recording(paths, channels=[5, 3]).read(), mix[:, [2, 1]])


def test_clips_too_short_to_align_are_not_said_to_share_no_sound(tmp_path, heard, mix):
    paths = [save(tmp_path / f"{k}.wav", mix[RATE : RATE + 500, k]) for k in range(2)]
    assert not debleed_files(paths, "out").notices
    assert heard[0].shape == (500, 2)
    with pytest.raises(InputError, match="too short to be aligned, and their lengths differ"):
        debleed_files([paths[0], save(tmp_path / "whole.wav", mix[:, 1])], "other")


def test_time_codes_place_one_recorders_tracks_to_the_sample(tmp_path, heard, mix):
    starts = [0, 12_345]
    paths = [save(tmp_path / f"{k}.wav", mix[start:, k], "FLOAT") for k, start in enumerate(starts)]
    paths = [add_chunks(path, bext=bext(3600 + start / RATE)) for path, start in zip(paths, starts, strict=True)]
    recording = Recording(paths[::-1])
    np.testing.assert_array_equal(recording.read()[12_345:], mix[12_345:, 1::-1])
    assert recording.time_code == 3600 * RATE


def test_microphone_files_for_separating_are_aligned_from_any_start(tmp_path, mix):
    late = Recorder(3, 70, rate=16000).record(mix[:, 1], RATE)
    paths = [save(tmp_path / "a.wav", mix[:, 0]), save(tmp_path / "b.wav", late, rate=16000)]
    recording = Recording(paths)
    whole = recording.read()
    assert recording.sample_rate == 16000
    assert len(whole) == pytest.approx(2 * len(mix), abs=200)
    assert "b.wav: starts 3.0" in recording.notices[0] or "b.wav: starts 2.99" in recording.notices[0]
    assert snr(whole[84_000:100_000], Recording(paths, start=5.25, duration=1).read()) > 60


def test_nothing_is_lost_of_what_was_said_while_the_first_recorder_was_paused(tmp_path):
    mix = conversation(1, "each", 2, 60, RATE).mix
    recorders = Recorder(dropout=(15, 5)), Recorder(ppm=50, dropout=(42, 3))
    paths = [save(tmp_path / f"{k}.wav", each.record(mix[:, k], RATE), "FLOAT") for k, each in enumerate(recorders)]
    assert len(Recording(paths).read()) / RATE == pytest.approx(60, abs=0.03)


def test_a_recorders_mix_stays_and_a_copy_is_cleaned_with_its_microphone(tmp_path, heard, mix):
    audio = np.column_stack([mix @ [0.7, 0.3, 0.4], mix, -0.25 * mix[:, 0], 0 * mix[:, 0]])
    [track] = debleed_files(save(tmp_path / "poly.wav", audio), "out", reduction_db=HALF).tracks
    assert [channel.role for channel in track.channels] == ["mix", *["microphone"] * 3, "copy", "silent"]
    np.testing.assert_allclose(read_audio("out/poly.wav")[0], audio * [1, 0.5, 0.5, 0.5, 0.5, 1], atol=1e-5)


@pytest.fixture(scope="module")
def screen_recording(tmp_path_factory, mix):
    folder, arguments = tmp_path_factory.mktemp("obs"), []
    alice, bob = mix[: 10 * RATE, [0, 0]], mix[: 10 * RATE, [1, 1]]
    tracks = {"Mix": alice + bob, "Alice": alice, "Bob": bob, "Desktop": 0 * bob, "Again": bob}
    for number, (title, sound) in enumerate(tracks.items()):
        arguments[:0] = ["-i", save(folder / f"{title}.wav", sound)]
        arguments += ["-map", len(tracks) - number, f"-metadata:s:a:{number}", f"title={title}"]
    ffmpeg(*VIDEO, *arguments, "-map", 0, "-c:a", "aac", "-timecode", "01:00:00:05", folder / "show.mkv")
    return folder / "show.mkv"


def test_a_screen_recordings_microphones_are_found(tmp_path, heard, screen_recording):
    result = run("debleed", screen_recording, "-o", "out")
    assert names(tmp_path / "out") == ["show_track2.wav", "show_track3.wav"]
    assert 'track 1 "Mix" -> not written\n  a mix' in result.stdout
    assert heard[0].shape[1] == 2
    assert Recording("out/show_track2.wav").time_code == round(3600.2 * RATE)
    np.testing.assert_array_equal(Recording(screen_recording).read(), Recording(screen_recording, track=[2, 3]).read())


@pytest.mark.parametrize("command", ["debleed", "separate"])
@pytest.mark.parametrize("choice", ["2", "2,6"])
def test_a_refusal_lists_the_tracks(heard, screen_recording, command, choice):
    result = run(command, screen_recording, "--track", choice)
    assert result.exit_code == 1
    assert '2 "Alice" (2 ch), 3 "Bob"' in result.stderr


def test_a_stereo_mix_is_known_though_it_holds_more_than_the_tracks(tmp_path, heard, mix):
    music = np.random.default_rng(0).standard_normal((len(mix), 2)) @ [[0.02, 0.01], [0.01, 0.02]]
    tracks = {"mix": mix[:, :1] + mix[:, 1:2] + music, "a": mix[:, 0], "b": mix[:, 1]}
    cleaned = debleed_files([save(tmp_path / f"{name}.wav", sound) for name, sound in tracks.items()], "out")
    assert [each.role for track in cleaned.tracks for each in track.channels] == ["mix"] * 2 + ["microphone"] * 2


def test_namesakes_are_told_apart(tmp_path, heard, mix):
    paths = [save(tmp_path / folder / "audio.wav", mix[: 8 * RATE, k]) for k, folder in enumerate("ab")]
    paths.append(save(tmp_path / "Audio.ogg", mix[: 8 * RATE, 2], "VORBIS"))
    debleed_files(paths, "out")
    assert names(tmp_path / "out") == ["Audio-ogg.wav", "audio-a.wav", "audio-b.wav"]


def test_nothing_is_replaced_without_force_and_an_input_never(tmp_path, heard, mix):
    path = save(tmp_path / "in/take.wav", mix[:4000])
    (tmp_path / "link").symlink_to("in")
    debleed_files(path, "out")
    before = snapshot(tmp_path)
    for folder in ("in", "link", "out/../in"):
        with pytest.raises(InputError, match="would replace this input"):
            debleed_files(path, folder, force=True)
    with pytest.raises(InputError, match="exists; --force"):
        debleed_files(path, "out")
    assert snapshot(tmp_path) == before
    debleed_files("in", "out", reduction_db=0, force=True)
    assert (tmp_path / "out/take.wav").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("when", [0.1, 0.7])
def test_an_interrupted_run_leaves_the_earlier_tracks(tmp_path, heard, mix, when):
    def interrupt(part):
        if part > when:
            raise KeyboardInterrupt

    paths = [save(tmp_path / name, mix[:, k]) for k, name in enumerate(["a.wav", "b.flac"])]
    debleed_files(paths, "out")
    before = snapshot(tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        debleed_files(paths, "out", reduction_db=3, force=True, progress=interrupt)
    assert snapshot(tmp_path / "out") == before


def test_what_passes_full_scale_is_held_there_and_told(tmp_path, heard, mix, monkeypatch):
    def louder(read, *_, **__):
        return (rtbss.Debleeding(4 * block, -3 * block, ((),) * 3, 0) for block in read())

    monkeypatch.setattr(rtbss, "debleed_blocks", louder)
    assert "passed full scale" in debleed_files(save(tmp_path / "a.wav", mix, "PCM_16"), "out").notices[0]
    np.testing.assert_allclose(read_audio("out/a.wav")[0], np.clip(4 * mix, -1, 1), atol=2e-4)


def test_the_account_holds_where_all_is_taken_and_nobody_is_counted(tmp_path, heard, mix, monkeypatch):
    def nearly_all(read, *_, **__):
        return (rtbss.Debleeding(0.01 * block, 0.99 * block, ((),) * 3, 0) for block in read())

    monkeypatch.setattr(rtbss, "debleed_blocks", nearly_all)
    assert "no owner was found; removed bleed at 0 dB, 40 dB" in run("debleed", save(tmp_path / "a.wav", mix)).stdout


def test_the_command_cleans_a_late_drifting_track_on_its_own_timeline(tmp_path, talk):
    recorder = Recorder(3, 70)
    sounds = [talk.mix[:, 0], recorder.record(talk.mix[:, 1], RATE), talk.mix[:, 2]]
    paths = [save(tmp_path / f"{k}.wav", sound, "FLOAT") for k, sound in enumerate(sounds)]
    result = run("debleed", *paths, "-o", tmp_path / "out")
    wanted = recorder.record(talk.images[1, :, 1] + talk.noise[:, 1], RATE)
    assert snr(wanted, soundfile.read(tmp_path / "out/1.wav")[0]) > snr(wanted, sounds[1]) + 8
    assert "s after 0.wav; its clock is" in result.stdout
    assert "keeps person 2; removed bleed at" in result.stdout
