"""The real `rtbss live`, with the real separator, on a private JACK server."""

import numpy as np
import pytest
import soundfile

import rtbss
from rtbss.scoring import image_sdr
from tests.devices.conftest import ROOT
from tools.jack_rig import Rig, delay_of
from tools.synthetic import room_filters, scene

RATE = 16_000
IMAGES = scene(sources=2, seconds=6)
MIXTURE = IMAGES.sum(axis=0)
LOG_KERNELS = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}


def score(heard):
    """The worse talker's SDR at the first microphone, wherever in the loop `heard` lies."""
    start = -delay_of(heard.sum(axis=1), np.tile(MIXTURE[:, 0], 2))
    images = IMAGES[:, :, :1].take(np.arange(start, start + len(heard)), axis=1, mode="wrap")
    return image_sdr(images, heard.T[:, :, None]).min()


def until_separated(rig, run, decibels):
    """A busy machine learns later, so this listens until it is good, for up to a minute of audio."""
    for _ in range(60):
        rig.run_for(1)
        assert run.process.poll() is None, run.said
        if (found := score(rig.captured()[-2 * RATE :])) > decibels:
            return
    pytest.fail(f"the worse talker has {found:.1f} dB")


def assert_kernels_were_warm(said):
    before, _, after = said.partition("Listening to")
    assert "[cache]" in before
    assert "[cache]" not in after


def test_talkers_come_out_apart_and_a_saved_profile_does_it_at_once(server, python):
    live = "-m", "rtbss", "live", "--device", "rig", "--buffer", 500
    with Rig(server, MIXTURE, 4) as rig:
        run = python(*live, "--save-profile", "room", **LOG_KERNELS)
        run.until_it_says("The stems play on rig, outputs 1, 2, 3, 4")
        until_separated(rig, run, 8)
        run.process.terminate()
        said = run.ends()
    with Rig(server, MIXTURE, 4) as rig:
        python(*live, "--profile", "room", "--frozen", "--duration", 2).ends()
        heard = rig.captured()
    start = np.flatnonzero(heard.any(axis=1))[0] + RATE // 10
    assert score(heard[start : start + 3 * RATE // 2]) > 6
    assert_kernels_were_warm(said)


def test_the_time_domain_method_runs_live_with_known_filters(server, python, tmp_path):
    for number, room in enumerate(room_filters(np.random.default_rng(0), 2, 2, RATE), 1):
        soundfile.write(tmp_path / f"{number}.wav", room, RATE, "FLOAT")
    with Rig(server, MIXTURE, 2) as rig:
        options = "--device rig --buffer 1000 --method mdct --filters 1.wav 2.wav"
        run = python("-m", "rtbss", "live", *options.split(), **LOG_KERNELS)
        run.until_it_says("The stems play")
        until_separated(rig, run, 8)
        run.process.terminate()
        assert_kernels_were_warm(run.ends())


def test_the_example_runs(server, python, tmp_path):
    with Rig(server, MIXTURE, 2):
        assert "takes" in python(ROOT / "examples" / "live_solo.py", "rig", 2).ends()
    assert (tmp_path / "takes/take_001/turns.rttm").read_text().startswith("SPEAKER take_001 1 ")
    take = {path.stem: soundfile.read(path)[0] for path in tmp_path.glob("takes/take_001/*.wav")}
    assert take["input"].shape == (2 * RATE, 2)
    assert take["input"].any()
    np.testing.assert_allclose(take["source_1"] + take["source_2"] + take["background"], take["input"], atol=1e-6)
    assert rtbss.Profile.load(tmp_path / "room.profile").channels == 2
