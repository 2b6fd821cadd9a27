"""`--setup FILE`."""

from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from rtbss.cli import main, session

SETUP = """
input-device = "scarlett"   # the interface
channels = [1, "3-4"]
max_sources = 3
latency = 8
record = "takes"
profile = "~/studio.profile"
filters = ["a.wav", "b.wav"]
osc-send = [9001, "tablet:9000"]
mono = true
muted = false
no-console = true

[stems.2]
name = "Zoë 👩\u200d🔬"
gain = -3
solo = true

[background]
mute = true
"""


@pytest.fixture
def options(tmp_path, monkeypatch):
    """What the command is left with, or else its message."""
    found = {}
    monkeypatch.setattr(session, "_run", lambda _start, _json, **given: found.update(given))

    def read(text, *arguments):
        (tmp_path / "studio.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        result = CliRunner().invoke(main, ["live", *arguments, "--setup", str(tmp_path / "studio.toml")])
        assert result.exit_code == 0 or result.stderr.startswith(f"Error: {tmp_path / 'studio.toml'}: "), result
        return result.stderr or dict(found)

    return read


def test_it_gives_what_the_command_line_would_with_paths_beside_the_file(options, tmp_path):
    typed = "--input-device scarlett --channels 1,3-4 --max-sources 3 --latency 8 --mono --unmuted --no-console"
    paths = ["--record", tmp_path / "takes", "--profile", Path.home() / "studio.profile"]
    paths += ["--filters", tmp_path / "a.wav", tmp_path / "b.wav"]
    expected = options("", *typed.split(), *map(str, paths), "--osc-send", "9001", "--osc-send", "tablet:9000")
    strips = {1: {"gain_db": -3, "soloed": True, "name": "Zoë 👩\u200d🔬"}, "background": {"muted": True}}
    assert options(SETUP) == expected | {"strips": strips}
    assert options("record = '~'")["record"] == Path.home()
    assert options("\ufeff" + SETUP.replace("\n", "\r\n")) == options(SETUP)


def test_the_command_line_wins(options):
    given = options(SETUP, "--max-sources", "4", "--no-mono", "--muted", "--record", "here", "--device", "umc")
    assert (given["max_sources"], given["mono"], given["muted"], given["record"]) == (4, False, True, Path("here"))
    assert (given["device"], given["input_device"], given["latency_ms"]) == ("umc", None, 8)
    assert options("sources = 2", "--debleed")["sources"] is None
    assert options("debleed = true\nreduction = 12", "--no-debleed")["reduction_db"] is None
    assert options("reduction = 12", "--debleed")["reduction_db"] == 12


@pytest.mark.parametrize("command", ["live", "node"])
def test_every_switch_can_be_turned_off_again(command):
    params = main.get_command(click.Context(main), command).params
    assert [option.name for option in params if option.is_flag and not option.secondary_opts] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("devise = 'x'", "'devise' is not a key of rtbss live. Did you mean 'device'?"),
        ("[stem.1]", "Did you mean 'stems'?"),
        ("setup = 'other.toml'", "'setup' is not a key"),
        ("[stems.1]\ngian = 3", "[stems.1]: 'gian' is not a key of this table. Did you mean 'gain'?"),
        ("[stems.1]\nrecord = 'x'", "Options go above the first table"),
        ("[stems.0]", "from [stems.1] to [stems.8]"),
        ("[[stems]]", "from [stems.1] to [stems.8]"),
        ("stems.1 = 'Anna'", "stems.1 must be a table"),
        ("[stems.1]\ngain = nan", "between -60 and +24 dB"),
        ("[stems.1]\ngain = '3 dB'", "a gain is a number"),
        ("[stems.1]\nname = '2'", "cannot be a name"),
        ("[background]\nmute = 'no'", "mute is true or false"),
        ("mono = 'false'", "mono is true or false"),
        ("sources = 2.5", "sources: '2.5' is not a valid"),
        ("sources = true", "sources takes a number"),
        ("channels = [1, 1]", "names a channel twice"),
        ("max-sources = 2\nmax_sources = 3", "given twice"),
        ('record = "D:\\takes"', "use 'single' quotes"),
        ("device = scarlett", "not valid TOML: Invalid value (at line 1"),
        ("device = 'é'".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(text, cause, options):
    assert cause in options(text)
