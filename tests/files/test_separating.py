"""What `separate_file` writes."""

import json
import os

import numpy as np
import pytest
import soundfile
import soxr

import rtbss
from rtbss.files import separate_file
from rtbss.scoring import image_sdr
from tests.recordings import QUICK, RATE, RESULT, load, load_stems, mixture, names, save, snr, total
from tools.synthetic import room_filters, scene

IMAGES = scene(sources=2, channels=3, seconds=4)


def score(tmp_path, audio, images, columns=slice(None)):
    outcome = separate_file(save(tmp_path / "take.wav", audio), tmp_path, sources=2)
    np.testing.assert_allclose(total(outcome.folder), audio, atol=1e-5)
    return image_sdr(images, load_stems(outcome)[..., columns]).mean(), outcome.summary["notices"]


@pytest.fixture(scope="module")
def clean_score(tmp_path_factory):
    return score(tmp_path_factory.mktemp("clean"), IMAGES.sum(axis=0), IMAGES)[0]


def test_the_files_are_the_python_result_and_the_summary_describes_them(tmp_path):
    audio, steps = IMAGES.sum(axis=0), []
    outcome = separate_file(save(tmp_path / "take.wav", audio), tmp_path, sources=2, progress=steps.append)
    expected = rtbss.separate(audio, RATE, 2)
    assert names(tmp_path / "take") == RESULT
    np.testing.assert_array_equal(load_stems(outcome), expected.stems)
    assert image_sdr(IMAGES, expected.stems).mean() > 6

    summary = json.loads((outcome.folder / "summary.json").read_text())
    assert summary == outcome.summary
    assert (summary["version"], summary["sample_rate"], summary["frames"]) == (1, RATE, len(audio))
    assert [source["share"] for source in summary["sources"]] == pytest.approx(expected.shares, abs=1e-5)
    for source, intervals in zip(summary["sources"], expected.activity, strict=True):
        np.testing.assert_allclose(source["active"], intervals, atol=1e-3)
    assert steps == sorted(steps)
    assert steps[-1] == pytest.approx(1)


@pytest.mark.parametrize("extra", ["dead", "duplicated"])
def test_a_useless_channel_costs_nothing_and_is_reported(tmp_path, clean_score, extra):
    audio = IMAGES.sum(axis=0)
    sdr, notices = score(tmp_path, np.hstack([audio, audio[:, :1] * (extra != "dead")]), IMAGES, slice(3))
    assert sdr > clean_score - 0.5
    assert "4" in notices[0]


def test_a_dc_offset_and_inverted_polarity_cost_nothing(tmp_path, clean_score):
    images = IMAGES * np.float32([1, -1, 1])
    assert score(tmp_path, images.sum(axis=0) + np.float32([0.2, -0.1, 0]), images)[0] > clean_score - 0.5


def test_a_20_db_gain_difference_costs_nothing(tmp_path, clean_score):
    gains = np.float32([0.1, 1, 1])
    outcome = separate_file(save(tmp_path / "take.wav", IMAGES.sum(axis=0) * gains), tmp_path, sources=2)
    assert image_sdr(IMAGES, load_stems(outcome) / gains).mean() > clean_score - 0.5


def test_long_digital_silence_costs_nothing(tmp_path, clean_score):
    images = np.pad(IMAGES, ((0, 0), (8 * RATE, 8 * RATE), (0, 0)))
    assert score(tmp_path, images.sum(axis=0), images)[0] > clean_score - 0.5


def test_an_empty_upper_band_costs_nothing(tmp_path, clean_score):
    take = save(tmp_path / "take.wav", soxr.resample(IMAGES.sum(axis=0), RATE, 48000), 48000)
    stems = [soxr.resample(stem, 48000, RATE) for stem in load_stems(separate_file(take, tmp_path, sources=2))]
    images = [soxr.resample(soxr.resample(image, RATE, 48000), 48000, RATE) for image in IMAGES]
    assert image_sdr(np.array(images), np.array(stems)).mean() > clean_score - 0.5


def test_full_scale_clipping_still_separates(tmp_path):
    images = IMAGES / np.quantile(np.abs(IMAGES.sum(axis=0)), 0.999)
    assert score(tmp_path, images.sum(axis=0).clip(-1, 1), images)[0] > 6


@pytest.mark.parametrize("frames", [1, 5, 700])
def test_a_clip_shorter_than_a_window_works(tmp_path, frames):
    audio = np.random.default_rng(0).uniform(-0.5, 0.5, (frames, 2))
    outcome = separate_file(save(tmp_path / "clip.wav", audio), tmp_path, report=True)
    np.testing.assert_allclose(total(outcome.folder), audio, atol=1e-6)


def test_a_cut_off_recording_is_separated_with_a_notice(tmp_path):
    path = save(tmp_path / "take.wav")
    os.truncate(path, path.stat().st_size - 803)
    outcome = separate_file(path, tmp_path, **QUICK)
    np.testing.assert_allclose(total(outcome.folder), mixture()[:-101], atol=1e-6)
    assert "cut off" in outcome.summary["notices"][0]


@pytest.mark.parametrize(("format", "subtype"), [("wav", "FLOAT"), ("wav16", "PCM_16"), ("flac", "PCM_24")])
@pytest.mark.parametrize("level", [1, 30])
def test_nothing_clips_and_all_files_share_one_gain(tmp_path, format, subtype, level):
    audio = level * mixture()
    outcome = separate_file(save(tmp_path / "take.wav", audio), tmp_path, format=format, **QUICK)
    gain = outcome.summary["gain"]
    assert soundfile.info(outcome.stems[0]).subtype == subtype
    assert (gain < 1) == (level > 1 and format != "wav") == any("scaled" in n for n in outcome.summary["notices"])
    np.testing.assert_allclose(total(outcome.folder), gain * audio, atol=1.5 * 2**-15)


def test_mono_takes_each_stem_at_its_strongest_microphone(tmp_path):
    images = scene(2, 2, 3) * np.float32([[[1, 0.3]], [[0.3, 1]]])
    path = save(tmp_path / "take.wav", images.sum(axis=0))
    full, mono = (separate_file(path, tmp_path / str(mono), sources=2, mono=mono) for mono in (False, True))
    microphones = [source["microphone"] for source in mono.summary["sources"]]
    assert sorted(microphones) == [1, 2]
    for single, whole, microphone in zip(load_stems(mono), load_stems(full), microphones, strict=True):
        np.testing.assert_array_equal(single, whole[:, [microphone - 1]])


def test_one_file_per_microphone_gives_the_same_stems(tmp_path):
    paths = [save(tmp_path / f"ZOOM0007_Tr{k + 1}.WAV", mixture()[:, k]) for k in range(2)]
    apart, together = (separate_file(each, tmp_path, **QUICK) for each in (paths, save(tmp_path / "both.wav")))
    assert apart.folder.name == "ZOOM0007"
    np.testing.assert_array_equal(load_stems(apart), load_stems(together))


def test_known_filters_give_dry_sources(tmp_path):
    filters = room_filters(np.random.default_rng(0), 2, 2, RATE)  # the scene's own
    paths = [save(tmp_path / f"filter_{k}.wav", response) for k, response in enumerate(filters)]
    take = save(tmp_path / "take.wav", scene(2, 2, 1.5).sum(axis=0))
    outcome = separate_file(take, tmp_path, method="mdct", filters=paths, dry=True)
    for source, response, image in zip(outcome.summary["sources"], filters, scene(2, 2, 1.5), strict=True):
        [dry] = load(outcome.folder / source["dry_file"]).T
        assert snr(image[:, 0], np.convolve(dry, response[:, 0])[: len(dry)]) > 6


def test_the_profile_is_saved_and_another_file_is_not_replaced_by_it(tmp_path):
    path, profile = save(tmp_path / "take.wav", mixture(2)), tmp_path / "room.profile"
    assert separate_file(path, tmp_path, sources=2, save_profile=profile).status == "done"
    assert rtbss.Profile.load(profile).channels == 2
    assert separate_file(path, tmp_path, sources=2, save_profile=profile).status == "skipped"
    with pytest.raises(rtbss.InputError, match=r"room\.profile exists"):
        separate_file(path, tmp_path / "other", save_profile=profile)
    with pytest.raises(rtbss.InputError, match="would replace an input"):
        separate_file(path, tmp_path / "other", save_profile=path, force=True)


def test_messages_number_the_channels_as_the_file_does(tmp_path):
    audio = mixture(channels=5) * [1, 1, 1, 1, 0]
    outcome = separate_file(save(tmp_path / "dead.wav", audio), tmp_path, channels=[2, 3, 5], **QUICK)
    assert outcome.summary["notices"][0].startswith("channel 5 ")
    audio[9, 2] = np.nan
    with pytest.raises(rtbss.InputError, match=r"NaN.* channel 3"):
        separate_file(save(tmp_path / "nan.wav", audio), tmp_path, channels=[2, 3])
