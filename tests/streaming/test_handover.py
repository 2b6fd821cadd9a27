"""A learner's fault costs a lesson, and never the stream."""

import io
import time

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import rtbss
from rtbss.cli import main
from rtbss.files import RawInput, stream_blocks, stream_file
from rtbss.scoring import image_sdr
from rtbss.streaming.handover import HandOver, Learning
from tools.synthetic import scene

RATE = 16_000
IMAGES = scene(2, 2, 8)
AUDIO = IMAGES.sum(axis=0)


@pytest.fixture
def fault(monkeypatch):
    """While `fault["on"]`, each lesson does its work and then raises, as if it had broken on its last line."""
    state, start = {"on": True, "lessons": 0}, HandOver.start

    def faulty_start(hand_over, hop, learn):
        def broken():
            learn()
            raise np.linalg.LinAlgError("Singular matrix")

        state["lessons"] += 1
        start(hand_over, hop, broken if state["on"] else learn)

    monkeypatch.setattr(HandOver, "start", faulty_start)
    return state


def stems_of(separator, fault, broken_seconds):
    def blocks():
        for second, block in enumerate(np.split(AUDIO, 8)):
            fault["on"] = second in broken_seconds
            yield block

    return np.concatenate([piece.stems for piece in stream_blocks(separator, blocks())], axis=1)


@pytest.mark.parametrize("broken_seconds", [range(2), range(4, 6), range(4, 8)], ids=["at first", "later", "for good"])
def test_the_last_filter_is_kept_and_learning_is_tried_again(broken_seconds, fault):
    with rtbss.Separator(RATE, 2, sources=2) as separator, pytest.warns(RuntimeWarning, match="Singular matrix"):
        stems = stems_of(separator, fault, broken_seconds)
    assert image_sdr(IMAGES[:, 4 * RATE :], stems[:, 4 * RATE :]).min() > 6
    assert separator.learning.failures >= 2
    assert bool(separator.learning.failing) == (7 in broken_seconds)


def test_the_time_domain_method_goes_on_when_both_its_learners_fail(fault):
    with rtbss.Separator(RATE, 2, sources=2, method="mdct") as separator, pytest.warns(RuntimeWarning):
        stems = stems_of(separator, fault, range(3, 8))
    assert len(separator.learning.failing) == 2
    assert image_sdr(IMAGES[:, 4 * RATE :], stems[:, 4 * RATE :]).min() > 6


def test_a_paused_learner_starts_no_lesson(fault):
    fault["on"] = False
    with rtbss.Separator(RATE, 2, sources=2) as separator:
        separator.learning.paused = True
        separator.process(AUDIO[: 2 * RATE])
        assert not fault["lessons"]
        separator.learning.paused = False
        separator.process(AUDIO[2 * RATE : 3 * RATE])
        assert fault["lessons"]


def test_in_real_time_a_fault_is_counted_and_nothing_is_printed(recwarn):
    hand_over = HandOver("learner", learning := Learning(), None)
    hand_over.start(0, lambda: 1 / 0)
    while not hand_over.ready:
        assert hand_over.collect(0) is None
        time.sleep(0.001)
    hand_over.close()
    assert (learning.failures, learning.fault, len(recwarn)) == (1, "ZeroDivisionError: division by zero", 0)


def test_a_pipe_goes_on_to_its_end_and_its_summary_says_so(fault, tmp_path):
    with pytest.warns(RuntimeWarning):
        outcome = stream_file(RawInput(io.BytesIO(AUDIO[: 2 * RATE].tobytes()), RATE, 2), tmp_path, sources=2)
    assert outcome.summary["frames"] == 2 * RATE
    assert "Singular matrix" in outcome.summary["notices"][0]


def test_a_live_run_goes_on_and_says_so(fault, tmp_path, monkeypatch):
    from rtbss.cli import live_report

    runs, follow, say = [], live_report.Report.follow, live_report.say
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(live_report.Report, "follow", lambda self, run: (runs.append(run), follow(self, run)))
    monkeypatch.setattr(live_report, "say", lambda line: (say(line), "Learning failed" in line and runs[0].stop()))
    soundfile.write(tmp_path / "talk.wav", np.tile(AUDIO, (8, 1)), RATE, "FLOAT")
    options = ["live", "--file", str(tmp_path / "talk.wav"), "--record", str(tmp_path), "--no-console"]
    result = CliRunner().invoke(main, options, catch_exceptions=False)
    assert result.exit_code == 0
    assert "Learning failed (LinAlgError: Singular matrix). The last filter is kept" in result.stderr
    assert "of learning (LinAlgError" in result.stderr.splitlines()[-1]
