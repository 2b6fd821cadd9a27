import numpy as np
import pytest

from rtbss.devices.controls import Controls, choose_outputs, routing
from rtbss.devices.hosts.patch import pick_channels
from rtbss.devices.path.drift import Resampler
from rtbss.devices.path.monitor import Monitor
from rtbss.errors import InputError
from rtbss.result import Separation

RATE = 16_000
LEVELS = np.array([0.1, 0.2, 0.4, 0.01])  # of three stems and the background


def steady(monitor, seconds=0.1):
    """Constant stems, so that the output shows the gains."""
    images = np.ones((4, round(seconds * RATE), 2)) * LEVELS[:, None, None] * [1, 0.5]
    return monitor.render(Separation(images[:3], images[3], RATE, np.ones(3, bool)))


def monitor_with(outputs, mix=False, muted=False):
    controls = Controls(routing(3, outputs, mix), muted)
    return Monitor(RATE, 2, controls), controls


def test_each_stem_has_its_own_output_and_one_more_carries_the_background():
    np.testing.assert_allclose(steady(monitor_with(3)[0])[0], LEVELS[:3])
    np.testing.assert_allclose(steady(monitor_with(4)[0])[0], LEVELS)


@pytest.mark.parametrize("stems", range(1, 9))
@pytest.mark.parametrize("outputs", [1, 2, 3])
def test_the_mix_keeps_every_power_and_pans_the_stems_apart(stems, outputs):
    routes = routing(stems, outputs, mix=True)
    np.testing.assert_allclose((routes**2).sum(axis=1), np.ones(stems + 1))
    assert len(np.unique(routes[:-1].round(6), axis=0)) == (stems if outputs > 1 else 1)


def test_the_mix_includes_the_background():
    middle = (LEVELS[2] + LEVELS[3]) / 2**0.5
    np.testing.assert_allclose(steady(monitor_with(2, mix=True)[0])[0], LEVELS[:2] + middle, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda c: c.solo(1), [0, 0.2, 0, 0]),
        (lambda c: (c.solo(0), c.solo("background")), [0.1, 0, 0, 0.01]),
        (lambda c: (c.solo(1), c.mute(1)), [0, 0, 0, 0]),
        (lambda c: c.mute(2), [0.1, 0.2, 0, 0.01]),
        (lambda c: c.set_gain(0, 20), [1, 0.2, 0.4, 0.01]),
        (lambda c: setattr(c, "muted", True), [0, 0, 0, 0]),
        (lambda c: setattr(c, "bypass", True), [0.71, 0.355, 0.71, 0.355]),
    ],
)
def test_each_control_does_its_job_with_a_fade(change, expected):
    monitor, controls = monitor_with(4)
    before = steady(monitor)
    change(controls)
    heard = np.concatenate([before, *(steady(monitor, 0.004) for _ in range(10))])
    np.testing.assert_allclose(heard[-1], expected, atol=1e-6)
    assert np.abs(np.diff(heard, axis=0)).max() < 0.004
    np.testing.assert_allclose(monitor.peaks, [0.71, 0.355, *LEVELS], rtol=1e-5)


def test_a_muted_start_lets_no_sample_out_even_in_bypass():
    monitor, controls = monitor_with(2, mix=True, muted=True)
    controls.bypass = True
    assert not steady(monitor).any()


@pytest.mark.parametrize(
    "change", [lambda c: c.solo(3), lambda c: c.mute(-1), lambda c: c.set_gain(0, np.nan), lambda c: c.set_gain(0, 99)]
)
def test_a_bad_setting_is_refused_and_changes_nothing(change):
    _, controls = monitor_with(3)
    before = controls.now.gains
    with pytest.raises(InputError):
        change(controls)
    assert controls.now.gains is before


def test_outputs_are_chosen_by_how_many_there_are():
    assert choose_outputs(3, 8, None, False) == ((1, 2, 3), False)
    assert choose_outputs(4, 3, None, False) == ((1, 2), True)
    assert choose_outputs(2, 1, None, False) == ((1,), True)
    assert choose_outputs(2, 8, None, True) == ((1, 2), True)
    assert choose_outputs(3, 8, (7, 8), False) == ((7, 8), True)
    assert choose_outputs(2, 8, (5, 3, 1), False) == ((5, 3, 1), False)
    for outputs in (9,), (0, 1), (), (1, 2, 3, 4):
        with pytest.raises(InputError, match="outputs"):
            choose_outputs(2, 8, outputs, False)


@pytest.mark.parametrize(
    ("levels_db", "needed", "expected"),
    [
        ([-200, -30, -55, -100], None, (2, 3)),
        ([-70, -72, -100, -101], None, (1, 2)),
        ([-15, -20, -75, -75], None, (1, 2)),
        ([-20, -72, -200, -200], None, (1, 2)),  # as faint as a file's channel may be
        ([-200] * 4, None, (1, 2, 3, 4)),
        ([-200, -200, -20, -200], 3, (1, 2, 3)),
    ],
)
def test_inputs_with_a_microphone_are_told_from_empty_ones(levels_db, needed, expected):
    heard = np.random.default_rng(0).standard_normal((4000, 4)) * 10 ** (np.array(levels_db) / 20) + 0.01
    channels, notice = pick_channels(heard, 8000, needed)
    assert channels == expected
    assert ", ".join(map(str, expected)) in notice


def test_a_sound_servers_copies_and_mixes_are_not_microphones():
    pair = np.random.default_rng(0).uniform(-1, 1, (4000, 2))
    assert pick_channels(np.float32(pair @ [[1, 0, 1, 0, 0.5], [0, 1, 0, 1, 0.5]]), 8000, None)[0] == (1, 2)
    assert "Only input 1" in pick_channels(pair[:, [0, 0, 0]], 8000, None)[1]


@pytest.mark.parametrize("seed", range(6))
def test_resampling_is_accurate_for_any_ratio_and_any_blocks(seed):
    rng = np.random.default_rng(seed)
    ratio = [1.0002, 0.9998, 3.0, 0.25, 44.1 / 48, 1.0][seed]
    turn = np.pi * min(ratio, 1) * rng.uniform(0.4, 0.8)
    resampler = Resampler(1, ratio)
    blocks = np.split(np.sin(turn * np.arange(8000)).astype(np.float32)[:, None], np.sort(rng.choice(8000, 300)))
    out = np.concatenate([resampler.process(block) for block in blocks])[:, 0]
    assert len(out) == pytest.approx(8000 * ratio, abs=3)
    ideal = np.sin(turn * (np.arange(len(out)) / ratio - resampler.delay))
    assert np.abs(out - ideal)[200:].max() < 1e-3


def test_one_clipped_sample_shows_for_long_enough_to_be_seen():
    monitor, _ = monitor_with(3)
    background = np.float32([[0, 0], [0, -1]])
    monitor.render(Separation(np.zeros((3, 2, 2)), background, RATE, np.zeros(3, bool)))
    steady(monitor, 1)
    assert list(monitor.clipped > 0) == [False, True]
    steady(monitor, 1.5)
    assert not (monitor.clipped > 0).any()
