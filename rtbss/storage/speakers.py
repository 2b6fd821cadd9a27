"""What people are called, and their turns as files for other programs: RTTM, and Audacity's labels."""

import re
import unicodedata
from collections.abc import Mapping

from rtbss.errors import InputError
from rtbss.signal.activity import Intervals
from rtbss.signal.turns import in_order
from rtbss.storage.names import LABELS, TURNS, UNPRINTABLE
from rtbss.storage.publishing import Stage

LONGEST_NAME = 100
_TAKEN = re.compile(r"(source[_ ])?\d+|background", re.IGNORECASE)  # these stand for stems that have no name
# pyannote reads RTTM with pandas, to which these are missing values.
_MISSING = re.compile(r"-?(NaN|nan|1\.#IND|1\.#QNAN)|#?(N/A|NA)|<NA>|n/a|NULL|null|None|")


def checked_names(names: Mapping[int, str]) -> dict[int, str]:
    """Without the space around them. Any text on one line is a name, if no other stem goes by it."""
    checked: dict[int, str] = {}
    for stem, name in names.items():
        if not isinstance(name, str) or not 0 < len(name.strip()) <= LONGEST_NAME or UNPRINTABLE.search(name):
            raise InputError(f"a name is one line of text, of up to {LONGEST_NAME} letters, unlike {name!r}")
        name = unicodedata.normalize("NFC", name.strip())
        if _TAKEN.fullmatch(_field(name)):
            raise InputError(f"{name!r} cannot be a name, since that is how stems without one are called")
        if _field(name) in map(_field, checked.values()):
            raise InputError(f"two stems would be called {name!r}; if they are one person, merge them")
        checked[stem] = name
    return checked


def speaker_of(stem: int, name: str | None) -> str:
    """Someone without a name goes by that of their file."""
    return name or f"source_{stem + 1}"


def write_turns(stage: Stage, recording: str, activity: Mapping[int, Intervals], names: Mapping[int, str]) -> None:
    """Write both files, from the intervals and the names of stems that count from 0."""
    speakers = [speaker_of(stem, names.get(stem)) for stem in activity]
    turns = [(start, end, speakers[row]) for start, end, row in in_order(activity.values())]
    lines = {
        TURNS: (
            f"SPEAKER {_field(recording)} 1 {start:.3f} {end - start:.3f} <NA> <NA> {_field(speaker)} <NA> <NA>\n"
            for start, end, speaker in turns
        ),
        LABELS: (f"{start:.3f}\t{end:.3f}\t{speaker}\n" for start, end, speaker in turns),
    }
    for name, text in lines.items():
        stage(name).write_bytes("".join(text).encode())


def _field(text: str) -> str:
    """RTTM parts its fields by white space, and has no way to quote."""
    word = re.sub(r'[\s"]', "_", UNPRINTABLE.sub("_", text))
    return word + "_" * bool(_MISSING.fullmatch(word))
