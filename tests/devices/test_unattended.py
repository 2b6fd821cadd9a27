"""Runs that nobody watches: reconnecting, saving as they go, and JSON."""

import json
import weakref
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import rtbss
from rtbss.cli import main
from rtbss.devices import Controls, DeviceError, Live, Strip, Supervisor, supervisor
from rtbss.devices.hosts import portaudio
from rtbss.devices.keeping import profile_keeper
from rtbss.devices.keeping.profile_keeper import ProfileKeeper
from rtbss.devices.remote import commands
from tests.devices.conftest import ROOT
from tests.devices.serving import TONES, serving, tones_in
from tests.devices.stand_in import SHARE, StandIn
from tools.jack_rig import Rig, wait_until
from tools.osc_traffic import Traffic

LEARNED = rtbss.Profile.load(ROOT / "tests/stored/0.1.0/room.profile")
BLANK = rtbss.Profile.blank(LEARNED.channels)


def test_it_waits_for_its_device_and_comes_back_with_the_same_controls_in_a_new_take(server, stand_in, tmp_path):
    levels = np.tile(np.float32([0.5, 0.25]), (256, 1))

    def until_it_plays(rig, expected):
        wait_until(lambda: rig.frames and np.allclose(rig.captured()[-256:], expected, atol=1e-3), f"{expected}")

    with Traffic(0) as controller:
        run = stand_in(f"--device rig --sources 2 --reconnect --record . --json {' '.join(controller.options)}")
        run.until_it_says("Waiting for the device: there is no input device like 'rig'")
        with Rig(server, levels, 2) as rig:
            until_it_plays(rig, SHARE * levels[0])
            controller.send("/rtbss/stem/1/mute", 1)
            until_it_plays(rig, SHARE * levels[0] * [0, 1])
        run.until_it_says("Waiting for the device: lost rig")
        with Rig(server, levels, 2) as rig:
            until_it_plays(rig, SHARE * levels[0] * [0, 1])
            assert not rig.captured()[:, 0].any()
            controller.send("/rtbss/quit")
            lines = [json.loads(line) for line in run.ends().splitlines() if line.startswith("{")]
    assert [line["take"] for line in lines if line["event"] == "start"] == ["take_001", "take_002"]
    assert all(soundfile.info(tmp_path / f"take_00{number}/source_1.wav").frames for number in (1, 2))


class Learner(StandIn):
    """It knows the room as soon as it has heard anything."""

    def __init__(self, *arguments, profile=None, frozen=False, **options):
        super().__init__(*arguments, **options)
        self.given, self.frozen = profile, frozen

    def profile(self):
        return LEARNED if self.frames else BLANK


def test_a_reconnect_keeps_what_was_learned_and_the_duration_counts_the_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(portaudio, "unload", lambda: None)
    runs, causes, path = [], [], tones_in(tmp_path)

    def start(**options):
        if len(runs) == 2:
            raise DeviceError("gone")
        return Live(file=path, default_output=False, make_separator=Learner, **options)

    def attend(run):
        runs.append(run)
        wait_until(lambda: run.separator.frames, "audio")
        if len(runs) == 1:
            run.separator.frozen = run.controls.bypass = True
        raise DeviceError("lost")

    watched = Supervisor(start, reconnect=True, duration=1.5, strips={1: {"gain_db": 3, "name": "Anna"}})
    with pytest.raises(DeviceError, match="gone"):
        watched.serve(attend, lambda cause: causes.append(str(cause)))
    assert causes == ["lost", "lost", "gone"]
    assert (runs[1].separator.given, runs[1].separator.frozen) == (LEARNED, True)
    assert (runs[1].controls.strip(1), runs[1].controls.bypass) == (Strip(3, name="Anna"), True)


@pytest.mark.parametrize(("output", "muted"), [("headphones", False), ("speakers", True)])
def test_a_reconnect_to_another_default_output_is_muted_again(output, muted):
    watched = Supervisor()
    for name in "headphones", output:
        run = SimpleNamespace(controls=Controls(np.eye(3, 2), muted=True), input_name="mics", output_name=name)
        watched._prepare(run)
        started_muted, run.controls.muted = run.controls.muted, False
    assert started_muted == muted


def test_the_profile_is_saved_as_the_run_goes_and_never_gives_way_to_a_blank_one(tmp_path, monkeypatch):
    monkeypatch.setattr(profile_keeper, "SAVE_SECONDS", 0.01)
    path, latest, notes = tmp_path / "rooms/room", [LEARNED], []
    path.parent.touch()
    with ProfileKeeper(path, lambda: latest[-1], notes.append):
        wait_until(lambda: notes, "a failure")
        path.parent.unlink()
        path.parent.mkdir()
        wait_until(path.exists, "a save")
        latest.append(replace(BLANK))
    assert [note.split()[:2] for note in notes] == [["The", "profile"], ["Nobody", "is"]]
    assert rtbss.Profile.load(path).sources.keys() == LEARNED.sources.keys()


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(rtbss, "Separator", Learner)
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", TONES[:6000], 16_000)
    return lambda options: CliRunner().invoke(main, f"live --file in.wav --record . {options}", catch_exceptions=False)


def test_the_same_command_works_on_the_first_start_and_the_next(live):
    first, second = (live("--profile room --save-profile room") for _ in range(2))
    assert (first.exit_code, second.exit_code) == (0, 0)
    assert ("There is no room yet" in first.stderr, "There is no" in second.stderr) == (True, False)
    assert "No such file" in live("--profile other --save-profile room --force").stderr


def test_names_come_from_the_setup_or_else_the_profile_and_reach_the_turns(live, tmp_path):
    LEARNED.named({0: "Anna", 1: "Ben"}).save("room")
    (tmp_path / "setup.toml").write_text("profile = 'room'\n[stems.2]\nname = 'Cleo'")
    end = json.loads(live("--setup setup.toml --json").stdout.splitlines()[-1])
    assert [strip["name"] for strip in end["strips"][:3]] == ["Anna", "Cleo", ""]
    assert {line.split()[7] for line in (tmp_path / "take_001/turns.rttm").read_text().splitlines()} == {"Anna", "Cleo"}


def test_a_run_in_python_takes_a_profile_by_its_path_as_the_command_does(tmp_path):
    LEARNED.save(tmp_path / "room")
    with Live(file=tones_in(tmp_path), default_output=False, make_separator=Learner, profile=tmp_path / "room") as run:
        assert run.separator.given.sources.keys() == LEARNED.sources.keys()


def test_runs_that_have_ended_do_not_pile_up(tmp_path):
    options = {"file": tones_in(tmp_path), "record": tmp_path, "make_separator": StandIn}
    with Live(**options) as run:
        run.separator.owner, first = run, weakref.ref(run)  # a cycle, as a fault's traceback makes one
    del run
    with Live(**options):
        assert first() is None


def test_a_setup_changes_only_what_it_names():
    controls = Controls(np.eye(3, 2))
    controls.mute("background")  # as in a mix of de-bled tracks
    Supervisor(strips={"background": {"gain_db": -6}})._prepare(SimpleNamespace(controls=controls))
    assert controls.strip("background") == Strip(-6, muted=True)


def test_relearning_drops_the_names_that_the_profile_gave():
    run = SimpleNamespace(controls=Controls(np.eye(3, 2)), separator=StandIn(8000, 2))
    run.separator.profile = lambda: LEARNED.named({0: "Anna"})
    run.controls.rename(0, "Anna")
    run.controls.rename(1, "Guest")
    commands.obey(run, "relearn")
    assert run.controls.names == {1: "Guest"}


def test_a_take_has_the_names_of_its_end(tmp_path):
    with serving(tmp_path, strips={0: {"name": "Anna"}}, record=tmp_path) as watched:
        watched.run.controls.rename(0, "")  # as a relearn does
        watched.run.controls.rename(1, "Ben")
        wait_until(lambda: watched.run.status().seconds > 0.3, "a turn")
    turns = (tmp_path / "take_001/turns.rttm").read_text()
    assert ("Anna" in turns, "Ben" in turns) == (False, True)


def test_json_lines_have_the_time_the_status_and_the_error(live):
    result = live("--json --status-every 0.1 --mono --format flac")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert all(datetime.fromisoformat(line["time"]).tzinfo and line["message"] for line in lines)
    assert (lines[0]["event"], lines[0]["sample_rate"], lines[-1]["event"]) == ("start", 16_000, "end")
    assert lines[-1]["seconds"] == 6000 / 16_000
    assert [True, True, False, False] in [line["active"] for line in lines if line["event"] == "status"]
    assert [soundfile.info(f"take_001/{name}.flac").channels for name in ("input", "source_1")] == [2, 1]
    failed = live("--json --reconnect")
    assert (failed.exit_code, json.loads(failed.stdout)["event"]) == (1, "error")


def test_a_device_that_is_known_by_its_number_cannot_be_waited_for():
    with pytest.raises(rtbss.InputError, match="give its name"):
        Supervisor(device=3, reconnect=True)


def test_devices_can_be_json(server, python):
    (system,) = (
        each for each in json.loads(python("-m", "rtbss", "devices", "--json").ends()) if "JACK" in each["host"]
    )
    assert (system["name"], system["inputs"], system["sample_rate"]) == ("system", 2, 16_000)
