"""What goes on beside the engine: reading ahead, decoding once, and tasks on several cores."""

import itertools
import threading
import weakref
from contextlib import closing

import numpy as np
import pytest

import rtbss
from rtbss.files import separate_file
from rtbss.files.passes import Passes
from rtbss.storage.background import run_tasks
from rtbss.storage.media import MediaTrack
from tests.recordings import RATE, load, mixture, names, save, total

AUDIO = np.random.default_rng(0).standard_normal((150_000, 3), np.float32)


def test_a_compressed_file_is_decoded_once_and_no_piece_outlives_its_turn(tmp_path, monkeypatch):
    decoded, held, blocks = [], [], MediaTrack.blocks

    def engine(read, *_, **__):
        for audio in np.split([np.concatenate(list(read())) for _ in range(3)][-1], 4):
            assert all(stems() is None for stems in held)
            held.append(weakref.ref(stems := audio[None] / 4))
            parts = [rtbss.Separation(stems, audio - stems[0], RATE, np.ones(1, bool))]
            del stems
            yield parts.pop()

    monkeypatch.setattr(rtbss, "separate_blocks", engine, raising=False)
    monkeypatch.setattr(MediaTrack, "blocks", lambda *arguments: decoded.append(1) or blocks(*arguments))
    outcome = separate_file(take := save(tmp_path / "take.flac", mixture(), subtype="PCM_24"), tmp_path)
    assert (len(decoded), len(held)) == (1, 4)
    np.testing.assert_allclose(total(outcome.folder), load(take), atol=1e-6)


@pytest.mark.parametrize("threads", [1, 2])
def test_every_pass_is_whole_even_after_one_that_was_left(tmp_path, threads):
    told, before = [], threading.active_count()
    with closing(Passes(lambda: np.array_split(AUDIO, 40), len(AUDIO), tmp_path, threads, told.append)) as passes:
        next(passes.read())
        for _ in range(2):
            np.testing.assert_array_equal(np.concatenate(list(passes.read())), AUDIO)
        passes.rendered(len(AUDIO))
    assert (sorted(told), told[-1]) == (told, 1)
    assert (names(tmp_path), threading.active_count()) == ([], before)


@pytest.mark.parametrize("threads", [1, 3])
def test_tasks_give_their_results_in_order_and_an_error_ends_the_others(threads):
    def task(steps):
        yield from itertools.islice(itertools.repeat(None), steps)
        return 12 // steps

    assert run_tasks(map(task, [6, 1, 4, 2]), threads) == [2, 12, 3, 6]
    with pytest.raises(ZeroDivisionError):
        run_tasks(map(task, [None, 0, None]), threads)
