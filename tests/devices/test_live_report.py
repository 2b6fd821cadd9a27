"""What `rtbss live` says while it runs."""

import re
from types import SimpleNamespace

from rtbss.cli import live_report


def said(capsys, seconds, **changing):
    """The lines of a run whose status at each second has the values that these functions give."""
    steady = {"dropouts": 0, "dropped_seconds": 0, "load": 0.1, "warnings": [], "notices": []}
    statuses = (
        SimpleNamespace(seconds=second, **steady | {name: value(second) for name, value in changing.items()})
        for second in range(seconds + 1)
    )
    ended = iter([False] * seconds + [True])
    live_report.Report(SimpleNamespace(notices=[])).follow(
        SimpleNamespace(status=statuses.__next__, wait=lambda _: next(ended))
    )
    return [
        re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (.*)", line)[1] for line in capsys.readouterr().err.splitlines()
    ]


def test_a_warning_is_repeated_while_it_lasts_and_called_off_once_it_is_really_over(capsys):
    lines = said(capsys, 30, warnings=lambda second: ["Slow."] * (second < 24 and second != 5))
    assert lines == [*(f"Warning, at second {at}: Slow." for at in (1, 11, 21)), "Back to normal since second 23."]


def test_one_dropout_that_goes_on_is_reported_again_and_a_buffer_is_advised_only_where_it_helps(capsys):
    dropping = {"dropouts": lambda second: min(second, 1), "dropped_seconds": lambda second: second / 10}
    assert ["--buffer" in line for line in said(capsys, 3, **dropping)] == [True] * 3
    assert ["fewer --channels" in line for line in said(capsys, 3, load=lambda _: 0.8, **dropping)] == [True] * 3


def test_the_separators_notices_are_said_once(capsys):
    assert said(capsys, 5, notices=lambda second: ["odd"] * (second > 1)) == ["Note: odd"]
