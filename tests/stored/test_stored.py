"""What a release wrote, every later one opens. The files beside this one are never written again.

Release 0.1.0 made them from ``0.4 * scene(2, 2, 8, 8000)``. It learned `room.profile` from all but the first second.
`take.flac` is that second, `images.flac` holds its two talkers, and the two results are of `take.flac`.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import rtbss
from rtbss.files import edit_result, read_audio, separate_file, stream_file

STORED = Path(__file__).with_name("0.1.0")
OPTIONS = {"sources": 2, "format": "flac16", "mono": True, "duration": 0.5}


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_stored_profile_gives_each_talker_their_stem_from_the_first_second(tmp_path, saved_again):
    profile = rtbss.Profile.load(STORED / "room.profile")
    if saved_again:
        profile.save(tmp_path / "room")
        profile = rtbss.Profile.load(tmp_path / "room")
    take, rate = read_audio(STORED / "take.flac")
    with rtbss.Separator(rate, 2, profile=profile, frozen=True) as separator:
        stems = separator.process(take).stems[:2, separator.latency :]
    images = np.array(np.hsplit(read_audio(STORED / "images.flac")[0], 2))[::-1, : stems.shape[1]]
    sdr = 10 * np.log10(np.sum(images**2, axis=(1, 2)) / np.sum((images - stems) ** 2, axis=(1, 2)))
    assert sdr.min() > 7  # the release itself gave 8.6 and 11.0 dB


@pytest.fixture(params=["separate", "stream"])
def stored(request, tmp_path):
    """A copy of a result, and the call that made it."""
    folder = shutil.copytree(STORED / request.param, tmp_path / "stems") / "take"
    for path in folder.iterdir():
        os.utime(path, (1e9, 1e9))  # git keeps no times
    command, more = (
        (separate_file, {}) if request.param == "separate" else (stream_file, {"profile": STORED / "room.profile"})
    )
    return folder, lambda **options: command(STORED / "take.flac", folder.parent, **OPTIONS, **more, **options)


def test_a_stored_result_is_known_as_finished(stored):
    folder, rerun = stored
    outcome = rerun()
    assert (outcome.status, outcome.folder) == ("skipped", folder)
    assert outcome.summary.items() >= json.loads((folder / "summary.json").read_text()).items()
    assert [read_audio(path)[0].shape for path in outcome.stems] == [(4000, 1)] * 2


def test_a_stored_result_is_completed(stored):
    folder, rerun = stored
    (folder / "source_2.flac").unlink()
    assert (rerun().status, (folder / "source_2.flac").exists()) == ("done", True)


def test_an_edit_to_a_stored_result_is_noticed_though_the_size_is_the_same(stored):
    folder, rerun = stored
    stem = folder / "source_1.flac"
    stem.write_bytes(stem.read_bytes()[::-1])
    with pytest.raises(rtbss.InputError, match="changed afterwards"):
        rerun()


def test_a_stored_result_can_be_edited_and_a_rerun_keeps_that(stored):
    folder, rerun = stored
    both = sum(read_audio(folder / f"source_{number}.flac")[0] for number in (1, 2))
    [stem] = edit_result(folder, merge=[1, 2], names={1: "Ada"}, report=True).stems
    np.testing.assert_array_equal(read_audio(stem)[0], both)
    assert (folder / "turns.rttm").read_text().split()[1::6] == ["take", "Ada"]
    assert (rerun().status, rerun().stems) == ("skipped", [stem])


@pytest.mark.parametrize(("seconds_later", "names"), [(0, {0: "Ada"}), (30, {})], ids=["its own", "a later run's"])
def test_the_profile_that_a_stored_result_saved_follows_an_edit_after_a_listing(stored, tmp_path, seconds_later, names):
    folder, room = stored[0], shutil.copy(STORED / "room.profile", tmp_path)
    summary = folder / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"profile": room}))
    os.utime(room, (summary.stat().st_mtime + seconds_later + 0.1,) * 2)
    edit_result(folder)
    edit_result(folder, names={1: "Ada"})
    assert rtbss.Profile.load(room).names == names


def test_a_stored_profile_gives_a_file_its_stems_and_takes_names(tmp_path):
    rtbss.Profile.load(STORED / "room.profile").named({1: "Ada"}).save(tmp_path / "room")
    outcome = separate_file(STORED / "take.flac", tmp_path, sources=2, profile=tmp_path / "room")
    assert [source["name"] for source in outcome.summary["sources"]] == [None, "Ada"]
    image = read_audio(STORED / "images.flac")[0][:, :2]
    assert np.sum((read_audio(outcome.stems[1])[0] - image) ** 2) < 0.2 * np.sum(image**2)
