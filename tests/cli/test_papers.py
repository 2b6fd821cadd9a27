import numpy as np
import pytest

import rtbss
from tests.recordings import RATE, load, run, save
from tests.rooms import room


@pytest.mark.parametrize(
    ("method", "flags"), [("taghia2012", []), ("leglaive2017", ["--dry"]), ("leglaive2017", ["--fixed-filters"])]
)
def test_the_command_writes_what_python_gives(tmp_path, method, flags):
    scene, options = room(0, 2, seconds=0.5, rate=RATE, t60=0.1), {"fixed_filters": "--fixed-filters" in flags}
    if method == "leglaive2017":
        options["filters"] = scene.filters
        flags = [*flags, "--filters", *(save(tmp_path / f"{k}.wav", each) for k, each in enumerate(scene.filters))]
    take = save(tmp_path / "take.wav", scene.mixture)
    assert run("separate", take, "-o", tmp_path / "out", "--method", method, *flags).exit_code == 0
    written = [load(path) for path in sorted((tmp_path / "out/take").glob("source_?.wav"))]
    np.testing.assert_allclose(written, rtbss.separate(scene.mixture, RATE, method=method, **options).stems, atol=1e-5)


@pytest.mark.parametrize(("method", "instead"), [("taghia2012", "mask"), ("leglaive2017", "mdct")])
def test_streams_are_refused_in_one_line(tmp_path, method, instead):
    take = save(tmp_path / "take.wav")
    for command in (["stream", take, "-o", tmp_path / "out"], ["live", "--file", take]):
        result = run(*command, "--method", method)
        assert result.exit_code
        assert result.stderr.endswith(f"use the {instead} method\n")
        assert result.stderr.count("\n") == 1
