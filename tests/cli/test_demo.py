import re

import numpy as np

from rtbss.files.demo import demo_images
from tests.recordings import NOTES, names, run, save


def test_the_demo_separates_its_talkers_and_can_be_run_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = run("demo")
    before, after = map(float, re.search(r"mean +(\S+) dB +(\S+) dB", first.stdout).groups())
    assert before < -2
    assert after > 6
    written = sorted(["background.wav", "report.html", "source_1.wav", "source_2.wav", "source_3.wav", *NOTES])
    assert names(tmp_path / "rtbss-demo/mix") == written
    assert run("demo").stdout == first.stdout


def test_the_demo_is_a_conversation_with_some_overlap():
    images, rate = demo_images()
    power = np.mean(images.reshape(len(images), -1, rate // 4 * images.shape[2]) ** 2, axis=2)
    talking = np.sum(power > power.mean() / 30, axis=0)
    assert np.mean(talking == 1) > 0.5
    assert np.mean(talking > 1) > 0.1


def test_the_demo_leaves_a_users_mix_alone(tmp_path):
    mine = save(tmp_path / "mix.wav").read_bytes()
    assert "left alone" in run("demo", "-o", tmp_path, "--force").stderr
    assert (tmp_path / "mix.wav").read_bytes() == mine
