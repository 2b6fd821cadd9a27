"""Merges, drops and names, on every kind of folder."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest

import rtbss
from rtbss import InputError
from rtbss.devices.keeping.noted_take import NotedRecorder
from rtbss.files import RawInput, edit_result, read_turns, separate_file, stream_file, takes
from rtbss.files.summary import digest, read_summary
from rtbss.storage.recorder import Recorder
from tests.conversations import NARROW
from tests.meetings import recording, result, rttm, talk
from tests.recordings import NOTES, QUICK, RATE, load, mixture, names, run, save, snapshot, total


def assert_describes_its_files(folder):
    summary = read_summary(folder)
    assert summary["files"] == {path.name: path.stat().st_size for path in folder.iterdir() if path.suffix != ".json"}
    assert all(digest(folder / name) == value for name, value in summary["sha256"].items())


@pytest.mark.parametrize(
    "options", [{}, {"mono": True, "format": "flac16"}, {"format": "wav24", "output_rate": 11025}], ids=str
)
def test_a_merge_and_a_drop_keep_the_sum_and_all_else_follows(tmp_path, options):
    folder = result(tmp_path, **options)
    before, whole, turns = read_summary(folder), total(folder), rttm(folder)
    one, _, three = (load(folder / source["file"]) for source in before["sources"])
    untouched = (folder / before["sources"][1]["file"]).stat()

    merged = edit_result(folder, merge=[3, 1], names={3: "Ada Li"})
    assert [path.stem for path in merged.stems] == ["source_1", "source_2"]
    np.testing.assert_array_equal(load(merged.stems[0]), one + three)
    assert (merged.stems[1].stat().st_ino, merged.stems[1].stat().st_mtime_ns) == (
        untouched.st_ino,
        untouched.st_mtime_ns,
    )
    assert [turn for turn in rttm(folder) if turn[2] != "Ada_Li"] == [turn for turn in turns if turn[2] == "source_2"]
    for start, end, _ in (turn for turn in turns if turn[2] != "source_2"):
        assert any(who == "Ada_Li" and first <= start and end <= last for first, last, who in rttm(folder))
    plain = result(tmp_path / "plain")  # shares are over all microphones, whatever is written
    share = np.sum((load(plain / "source_1.wav") + load(plain / "source_3.wav")) ** 2) / np.sum(total(plain) ** 2)
    assert merged.summary["sources"][0]["share"] == pytest.approx(share, abs=0.02)

    dropped = edit_result(folder, drop="Ada Li").summary
    assert [(source["number"], source["name"]) for source in dropped["sources"]] == [(2, None)]
    assert dropped["sources"][0]["share"] + dropped["background"]["share"] == pytest.approx(1, abs=1e-5)
    assert dropped["edits"] == [{"merge": [[1, 3]], "names": {"1": "Ada Li"}}, {"drop": [1]}]
    assert {who for *_, who in rttm(folder)} == {"source_2"}
    assert list(rtbss.Profile.load(folder).sources) == [1]
    np.testing.assert_allclose(total(folder), whole, atol=1e-6)
    assert_describes_its_files(folder)


def test_a_merge_that_would_clip_scales_every_file_alike(tmp_path):
    audio = mixture(1) / np.abs(mixture(1)).max() * 3
    outcome = separate_file(save(tmp_path / "loud.wav", audio), tmp_path, format="wav16", **QUICK)
    summary = edit_result(outcome.folder, drop=[1, 2]).summary
    assert summary["gain"] == pytest.approx(1 / 3, rel=0.01)
    assert summary["gain"] < outcome.summary["gain"]
    np.testing.assert_allclose(total(outcome.folder), summary["gain"] * audio, atol=1e-4)
    assert (outcome.folder / "turns.rttm").read_text() == ""


def test_dry_sources_are_merged_too(tmp_path):
    filters = [save(tmp_path / f"{k}.wav", np.array([[1, gain], [0, 0.1]])) for k, gain in enumerate((0.3, 0.9))]
    folder = separate_file(save(tmp_path / "take.wav"), tmp_path, method="mdct", filters=filters, dry=True).folder
    both = load(folder / "dry_1.wav") + load(folder / "dry_2.wav")
    edit_result(folder, merge=[1, 2])
    np.testing.assert_array_equal(load(folder / "dry_1.wav"), both)
    assert_describes_its_files(folder)


@pytest.mark.parametrize("name", ["../../x", "C:\\x", '"Al" <b> & $(rm) {0} %s', "NA", "田中 太郎", "a\u00a0b", "-"])
def test_a_name_is_only_ever_text(tmp_path, name):
    folder = result(tmp_path)
    files = sorted(tmp_path.rglob("*"))
    assert run("edit", folder, f"--name=2={name}").exit_code == 0
    assert sorted(tmp_path.rglob("*")) == files
    assert read_summary(folder)["sources"][1]["name"] == rtbss.Profile.load(folder).names[1] == name
    labels = (folder / "turns.audacity.txt").read_text(encoding="utf-8").splitlines()
    assert {line.split("\t")[2] for line in labels} == {"source_1", name, "source_3"}
    [speaker] = {who for *_, who in rttm(folder)} - {"source_1", "source_3"}
    assert speaker != "NA"  # which pyannote would read as missing
    assert '"' not in speaker


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--merge", "1,7"], "no source '7'; the result has 1 (Ada), 2 (Bo), 3"),
        (["--merge", "1"], "two or more"),
        (["--merge", "Ada,Bo"], "name it"),
        (["--merge", "1,3", "--drop", "3"], "cannot be dropped"),
        (["--name", "3=Ada"], "merge them"),
        (["--name", "3=source_1"], "cannot be a name"),
        (["--name", "3=a\nb"], "one line"),
        (["--name", "Cy"], "1=Ada"),
        (["--ambix", "--positions", os.devnull], "no positions"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(tmp_path, options, cause):
    folder = edit_result(result(tmp_path), names={1: "Ada", 2: "Bo"}).folder
    before, refused = snapshot(folder), run("edit", folder, *options)
    [line] = refused.output.splitlines()
    assert (cause in line, refused.exit_code != 0, snapshot(folder)) == (True, True, before)


def test_folders_that_cannot_be_edited_say_why(tmp_path):
    folder = result(tmp_path)
    with pytest.raises(InputError, match=r"is it .*our meeting\?"):
        edit_result(tmp_path, drop=1)
    save(folder / "source_3.wav", np.zeros((100, 4)), NARROW)
    with pytest.raises(InputError, match=r"source_3\.wav no longer has the length"):
        edit_result(folder, merge=[1, 3])
    summary = read_summary(folder)
    summary["sources"][0]["file"] = "source_1.wav/../../elsewhere.wav"
    (folder / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(InputError, match="damaged"):
        edit_result(folder, drop=1)


def test_an_edit_that_is_interrupted_at_any_step_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    folder, rename = result(tmp_path), Path.rename
    before = snapshot(folder)
    for steps in range(100):
        left = iter(range(steps, -100, -1))

        def interrupted(path, target, left=left):
            if next(left) == 0:
                raise KeyboardInterrupt
            return rename(path, target)

        monkeypatch.setattr(Path, "rename", interrupted)
        try:
            edit_result(folder, merge=[1, 2], drop=3)
            break
        except KeyboardInterrupt:
            assert snapshot(folder) == before
    assert steps > 12
    assert names(folder) == sorted(["background.wav", "source_1.wav", *NOTES])


def test_turns_that_the_user_corrected_are_kept(tmp_path):
    folder = result(tmp_path)
    (folder / "turns.rttm").write_text("mine")
    assert "earlier-1" in edit_result(folder, names={1: "Ada"}).summary["notices"][-1]
    assert (folder / "earlier-1/turns.rttm").read_text() == "mine"


def test_a_listing_writes_nothing(tmp_path):
    folder = result(tmp_path)
    (folder / "turns.rttm").write_text("mine")
    before = snapshot(folder)
    assert run("edit", folder).output.count("speaks for") == 3
    assert snapshot(folder) == before
    (folder / "turns.rttm").unlink()
    assert (edit_result(folder).status, bool(rttm(folder))) == ("done", True)


def test_no_rerun_undoes_an_edit(tmp_path):
    folder = edit_result(result(tmp_path), merge=[1, 2], names={1: "Ada"}).folder
    before, merged = snapshot(folder), load(folder / "source_1.wav")
    assert (separate_file(recording(), tmp_path).status, snapshot(folder)) == ("skipped", before)
    with pytest.raises(InputError, match=r"other settings \(mono\); --force moves the edited result"):
        separate_file(recording(), tmp_path, mono=True)

    (folder / "turns.rttm").unlink()
    more = separate_file(recording(), tmp_path, positions=talk().microphones, save_profile=tmp_path / "room")
    assert [(source["name"], source["azimuth"] is None) for source in more.summary["sources"]] == [
        ("Ada", False),
        (None, False),
    ]
    assert "Ada" in {who for *_, who in rttm(folder)}
    assert rtbss.Profile.load(tmp_path / "room").names == {0: "Ada"}

    (folder / "source_3.wav").unlink()
    with pytest.raises(InputError, match="would undo"):
        separate_file(recording(), tmp_path)
    forced = separate_file(recording(), tmp_path, force=True, duration=2, **QUICK)
    assert "earlier-1" in forced.summary["notices"][-1]
    np.testing.assert_array_equal(load(folder / "earlier-1/source_1.wav"), merged)


def test_a_saved_profile_follows_the_edit_unless_it_has_moved_on(tmp_path):
    folder, room = result(tmp_path), tmp_path / "room"
    separate_file(recording(), tmp_path, save_profile=room)
    assert edit_result(folder, names={2: "Bo"}).summary["notices"][-1] == "room follows the edits too"
    assert rtbss.Profile.load(room).names == {1: "Bo"}
    rtbss.Profile.load(room).named({0: "Ada"}).save(room)
    assert "did not get the edit" in edit_result(folder, drop=1).summary["notices"][-1]
    assert rtbss.Profile.load(room).names == {0: "Ada", 1: "Bo"}


def test_a_run_that_updates_its_own_profile_is_skipped_the_next_time(tmp_path):
    rtbss.Profile.load(result(tmp_path)).save(room := tmp_path / "room")
    options = {"profile": room, "save_profile": room, "duration": 3}
    assert [separate_file(recording(), tmp_path / "next", **options).status for _ in range(2)] == ["done", "skipped"]
    rtbss.Profile.load(room).named({0: "Ada"}).save(room)
    with pytest.raises(InputError, match=r"other settings \(profile\)"):
        separate_file(recording(), tmp_path / "next", **options)


def record(recorder):
    recorder.add_input(talk().mix)
    recorder.add_separated(talk().images, talk().noise)
    return recorder


@pytest.mark.parametrize("options", [{}, {"mono": True, "format": "flac"}], ids=str)
def test_a_live_take_has_turns_and_can_be_edited(tmp_path, options):
    profile = rtbss.Profile.load(result(tmp_path)).named({1: "Bo"})
    (take := tmp_path / "take_001").mkdir()
    with rtbss.Separator(NARROW, 4, profile=profile) as separator:
        record(NotedRecorder(separator, take, NARROW, 4, 3, **options)).close()
    turns = rttm(take)
    assert {who for *_, who in turns} == {"source_1", "Bo", "source_3"}
    assert len(list(read_turns(take))) == len(turns)
    heard = next(take.glob("input.*")).read_bytes()
    outcome = edit_result(take, merge=["Bo", 3], report=bool(options))
    assert [source["name"] for source in outcome.summary["sources"]] == [None, "Bo"]
    np.testing.assert_allclose(total(take)[:, 0], talk().mix[:, 0], atol=1e-5)
    assert next(take.glob("input.*")).read_bytes() == heard
    assert_describes_its_files(take)


def test_turns_that_the_user_corrected_in_a_take_are_kept(tmp_path):
    record(NotedRecorder(None, tmp_path, NARROW, 4, 3)).close()
    (tmp_path / "turns.rttm").write_text("mine")
    edit_result(tmp_path, names={1: "Ada"})
    assert [(path.name, path.read_text()) for path in (tmp_path / "earlier-1").iterdir()] == [("turns.rttm", "mine")]


def test_a_take_is_edited_only_once_it_has_stopped_growing(tmp_path, monkeypatch):
    recorder = record(Recorder(tmp_path, NARROW, 4, 3))
    monkeypatch.setattr(takes.time, "sleep", lambda _: record(recorder))
    with pytest.raises(InputError, match="still being recorded"):
        edit_result(tmp_path, merge=[1, 2])
    monkeypatch.setattr(takes.time, "sleep", lambda _: None)
    assert len(edit_result(tmp_path, merge=[1, 2]).stems) == 2  # as after a kill
    recorder._open_files.close()


def test_a_recorded_pipe_can_be_edited(tmp_path):
    folder = stream_file(RawInput(io.BytesIO(mixture(1).tobytes()), RATE, 2), tmp_path, **QUICK).folder
    edit_result(folder, merge=[1, 2])
    np.testing.assert_allclose(total(folder), load(folder / "input.wav"), atol=1e-6)
    assert_describes_its_files(folder)
