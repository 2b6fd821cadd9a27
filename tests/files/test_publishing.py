"""Results, profiles and filters take the place of old ones whole, or not at all."""

import errno
import functools
import itertools
import json
import os
import re
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rtbss
from rtbss import InputError
from rtbss.files import separate_file, write_audio
from tests.recordings import QUICK, RATE, RESULT, mixture, names, run, save, total


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def watch(monkeypatch, before):
    """Call `before(name, *arguments)` ahead of everything that changes a folder, or syncs."""

    def watched(name, call, *arguments, **options):
        before(name, *arguments)
        return call(*arguments, **options)

    for name in ("rename", "replace", "unlink", "rmdir", "fsync"):
        monkeypatch.setattr(os, name, functools.partial(watched, name, getattr(os, name)))


def hold_open(monkeypatch, held):
    """As Windows treats a file that an editor has open."""

    def refuse(_, *arguments):
        if str(held) in map(str, arguments) and held.exists():
            raise PermissionError(errno.EACCES, "The file is being used by another process", str(held))

    watch(monkeypatch, refuse)


@pytest.fixture
def take(tmp_path):
    return save(tmp_path / "take.wav")


@pytest.fixture
def folder(take, tmp_path):
    return separate_file(take, tmp_path / "out", **QUICK).folder


@pytest.mark.parametrize("held", RESULT)
def test_a_file_that_is_open_in_an_editor_leaves_the_old_result_whole(take, folder, monkeypatch, held):
    (folder / "source_9.wav").write_text("mine")
    before = contents(folder)
    hold_open(monkeypatch, folder / held)
    with pytest.raises(OSError, match=f"open in another program.*{held}"):
        separate_file(take, folder.parent, force=True, sources=3, method="mask")
    assert contents(folder) == before


def test_a_filter_that_is_open_in_an_editor_leaves_the_old_set_whole(tmp_path, monkeypatch):
    room = tmp_path / "room"
    for number in (1, 2, 3):
        save(room / f"filter_{number}.wav")
    before = contents(room)
    monkeypatch.setattr("rtbss.devices.calibration.response_from_file", lambda *_: (mixture(seed=1), RATE))
    hold_open(monkeypatch, room / "filter_2.wav")
    assert "open in another program" in run("calibrate", "a.wav", "b.wav", "-o", room, "--force").stderr
    assert contents(room) == before


def test_a_kill_at_any_step_leaves_the_old_result_or_the_new_one(take, folder, tmp_path, monkeypatch):
    old, kills = contents(folder), []
    with monkeypatch.context() as patch:
        # A copy holds no lock, and so is what a kill at this moment would leave.
        watch(patch, lambda *_: kills.append(shutil.copytree(folder, tmp_path / str(len(kills)) / "take")))
        separate_file(take, folder.parent, force=True, sources=3, method="mask")
    new, outcomes = contents(folder), []
    for killed in kills:
        if (killed / "summary.json").exists():
            assert {name: data for name, data in contents(killed).items() if data} in (old, new)
        with pytest.raises(InputError, match="other settings"):
            separate_file(take, killed.parent, seed=1, **QUICK)
        outcomes.append([old, new].index({name: data for name, data in contents(killed).items() if data}))
        assert not any(path.stat().st_size for path in killed.glob(".*/**/*") if path.is_file())
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


@pytest.mark.parametrize("error", [OSError(errno.EIO, "I/O error"), KeyboardInterrupt()], ids=["disk", "Ctrl-C"])
def test_a_failure_at_any_move_leaves_the_old_result(take, folder, monkeypatch, error):
    (folder / "source_3.wav").write_text("mine, under a name that the new result takes")
    before = contents(folder)
    for failing in range(2 * (len(RESULT) + 1)):

        def fail(name, source, target=None, failing=failing, moves=itertools.count()):  # noqa: B008
            if name == "rename" and folder in (Path(source).parent, Path(target).parent) and next(moves) == failing:
                raise error

        with monkeypatch.context() as patch, pytest.raises(type(error)):
            watch(patch, fail)
            separate_file(take, folder.parent, force=True, sources=3, method="mask")
        assert contents(folder) == before


def test_the_new_files_are_on_disk_before_an_old_one_is_touched(take, folder, monkeypatch):
    synced, when_touched = set(), []

    def note(name, target, *_):
        if name == "fsync":
            synced.add(os.fstat(target).st_ino)
        elif Path(target).parent == folder:
            when_touched.append(set(synced))

    watch(monkeypatch, note)
    separate_file(take, folder.parent, force=True, format="flac", **QUICK)
    assert {path.stat().st_ino for path in folder.iterdir()} <= when_touched[0]
    assert folder.stat().st_ino in synced


def test_a_run_that_ends_first_does_not_harm_one_beside_it(take, tmp_path):
    out, beside = tmp_path / "out", []

    def overtake(part):
        if part > 0.9 and not beside:
            beside.append(separate_file(take, out, **QUICK))

    assert separate_file(take, out, progress=overtake, **QUICK).status == "skipped"
    assert (beside[0].status, names(out / "take")) == ("done", RESULT)
    np.testing.assert_allclose(total(out / "take"), mixture(), atol=1e-6)


def test_of_runs_that_end_at_once_one_is_published_whole(tmp_path):
    from rtbss.storage.publishing import FileSet

    def publish(folder, run, together):
        try:
            with FileSet(folder, re.compile(r"\d")).replacing() as stage:
                for name in "123":
                    stage(name).write_text(run)
                together.wait()
        except InputError as error:
            assert "meanwhile" in str(error)
            return ""
        return run

    for folder in (tmp_path / str(attempt) for attempt in range(10)):
        with ThreadPoolExecutor(4) as pool:
            winner = "".join(pool.map(publish, [folder] * 4, "abcd", [threading.Barrier(4, timeout=30)] * 4))
        assert contents(folder) == dict.fromkeys("123", winner.encode())


def test_files_are_made_where_they_inherit_the_folders_permissions(take, tmp_path, monkeypatch):
    """On Windows a file keeps the permissions of the folder that it was made in, and 0o700 is owner-only."""
    modes = set()

    def note(name, source, *_):
        if name in ("rename", "replace"):
            modes.add(stat.S_IMODE(Path(source).parent.stat().st_mode))

    watch(monkeypatch, note)
    outcome = separate_file(take, tmp_path / "out", save_profile=tmp_path / "room", **QUICK)
    assert modes == {stat.S_IMODE(outcome.folder.stat().st_mode)}
    (tmp_path / "usual").touch()
    assert {path.stat().st_mode for path in [*outcome.stems, tmp_path / "room"]} == {
        (tmp_path / "usual").stat().st_mode
    }


@pytest.mark.parametrize("options", [{}, {"report": True}], ids=["rerun", "more"])
def test_a_stem_edited_to_the_same_size_and_time_counts_as_edited(take, folder, options):
    stem = folder / "source_1.wav"
    written = stem.stat().st_mtime_ns
    stem.write_bytes(stem.read_bytes()[:-400] + bytes(400))
    os.utime(stem, ns=(written, written))
    before = contents(folder)
    with pytest.raises(InputError, match="changed afterwards"):
        separate_file(take, folder.parent, **options, **QUICK)
    assert contents(folder) == before


def test_a_copied_result_does_not_count_as_edited(take, folder):
    summary = json.loads((folder / "summary.json").read_text())
    for name in summary["files"]:
        os.utime(folder / name, (2e9, 2e9))
    assert separate_file(take, folder.parent, report=True, **QUICK).status == "done"


def test_a_profile_that_is_open_elsewhere_stays(tmp_path, monkeypatch):
    write_audio(tmp_path / "room", mixture(), RATE)
    before = contents(tmp_path)
    hold_open(monkeypatch, tmp_path / "room")
    with pytest.raises(OSError, match="open in another program"):
        rtbss.separate(mixture(), RATE, **QUICK).profile.save(tmp_path / "room")
    assert contents(tmp_path) == before
