import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner
from scipy.signal import fftconvolve

import rtbss
from rtbss.cli import main
from rtbss.files.filters import read_filters
from rtbss.scoring import image_sdr
from tests.transforms.test_sweep import error_db
from tools.jack_rig import Rig
from tools.synthetic import room_filters, talker

RATE = 16_000
ROOM = 0.5 * room_filters(np.random.default_rng(0), 2, 2, RATE)
HISS = 1e-4 * np.random.default_rng(1).standard_normal((30 * RATE, 2))


def calibrate(*arguments):
    return CliRunner().invoke(main, ["calibrate", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def takes(tmp_path):
    """The written sweep, as a recorder at another rate caught it."""
    assert calibrate("--write-sweep", tmp_path / "sweep.wav").exit_code == 0
    played = soxr.resample(*soundfile.read(tmp_path / "sweep.wav"), RATE)
    for number, room in enumerate(ROOM, 1):
        take = np.pad(fftconvolve(played[:, None], room, axes=0), ((777 * number, 0), (0, 0)))
        soundfile.write(tmp_path / f"take {number}.flac", take + HISS[: len(take)], RATE)
    return [tmp_path / "take 1.flac", tmp_path / "take 2.flac"]


def test_filters_measured_through_the_rig_separate_within_1_db_of_the_true_ones(server, python, tmp_path):
    unplugged = ((0, 0), (1, 0))
    with Rig(server, np.pad(HISS, unplugged), 2, room=np.pad(ROOM, ((0, 0), *unplugged))):
        said = python("-m", "rtbss", "calibrate", "--device", "rig", "--outputs", "1,2", "-o", "room").ends()
    assert "The microphones are inputs 2, 3" in said
    measured = read_filters(sorted((tmp_path / "room").iterdir()), RATE, 2)
    assert max(map(error_db, measured, ROOM)) < -40

    rng = np.random.default_rng(2)
    images = fftconvolve(np.stack([talker(rng, 2, RATE, p) for p in (110, 170)])[:, :, None], ROOM, axes=1)
    mixture = images.sum(axis=0) + 10 * HISS[: images.shape[1]]
    true, found = (
        image_sdr(images, rtbss.separate(mixture, RATE, method="mdct", filters=filters).stems).mean()
        for filters in (ROOM, measured)
    )
    assert true > 10
    assert found > true - 1


def test_a_clipped_take_on_a_device_gives_a_message_and_no_filter(server, python, tmp_path):
    script = "import rtbss.transforms.sweep as s, rtbss.cli; s.sweep.__defaults__ = (1.0,); rtbss.cli.main()"
    with Rig(server, np.clip(3e4 * HISS, -1, 1), 1):
        said = python("-c", script, "calibrate", "--device", "rig", "--sources", 2, "-o", ".", typed="\n").ends(1)
    assert "Put the loudspeaker where source 1 will be" in said
    assert "Error: source 1 (inputs 1, 2): the take is clipped" in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name_the_sweep", [False, True])
def test_takes_recorded_elsewhere_give_the_room(name_the_sweep, takes, tmp_path):
    sweep = ["--sweep", tmp_path / "sweep.wav"] * name_the_sweep
    result = calibrate(*takes, *sweep, "-o", tmp_path / "room")
    assert max(map(error_db, read_filters(result.stdout.splitlines(), RATE, 2), ROOM)) < -35


def test_old_filters_go_only_with_force_and_only_for_a_whole_new_set(takes, tmp_path):
    room = tmp_path / "room"
    calibrate(*takes, "-o", room)
    before = {path.name: path.read_bytes() for path in room.iterdir()}
    soundfile.write(quiet := tmp_path / "quiet.wav", HISS[: 8 * RATE], RATE)
    assert "--force" in calibrate(takes[1], "-o", room).output
    assert "quiet.wav: the sweep is too quiet" in calibrate(takes[1], quiet, "-o", room, "--force").output
    assert {path.name: path.read_bytes() for path in room.iterdir()} == before
    calibrate(takes[1], "-o", room, "--force")
    assert [path.name for path in room.iterdir()] == ["filter_1.wav"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--sources 2", "-o DIR"),
        ("-o room", "--sources"),
        ("-o room --sources 3 --outputs 1,2", "one output, or one each"),
        ("-o room take.wav --device x", "recorded elsewhere"),
        ("-o room take.wav", "take.wav"),
        ("--write-sweep sweep.wav --level 3", "level"),
    ],
)
def test_bad_options_are_refused(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = calibrate(*arguments.split())
    assert result.exit_code
    assert message in result.output
