import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtbss import InputError
from rtbss.files.notes import layout_of

PLACES = [[0.0325, 0, 0], [0, 0.02, 0], [-0.0325, -0.01, 0]]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "mics").write_bytes(text.encode(encoding))
    return layout_of(tmp_path / "mics", False, 3)["positions"]


@pytest.mark.parametrize(
    "text",
    [
        "0.0325 0\n0 .02\n-0.0325 -1e-2",
        "# The ring, seen from above\n\n  0.0325   0  0  # by the socket\n0 0.02 0\n−0.0325 –0.01 0\n\n",
        "Our array\nsep=,\nMic,X,Y,Note\n1,0.0325,0,front\n2,0,0.02,\n3,-0.0325,-0.01,back\n,,,\n",
        "x and y of the ring\n# x is 0 at the middle, and y too\n0.0325 0 0\n0 0.02 0\n-0.0325 -0.01 0",
        "y;x\r\n0;0,0325\r\n0,02;0\r\n-0,01;-0,0325\r\n",
        '"0,0325",0\n0,"0,02"\n"-0,0325","-0,01"',
        "0,0325 0\n0 0,02\n-0,0325 -0,01",
        "x (cm)\ty (cm)\n3,25\t0\n0\t2\n-3,25\t-1",
        "# x_mm y_mm\n32.5 0\n0 20\n-32.5 -10",
        "mic 1: 32.5mm 0mm\nmic 2: 0 2 cm\nmic 3: -3.25 cm -10 mm",
        "mic 1 0.0325 0 0\nmic 2 0 0.02 0\nmic 3 -0.0325 -0.01 0",
        "1 0.0325 0 0\n2 0 0.02 0\n3 -0.0325 -0.01 0",
        "前 0.0325 0\n左 0 0.02\n後 -0.0325 -0.01",
        "[[0.0325, 0], [0, 0.02], [-0.0325, -0.01]]",
        "[\n (0.0325, 0, 0),\n (0, 0.02, 0),\n (-0.0325, -0.01, 0)\n]",
        "```\n| x | y |\n|---|---|\n| 0.0325 | 0 |\n| 0 | 0.02 |\n| -0.0325 | -0.01 |\n```",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_positions_as_people_type_them(tmp_path, text, encoding):
    np.testing.assert_allclose(read(tmp_path, text, encoding), PLACES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no positions"),
        ("3.25 0\n0 2\n-3.25 -1", "in metres?"),
        ("1 0.03 0\n2 0 0.02\n3 -0.03 0", "add a header"),
        ("mic 1 0.03 0\nmic 2 0 0.02\nmic 3 -0.03 0", "add a colon"),
        ("0.03 0\n0 0.02", "2 positions, but 3 channels"),
        ("0.03 0\n0 0.02 0\n0 0", "line 2 has 3 values, but line 1 has 2"),
        ("0.03,0\n#REF!,0.02\n0,0", "line 2: '#ref!' is not a length"),
        ("0.03,0\n0,0.02\n(0.03),0", "line 3: write"),
        ("x (in),y (in)\n1,0\n0,1\n0,0", "unit"),
        ("0 0 0.1\n0 0 0.2\n0 0 0.3", "same x and y"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, text)
    assert cause in str(refusal.value)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.text("01.-,;\t\n xy#m[](e"))
def test_any_text_gives_positions_or_a_refusal(tmp_path_factory, text):
    try:
        assert np.shape(read(tmp_path_factory.getbasetemp(), text)) == (3, 3)
    except InputError as error:
        assert "\n" not in str(error)
