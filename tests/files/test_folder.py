"""Nothing is lost, and nothing unfinished looks finished."""

import json
import os

import numpy as np
import pytest

from rtbss import InputError
from rtbss.files import separate_file, separate_many
from tests.recordings import QUICK, RESULT, load_stems, mixture, names, save, snapshot, total


@pytest.fixture
def take(tmp_path):
    return save(tmp_path / "take.wav")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_rerun_changes_nothing_even_after_the_input_has_moved(take, out):
    separate_file(take, out, **QUICK)
    before = snapshot(out)
    assert separate_file(take, out, **QUICK).status == "skipped"
    take.with_name("elsewhere").mkdir()
    assert separate_file(take.rename(take.parent / "elsewhere/take.wav"), out, **QUICK).status == "skipped"
    assert snapshot(out) == before


def test_other_settings_other_content_and_edited_stems_need_force(take, out):
    outcome = separate_file(take, out, **QUICK)
    outcome.stems[0].write_bytes(b"my edit")
    before = snapshot(out)
    with pytest.raises(InputError, match="changed afterwards"):
        separate_file(take, out, **QUICK)
    with pytest.raises(InputError, match=r"other settings \(seed\); --force"):
        separate_file(take, out, seed=1, **QUICK)
    written = take.stat().st_mtime_ns
    os.utime(save(take, mixture(seed=1)), ns=(written, written))
    with pytest.raises(InputError, match="different recording"):
        separate_file(take, out, **QUICK)
    assert snapshot(out) == before


def test_a_rerun_supplies_what_is_missing(take, out):
    first = separate_file(take, out, **QUICK)
    stems = load_stems(first)
    first.stems[0].unlink()
    np.testing.assert_array_equal(load_stems(separate_file(take, out, **QUICK)), stems)
    assert "report.html" in names(separate_file(take, out, report=True, **QUICK).folder)


def test_force_removes_the_old_result_and_nothing_else(take, out):
    folder = separate_file(take, out, sources=3, method="mask", format="flac", report=True).folder
    (folder / "notes.txt").write_text("mine")
    (folder / "source_1 edited.wav").write_text("mine")
    (folder / "source_9.wav").write_text("mine too")
    outcome = separate_file(take, out, force=True, **QUICK)
    assert set(names(folder)) == {*RESULT, "notes.txt", "source_1 edited.wav", "earlier-1"}
    assert (folder / "earlier-1/source_9.wav").read_text() == "mine too"
    assert "source_9.wav" in outcome.summary["notices"][-1]


@pytest.mark.parametrize("content", ['{"by": "another program"}', "[1]", "{"])
def test_a_summary_that_is_not_ours_is_kept(take, out, content):
    (out / "take").mkdir(parents=True)
    (out / "take/summary.json").write_text(content)
    with pytest.raises(InputError, match=r"already holds summary\.json"):
        separate_file(take, out, **QUICK)
    separate_file(take, out, force=True, **QUICK)
    assert (out / "take/earlier-1/summary.json").read_text() == content


def test_a_summary_cannot_make_force_remove_other_files(take, out):
    outcome = separate_file(take, out, **QUICK)
    outcome.summary["files"] |= {"../../take.wav": 1, "notes.txt": 4}
    (outcome.folder / "summary.json").write_text(json.dumps(outcome.summary))
    (outcome.folder / "notes.txt").write_text("mine")
    separate_file(take, out, force=True, **QUICK)
    assert take.exists()
    assert "notes.txt" in names(outcome.folder)


def test_an_input_inside_its_own_result_folder_survives(tmp_path):
    take = save(tmp_path / "take/take.wav")
    for force in (False, True):
        separate_file(take, tmp_path, force=force, **QUICK)
    assert set(names(take.parent)) == {*RESULT, "take.wav"}
    with pytest.raises(InputError, match="would replace this input"):
        separate_file(save(tmp_path / "background/background.wav"), tmp_path, force=True, **QUICK)


def test_one_input_is_not_replaced_by_the_result_of_another(take, out):
    stem = separate_file(take, out, **QUICK).stems[0]
    before = snapshot(stem.parent)
    assert separate_many([take, stem], out, force=True, **QUICK)[0].status == "failed"
    assert snapshot(stem.parent) == before


def test_namesakes_do_not_collide_across_runs_even_with_force(tmp_path, out):
    takes = [save(tmp_path / day / "take.wav", mixture(seed=seed)) for seed, day in enumerate("ab")]
    for _ in range(2):
        folders = [separate_file(take, out, force=True, **QUICK).folder for take in takes]
    assert names(out) == ["take", "take-b-wav"]
    for seed, folder in enumerate(folders):
        np.testing.assert_allclose(total(folder), mixture(seed=seed), atol=1e-6)


@pytest.mark.parametrize("earlier", [False, True])
def test_an_interrupted_run_leaves_the_folder_as_it_was(take, out, earlier):
    def interrupt(part):
        if part > 0.9:
            assert list(out.rglob("*.part"))
            raise KeyboardInterrupt

    out.mkdir()
    if earlier:
        separate_file(take, out, **QUICK)
    before = snapshot(out)
    with pytest.raises(KeyboardInterrupt):
        separate_file(take, out, force=True, progress=interrupt, **QUICK)
    assert snapshot(out) == before


def test_a_file_that_appears_during_the_run_is_not_overwritten(take, out):
    with pytest.raises(InputError, match="meanwhile"):
        separate_file(take, out, progress=lambda _: (out / "take/source_1.wav").write_text("mine"), **QUICK)
    assert names(out / "take") == ["source_1.wav"]


def test_an_input_that_is_still_being_recorded_is_not_marked_as_done(take, out):
    with pytest.raises(InputError, match="still recording"):
        separate_file(take, out, progress=lambda part: part > 0.9 and save(take, mixture(1)), **QUICK)
    assert names(out) == []


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("会議 запись.wav", "会議 запись"),
        ("take [1].v2.final.wav", "take [1].v2.final"),
        ("-o %d:$x*.wav", "-o %d:$x*"),
        ("...wav", "recording"),
        ("é" * 125 + ".wav", "é" * 120),
        (os.fsdecode(b"caf\xe9.wav"), os.fsdecode(b"caf\xe9")),
    ],
    ids=["scripts", "dots", "punctuation", "only dots", "long", "undecodable"],
)
def test_any_file_name_works(take, out, name, folder):
    take = take.rename(take.with_name(name))
    assert separate_file(take, out, **QUICK).folder == out / folder
    assert separate_file(take, out, **QUICK).status == "skipped"
    assert names(out / folder) == RESULT
