import numpy as np
import pytest

from rtbss import InputError
from rtbss.files import separate_many
from tests.recordings import QUICK, RESULT, ffmpeg, load_stems, mixture, names, save, total


@pytest.fixture
def corpus(tmp_path):
    root = tmp_path / "corpus"
    for seed, name in enumerate(["take.wav", "take.flac", "day 2/take.WAV"]):
        save(root / name, mixture(1, seed=seed), subtype="PCM_24")
    (root / "broken.wav").write_text("not audio")
    for other in ("notes.txt", "._take.wav", "day 2/cover.jpg"):
        (root / other).write_text("not a recording")
    (root / "day 2/loop").symlink_to(root)
    return root


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def test_a_corpus_keeps_its_layout_survives_a_bad_file_and_resumes(corpus):
    out, seen, steps = corpus / "stems", [], []
    outcomes = separate_many(corpus, out, on_outcome=seen.append, progress=steps.append, **QUICK)
    assert statuses(outcomes) == ["failed", "done", "done", "done"]
    assert "broken.wav: not audio" in outcomes[0].error
    assert names(out) == ["day 2", "take-corpus-flac", "take-corpus-wav"]
    for outcome, seed in zip(outcomes[1:], [1, 0, 2], strict=True):
        np.testing.assert_allclose(total(outcome.folder), mixture(1, seed=seed), atol=1e-6)
    assert (len(seen), steps[-1]) == (4, pytest.approx(1))

    # The results now lie inside the corpus, and a namesake arrives.
    save(corpus / "broken.wav")
    save(corpus / "day 2/take.aiff")
    assert statuses(separate_many(corpus, out, **QUICK)) == ["done", "skipped", "skipped", "done", "skipped"]


def test_a_search_finds_whatever_can_be_read_and_nothing_else(tmp_path):
    take, found = save(tmp_path / "take.wav"), ["a.ts", "b.mpg", "c.wmv", "d.tta", "e.nut", "f"]
    (root := tmp_path / "in").mkdir()
    for name in found[:-1]:
        ffmpeg("-i", take, "-ar", 32000, root / name)
    save(root / "f")
    ffmpeg("-f", "lavfi", "-i", "color=size=32x32:duration=0.04", root / "picture.png", root / "silent film.ts")
    (root / "script.ts").write_text("export const take = 1;\n")
    (root / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n")
    (root / "noise.bin").write_bytes(np.random.default_rng(0).bytes(100_000))
    np.savez(root / "features.npz", mixture())
    outcomes = separate_many(root, tmp_path / "out", **QUICK)
    assert [(outcome.inputs[0].name, outcome.status) for outcome in outcomes] == [(name, "done") for name in found]


def test_of_a_live_take_only_the_input_is_separated(tmp_path):
    for name in ("input", "all_inputs", "source_1", "source_2", "background"):
        save(tmp_path / f"takes/take_001/{name}.wav")
    save(tmp_path / "takes/source_1.wav")
    outcomes = separate_many(tmp_path / "takes", tmp_path / "out", **QUICK)
    assert [outcome.folder for outcome in outcomes] == [tmp_path / "out/source_1", tmp_path / "out/take_001/input"]


def test_one_job_two_jobs_and_a_cluster_give_the_same_stems(corpus, tmp_path, monkeypatch):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.chdir(tmp_path)  # the worker has another working folder
        ways = [{"jobs": 1}, {"jobs": 2}, {"scheduler": cluster.scheduler_address}]
        runs = [separate_many("corpus", f"out {k}", sources=2, **way) for k, way in enumerate(ways)]
    for outcomes in runs:
        assert statuses(outcomes) == ["failed", "done", "done", "done"]
        for outcome, reference in zip(outcomes[1:], runs[0][1:], strict=True):
            np.testing.assert_array_equal(load_stems(outcome), load_stems(reference))


def test_a_recording_named_twice_is_separated_once_and_an_empty_folder_fails_alone(tmp_path):
    take = save(tmp_path / "in/take.wav")
    (tmp_path / "empty").mkdir()
    outcomes = separate_many([tmp_path / "empty", take, take.parent], tmp_path / "out", **QUICK)
    assert statuses(outcomes) == ["failed", "done"]
    assert "no recordings" in outcomes[0].error


def test_each_folder_of_microphone_files_is_one_take_in_the_recorders_order(tmp_path):
    audio = mixture(channels=3)
    for folder in ("ZOOM0001", "ZOOM0002"):
        for channel, track in enumerate([1, 2, 10]):
            save(tmp_path / folder / f"Tr{track}.WAV", audio[:, channel])
    outcomes = separate_many([], tmp_path / "out", mics=sorted(tmp_path.iterdir()), **QUICK)
    assert [outcome.folder.name for outcome in outcomes] == ["ZOOM0001", "ZOOM0002"]
    np.testing.assert_allclose(total(outcomes[1].folder), audio, atol=1e-6)


def test_an_interrupt_stops_the_other_jobs_and_leaves_only_finished_results(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    takes = [save(tmp_path / f"{number}.wav") for number in range(12)]
    with pytest.raises(KeyboardInterrupt):
        separate_many(takes, tmp_path / "out", jobs=2, on_outcome=interrupt, **QUICK)
    folders = list((tmp_path / "out").iterdir())
    assert 0 < len(folders) < len(takes)
    assert all(names(folder) == RESULT for folder in folders)


def test_one_profile_cannot_come_from_several_recordings(corpus, tmp_path):
    with pytest.raises(InputError, match="one recording"):
        separate_many(corpus, tmp_path / "out", save_profile=tmp_path / "room.profile")


def test_a_malformed_scheduler_address_is_refused(corpus, tmp_path):
    with pytest.raises(InputError, match="no Dask scheduler at nonsense://"):
        separate_many(corpus, tmp_path / "out", scheduler="nonsense://")
