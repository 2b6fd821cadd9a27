import zipfile

import numpy as np
import pytest
import soxr

import rtbss
from rtbss.scoring import image_sdr
from tools.synthetic import scene

RATE = 16000


@pytest.fixture(scope="module")
def images():
    return scene(3, 2, seconds=10)


@pytest.fixture(scope="module", params=["offline", "stream"])
def profile(request, images):
    later = images.sum(axis=0)[2 * RATE :]
    if request.param == "offline":
        return rtbss.separate(later, RATE).profile
    separator = rtbss.Separator(RATE, 2)
    separator.process(later)
    return separator.profile()


@pytest.fixture
def saved(profile, tmp_path):
    profile.save(tmp_path / "room")
    return tmp_path / "room"


@pytest.mark.parametrize(("rate", "options"), [(RATE, {}), (RATE, {"frozen": True}), (44100, {"latency_ms": 40})])
def test_a_stream_separates_from_its_first_second(images, saved, rate, options):
    opening = np.stack([soxr.resample(image[:RATE], RATE, rate) for image in images])
    separator = rtbss.Separator(rate, 2, profile=rtbss.Profile.load(saved), **options)
    stems = separator.process(opening.sum(axis=0)).stems[:, separator.latency :]
    assert image_sdr(opening[:, : stems.shape[1]], stems).mean() > 5.5


def test_saving_and_loading_changes_nothing(images, profile, saved):
    mix = images.sum(axis=0)[:RATE]
    before, after = (
        rtbss.Separator(RATE, 2, profile=p, frozen=True).process(mix) for p in (profile, rtbss.Profile.load(saved))
    )
    np.testing.assert_array_equal(before.stems, after.stems)
    assert [path.name for path in saved.parent.iterdir()] == ["room"]


def test_a_file_in_format_1_opens(tmp_path):
    """Written from the documented fields alone, so that a change to `save` cannot hide a change of format."""
    left, right = np.diag([0.99, 0.01]), np.diag([0.01, 0.99])
    fields = {"rtbss_profile_version": 1, "bin_hz": 125.0, "level": 0.05, "noise": np.zeros((96, 2, 2))}
    fields |= {"stems": [2, 0], "delays": np.zeros((2, 2)), "coherence": np.array([left, right], complex)}
    fields |= {"panned": [False, False], "covariance": np.tile([[left], [right]], (1, 96, 1, 1))}
    np.savez(tmp_path / "old.npz", **fields, seconds=np.ones((2, 96)), support=[99.0, 99.0], voice=np.zeros((2, 84)))
    audio = 0.05 * np.random.default_rng(0).standard_normal((RATE, 1)) * [1, 0]
    stems = rtbss.Separator(RATE, 2, profile=rtbss.Profile.load(tmp_path / "old.npz"), frozen=True).process(audio).stems
    assert np.sum(stems[2] ** 2) > 0.8 * np.sum(audio**2)


def test_a_profile_without_sources_loads(tmp_path):
    rtbss.Separator(RATE, 3).profile().save(tmp_path / "empty")
    assert (
        not rtbss.Separator(RATE, 3, profile=rtbss.Profile.load(tmp_path / "empty"))
        .process(np.ones((999, 3)))
        .stems.any()
    )


def test_a_failed_save_keeps_the_old_file(profile, saved, monkeypatch):
    def full_disk(file, **_):
        file.write(b"PK")
        raise OSError("no space")

    content = saved.read_bytes()
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="no space"):
        profile.save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [content]


def test_a_damaged_file_is_refused(saved):
    content, rng = saved.read_bytes(), np.random.default_rng(0)
    cut = [content[:length] for length in (0, 3, 200, len(content) // 2, len(content) - 9)]
    flipped = [content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :] for at in rng.integers(40_000, 60_000, 5)]
    for damaged in [*cut, *flipped, b"RIFF" + content]:
        saved.write_bytes(damaged[: len(content)])
        with pytest.raises(ValueError, match="room: not an rtbss profile, or a damaged one"):
            rtbss.Profile.load(saved)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"rtbss_profile_version": 3}, "newer rtbss"),
        ({"level": np.nan}, "damaged"),
        ({"delays": np.zeros((3, 5))}, "damaged"),
        ({"voice": np.array([print], object)}, "damaged"),
        *(({"rtbss_profile_version": version}, "damaged") for version in (0, 1.5, np.inf)),
        *(({"level": level}, "damaged") for level in (1e-300, 1e300, 1j)),
        *(({"bin_hz": spacing}, "damaged") for spacing in (1e-9, 1e9)),
        *(({"stems": stems}, "damaged") for stems in ([0, 0, 1], [0, 1, 2.5])),
    ],
)
def test_wrong_fields_and_pickles_are_refused(saved, fields, cause):
    with np.load(saved) as archive:
        np.savez(saved.with_suffix(".npz"), **dict(archive) | fields)
    with pytest.raises(ValueError, match=cause):
        rtbss.Profile.load(saved.with_suffix(".npz"))


@pytest.mark.parametrize(
    ("options", "cause"), [({"channels": 4}, "for 2 microphones"), ({"channels": 2, "sources": 2}, "3 sources")]
)
def test_a_profile_that_does_not_fit_is_refused(profile, options, cause):
    with pytest.raises(ValueError, match=cause):
        rtbss.Separator(RATE, profile=profile, **options)


@pytest.mark.parametrize(
    ("field", "factor"),
    [
        *((field, -1) for field in ("noise", "covariance", "coherence", "seconds", "events", "scatter", "room")),
        *((field, 1e30) for field in ("noise", "covariance", "coherence", "seconds", "delays")),
        *((field, 0) for field in ("covariance", "coherence")),
        *((field, np.array([[1, 50], [50, 1]])) for field in ("covariance", "coherence")),
    ],
)
def test_absurd_values_are_refused(saved, field, factor):
    with np.load(saved) as archive:
        np.savez(saved.with_suffix(".npz"), **dict(archive) | {field: factor * archive[field]})
    with pytest.raises(rtbss.InputError, match="damaged"):
        rtbss.Profile.load(saved.with_suffix(".npz"))


@pytest.mark.parametrize("shape", ["(1000000, 1000000, 1000)", "((2, 2"])
def test_a_damaged_header_is_refused(saved, shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".encode()
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("more.npy", b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header)
    with pytest.raises(rtbss.InputError, match="damaged"):
        rtbss.Profile.load(saved)
