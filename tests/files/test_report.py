import os

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from rtbss.files import separate_file
from rtbss.files.previews import COLUMNS, ROWS, Spectrogram
from tests.recordings import RATE, program, save
from tools.synthetic import scene

NAME = "<img src=x onerror=alert(1)> $title & <!-- sound --> 会議.wav"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def test_the_page_stands_alone_shows_names_as_text_and_plays(tmp_path):
    images = scene(2, 2, 6)
    images[0, 4 * RATE :] = images[1, : 2 * RATE] = 0
    take = save(tmp_path / NAME, images.sum(axis=0))
    os.truncate(take, take.stat().st_size - 8)  # for a notice with the name in it
    outcome = separate_file(take, tmp_path, sources=2, report=True)
    alone = (outcome.folder / "report.html").rename(tmp_path / "sent by mail.html")
    assert str(tmp_path) not in alone.read_text()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET).new_page()
        faults, requests = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        assert page.text_content("h1") == NAME
        assert page.text_content("li").startswith(NAME)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [COLUMNS] * 4
        assert page.evaluate("players.map(player => player.duration)") == pytest.approx([6] * 4, abs=0.2)

        for row, source in zip(page.locator(".who").all(), outcome.summary["sources"], strict=True):
            bar, whole = row.locator("i").first.bounding_box(), row.bounding_box()
            assert 6 * (bar["x"] - whole["x"]) / whole["width"] == pytest.approx(source["active"][0][0], abs=0.05)
        assert sorted(round(source["active"][0][0]) for source in outcome.summary["sources"]) == [0, 2]

        page.locator(".strip img").nth(1).click()  # in its middle
        assert page.evaluate("!players[1].paused && players[1].currentTime") >= 2.9
        page.evaluate("players[2].play()")
        assert page.evaluate("players[1].paused && players[2].currentTime") >= 2.9
        assert faults == []
        assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]


@pytest.mark.parametrize("seconds", [1, 90])
def test_a_tone_shows_where_the_axes_say(seconds):
    frames = seconds * RATE
    tone = np.sin(2 * np.pi * 2000 / RATE * np.arange(frames)) * (np.arange(frames) >= frames / 2)
    spectrogram = Spectrogram(RATE, frames)
    for block in np.array_split(tone.astype(np.float32), 61):
        spectrogram.add(block)
    power = spectrogram.power()
    row = power.sum(axis=1).argmax()
    assert row == pytest.approx(ROWS / 2, abs=1)
    assert np.argmax(power[row] > power[row].max() / 4) == pytest.approx(COLUMNS / 2, abs=3)
