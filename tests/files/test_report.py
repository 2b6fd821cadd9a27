import os

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from rtbss.files import edit_result, lanes, separate_file
from rtbss.files.previews import COLUMNS, ROWS, Spectrogram
from rtbss.files.review import hints, talk_of
from tests.meetings import recording, result, talk
from tests.recordings import RATE, program, run, save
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


def test_the_page_is_the_place_to_check_and_to_repair_a_result(tmp_path, monkeypatch):
    folder, name = result(tmp_path, sources=4), '</bdi><script>alert(1)</script> $key" data-lane="mix'
    assert separate_file(recording(), tmp_path, sources=4, report=True, positions=talk().microphones).status == "done"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET).new_page()
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.goto((folder / "report.html").as_uri())
        old_sounds = page.evaluate("players.map(player => player.src)")
        command = page.text_content(".hints code").split()
        assert command[:4] == ["rtbss", "edit", ".", "--merge"]

        monkeypatch.chdir(folder)
        monkeypatch.setattr(lanes, "BASE64_BYTES", 6000)  # the old sounds then come in pieces, as long ones do
        clips, make_clip = [], lanes.Clip
        monkeypatch.setattr(lanes, "Clip", lambda *arguments: clips.append(1) or make_clip(*arguments))
        assert run(*command[1:]).exit_code == 0
        sources = edit_result(folder, names={1: name}).summary["sources"]
        page.reload()
        sounds = page.evaluate("players.map(player => player.src)")
        assert (len(clips), len(sounds), len(set(sounds) - set(old_sounds))) == (1, 5, 1)
        assert page.text_content(".hints") == ""

        rows = [row.locator("td").all_text_contents() for row in page.locator("tr").all()[1:]]
        assert rows[0][1] == name
        true_seconds = np.sort(talk().speaks.sum(axis=1) / 100)
        assert np.sort([float(row[2][:-2]) for row in rows]) == pytest.approx(true_seconds, abs=2)
        assert np.sort([float(row[6][:-1]) for row in rows]) == pytest.approx(np.sort(talk().azimuths), abs=10)
        links = page.evaluate("[...document.links].map(link => link.href)")
        assert {(folder / source["file"]).as_uri() for source in sources} <= set(links)
        assert set(links) <= {path.as_uri() for path in folder.iterdir()}

        turns = sorted((start, end, row) for row, each in enumerate(sources) for start, end in each["active"])
        assert page.locator(".turns button").count() == len(turns)
        start, end, row = shortest = min(turns[:-1], key=lambda turn: turn[1] - turn[0])
        page.locator(".turns button").nth(turns.index(shortest)).click()
        assert start <= page.evaluate(f"players[{row + 1}].currentTime") <= end + 0.6
        page.wait_for_function(f"() => players[{row + 1}].paused && players[{row + 1}].currentTime >= {end}")
        assert page.evaluate(f"players[{row + 1}].currentTime") < turns[-1][1]
        assert faults == []


def test_talk_time_overlap_and_the_hints_that_need_no_profile():
    turns = [[[0, 10], [40, 50]], [[9, 20], [21, 39]], [[0, 9.5], [40.5, 50]], [[20.1, 20.5]], [[12, 18], [25, 30]], []]
    sources = [{"file": f"source_{number}.wav", "active": each, "share": 0.2} for number, each in enumerate(turns, 1)]
    spoken = talk_of(sources)
    assert [*spoken.own, spoken.overlapped[1]] == pytest.approx([20, 29, 19, 0.4, 11, 0, 12])
    assert [spoken.anyone, spoken.several] == pytest.approx([48.4, 30.5])
    assert [hint.options for hint in hints(sources, spoken, None)] == ["--merge 1,3", "--drop 4", "--drop 5"]
    crowd = [*sources[:2], {"file": "source_3.wav", "active": [[0, 50]], "share": 0.03}]
    assert [hint.options for hint in hints(crowd, talk_of(crowd), None)] == ["--drop 3"]
    sources[3]["name"] = "Bo"
    assert "--drop 4" not in [hint.options for hint in hints(sources, spoken, None)]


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
