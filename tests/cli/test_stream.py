import signal
import subprocess
import time

import numpy as np
import pytest

import rtbss
from tests.conversations import NARROW, conversation
from tests.recordings import RATE, RTBSS, ffmpeg, load, mixture, program, run, save, snapshot, total

PIPE = ["stream", "--rate", str(RATE), "--channels", "2", "--sources", "2"]


@pytest.mark.parametrize("tool", ["ffmpeg", "sox"])
def test_as_a_filter_between_real_programs(tmp_path, tool):
    audio = mixture(2)
    take, out = save(tmp_path / "take.wav", audio, subtype="PCM_16"), tmp_path / "out.wav"
    before, after = {
        "ffmpeg": (
            ["-v", "error", "-i", take, "-f", "f32le", "-"],
            ["-v", "error", "-f", "f32le", "-ar", str(RATE), "-ac", "6", "-i", "-", "-c:a", "pcm_f32le", out],
        ),
        "sox": ([take, "-t", "f32", "-"], ["-t", "f32", "-r", str(RATE), "-c", "6", "-", out]),
    }[tool]
    with (
        subprocess.Popen([program(tool), *before], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as first,
        subprocess.Popen([*RTBSS, *PIPE], stdin=first.stdout, stdout=subprocess.PIPE) as filter,
    ):
        subprocess.run([program(tool), *after], stdin=filter.stdout, check=True)
    assert filter.returncode == 0

    assert run("stream", take, "-o", tmp_path, "--sources", 2).exit_code == 0
    expected = [load(tmp_path / f"take/{name}.wav") for name in ("source_1", "source_2", "background")]
    np.testing.assert_allclose(load(out), np.hstack(expected), atol=1e-6)


def test_output_comes_while_the_input_is_open_and_a_closed_reader_ends_it_quietly():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*RTBSS, *PIPE], bufsize=0, **pipes) as process:
        process.stdin.write(mixture()[:400].tobytes())
        assert len(process.stdout.read(24)) == 24
        process.stdout.close()
        process.stdin.write(mixture()[400:800].tobytes())
        process.stdin.close()
        assert process.stderr.read() == b""


def until_recorded(process, path, frames):
    while process.poll() is None and not (path.exists() and path.stat().st_size and len(load(path)) >= frames):
        time.sleep(0.02)


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_signal_to_stop_ends_a_pipe_as_if_its_input_had_ended(name, tmp_path):
    audio = mixture()
    with subprocess.Popen(
        [*RTBSS, *PIPE, "-o", tmp_path],
        stdin=subprocess.PIPE,
        bufsize=0,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # the tests may run under nohup
    ) as process:
        process.stdin.write(audio.tobytes())
        until_recorded(process, tmp_path / "stream/input.wav", len(audio))
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == 0
    np.testing.assert_allclose(total(tmp_path / "stream"), audio, atol=1e-6)
    assert (tmp_path / "stream/summary.json").exists()


def test_a_killed_pipe_leaves_files_that_open_and_the_next_pipe_leaves_them_alone(tmp_path):
    audio = mixture(2)
    with subprocess.Popen([*RTBSS, *PIPE, "-o", tmp_path], stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(audio.tobytes())
        until_recorded(process, tmp_path / "stream/background.wav", 1.9 * RATE)
        process.kill()
    left = snapshot(tmp_path / "stream")
    assert run(*PIPE, "-o", tmp_path, input=mixture().tobytes()).stdout.endswith("stream-2\n")
    assert snapshot(tmp_path / "stream") == left
    np.testing.assert_array_equal(load(tmp_path / "stream/input.wav"), audio)
    assert len(load(tmp_path / "stream/source_1.wav")) >= 1.9 * RATE


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["stream"], "--rate 48000 --channels 2"),
        ([*PIPE, "--frozen"], "--profile"),
        ([*PIPE, "--debleed"], "no --sources"),
        ([*PIPE, "--reduction", "6"], "needs that"),
        ([*PIPE, "--report"], "for a folder"),
        ([*PIPE, "--latency", "1"], "latency"),
        ([*PIPE, "--channels", "1"], "channel"),
        ([*PIPE, "--save-profile", "no/such/folder/room"], "cannot save"),
    ],
)
def test_a_refusal_is_one_line_and_no_samples(options, cause):
    result = run(*options, input=mixture().tobytes())
    [line] = result.stderr.splitlines()
    assert (result.exit_code != 0, result.stdout_bytes) == (True, b"")
    assert cause in line


def test_with_debleed_output_k_is_input_k_cleaned_in_a_pipe_and_in_a_folder(tmp_path):
    audio = conversation(0, "each", 3, rate=NARROW).during(0, 6).mix
    with rtbss.Debleeder(NARROW, 3, reduction_db=12) as debleeder:
        expected = np.vstack([debleeder.process(audio), debleeder.flush()])[debleeder.latency :]
    assert not np.allclose(expected, audio, atol=1e-3)
    command = "stream", "--rate", NARROW, "--channels", 3, "--debleed", "--reduction", 12
    piped = np.frombuffer(run(*command, input=audio.tobytes()).stdout_bytes, "<f4")
    np.testing.assert_array_equal(piped.reshape(-1, 3), expected)
    run(*command, "-o", tmp_path, input=audio.tobytes())
    run("stream", save(tmp_path / "take.wav", audio, NARROW), *command[5:], "-o", tmp_path)
    for folder in "stream", "take":
        np.testing.assert_array_equal(np.hstack([load(tmp_path / folder / f"source_{k}.wav") for k in "123"]), expected)


def test_a_signal_ends_a_wav_pipe_and_what_came_is_separated(tmp_path):
    audio, wav = mixture(), ffmpeg("-i", save(tmp_path / "take.wav"), "-c:a", "pcm_f32le", "-f", "wav", "-")
    with subprocess.Popen([*RTBSS, "separate", "-", "-o", tmp_path], stdin=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(wav)
        until_recorded(process, tmp_path / "stream/input.wav", len(audio))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    np.testing.assert_allclose(total(tmp_path / "stream"), audio, atol=1e-6)
