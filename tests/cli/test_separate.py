import contextlib
import os
import pty
import resource
import signal
import subprocess
import time

import numpy as np
import pytest

from tests.recordings import QUICK_OPTIONS, RATE, RESULT, RTBSS, mixture, names, run, save, total

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (4000, 17))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_microphone_files_channels_and_times(tmp_path):
    audio = mixture(1, channels=4)
    paths = [save(tmp_path / f"take_{k}.wav", audio[:, k]) for k in range(4)]
    result = run(
        "separate", "--mics", *paths, "--channels", "4,1-2", "--start", 0.25, "--duration", 0.5, *QUICK_OPTIONS
    )
    assert result.exit_code == 0
    assert "2 sources" in result.stdout
    np.testing.assert_allclose(total(tmp_path / "stems/take"), audio[4000:12000, [3, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda path: save(path, NOISE[:, 0]), [], "channel"),
        (lambda path: save(path, NOISE[:, [0, 0]]), [], "identical"),
        (lambda path: save(path, np.vstack([NOISE[:, :2], [0, np.nan]])), [], "NaN"),
        (lambda path: save(path, NOISE[:0, :2]), [], "no audio data"),
        (lambda path: path.write_bytes(b""), [], "no audio data"),
        (lambda path: path.write_bytes(b"RIFF\x24\0\0\0WAVEf"), [], "no audio data"),
        (lambda path: path.write_text("Dear all,\n" * 99), [], "not audio"),
        (lambda path: None, [], "No such file"),
        (lambda path: save(path, NOISE), [], "16"),
        (lambda path: save(path, rate=4000), [], "4000"),
        (lambda path: save(path, rate=384000), [], "384000"),
        (save, ["--channels", "2-3"], "no channel 3"),
        (save, ["--start", "9"], "no audio data after"),
        (save, ["-o", "bad.wav/out"], "cannot write"),
        (lambda path: save(path, NOISE[:, :9]), ["--format", "flac"], "FLAC holds up to 8"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_file_and_the_cause(tmp_path, make, options, cause):
    make(tmp_path / "bad.wav")
    result = run("separate", "bad.wav", *options)
    [line] = result.output.splitlines()
    assert result.exit_code == 1
    assert "bad.wav" in line
    assert cause in line
    assert not (tmp_path / "stems/bad").exists()


@pytest.mark.parametrize(
    "options",
    [
        ["--sources", "9"],
        ["--channels", "0-2"],
        ["--channels", "1,1"],
        ["--dry"],
        ["--duration", "nan"],
        ["-j", "0"],
        ["--save-profile", "-"],
    ],
)
def test_a_bad_option_is_refused_in_one_line(tmp_path, options):
    result = run("separate", save(tmp_path / "take.wav"), *options)
    assert result.exit_code != 0
    assert len(result.output.splitlines()) == 1
    assert names(tmp_path) == ["take.wav"]


def test_the_status_and_the_last_line_say_what_failed_and_names_stay_text(tmp_path):
    save(tmp_path / "in" / os.fsdecode(b"good\xff.wav"))
    (tmp_path / "in/bad\x1b[2J\n.wav").write_text("text")
    result = run("separate", "in", *QUICK_OPTIONS)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1] == r"1 done, 0 skipped, 1 failed: in/bad\x1b[2J\n.wav"
    assert "skipped, already done" in run("separate", "in", *QUICK_OPTIONS).stdout


def test_a_name_that_the_console_cannot_show_does_not_stop_a_batch(tmp_path):
    for name in ("会議", "録音 é"):
        save(tmp_path / f"in/{name}.wav")
    command = [*RTBSS, "separate", "in", "--jobs", "1", *QUICK_OPTIONS]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (result.returncode, names(tmp_path / "stems")) == (0, ["会議", "録音 é"])
    assert r"in/\u9332\u97f3 é.wav: 2 sources" in result.stdout.decode("cp1252")


def test_a_full_disk_is_one_line_and_leaves_nothing(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    take = save(tmp_path / "take.wav")
    run("separate", take, "-o", "warm", *QUICK_OPTIONS)  # the kernels must be cached before the limit
    result = subprocess.run([*RTBSS, "separate", take, *QUICK_OPTIONS], preexec_fn=limit, capture_output=True)
    [line] = result.stderr.decode().splitlines()
    assert (result.returncode, names(tmp_path / "stems")) == (1, [])
    assert line.endswith("File too large")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_nothing_that_looks_finished(tmp_path, stop):
    take = save(tmp_path / "take.wav", np.tile(mixture(5), (24, 1)))
    with subprocess.Popen([*RTBSS, "separate", take, *QUICK_OPTIONS]) as process:
        while process.poll() is None and not list(tmp_path.glob("stems/take/*/*.part")):
            time.sleep(0.005)
        process.send_signal(stop)
    assert process.returncode != 0
    left = [path for path in (tmp_path / "stems").rglob("*") if path.is_file()]
    assert {path.suffix for path in left} == ({".part"} if stop == signal.SIGKILL else set())
    assert run("separate", take, "--duration", 0.5, *QUICK_OPTIONS).exit_code == 0
    assert names(tmp_path / "stems/take") == RESULT


def test_a_terminal_gets_a_progress_bar_and_names_are_not_markup(tmp_path):
    take = save(tmp_path / "[bold]take :smile:.wav", mixture(2), RATE)
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "200"}
    command = [*RTBSS, "separate", take.name, *QUICK_OPTIONS]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment), os.fdopen(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal
            while data := screen.read(4096):
                shown += data
    assert b"100%" in shown
    assert b"[bold]take :smile:.wav: 2 sources" in shown
