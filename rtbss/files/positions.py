"""The microphones' positions, from a text file as people type it or a spreadsheet saves it."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from rtbss.errors import InputError

LARGEST_BYTES = 1 << 16
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:~([cm]?m))?")
_ONE_CELL = re.compile(r"[^,]+|-?\d+,\d[^,]*")
_AXIS = re.compile(r"([xyz])(?:[~_]([a-z]+))?")


def read_positions(path: Path) -> list[list[float]]:
    """``[x, y, z]`` in metres, from a line for each microphone. docs/meeting.md says what a line may look like."""
    with path.open("rb") as file:
        data = file.read(LARGEST_BYTES + 1)
    text = from_bytes(data).best() if len(data) <= LARGEST_BYTES else None
    if text is None:
        raise InputError(f"{path}: not a text file with a line of x, y and z for each microphone")
    try:
        return _positions(list(_lines(str(text))))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that is a header or holds a number."""
    text = unicodedata.normalize("NFKC", text).lower().replace("−", "-").replace("–", "-")
    for number, line in enumerate(text.splitlines(), 1):
        if bracketed := re.search(r"\([\d.]+\)", line):
            raise InputError(
                f"line {number}: write {bracketed[0]} without brackets, and with a minus if it is negative"
            )
        uncommented = line.strip().removeprefix("#")  # NumPy writes a header as a comment
        only_axes = all(map(_AXIS.fullmatch, _cells(uncommented)))
        line = uncommented if only_axes else re.split(r"#(?![,;\t]|\d+[,;\t]|\S+!|n/a)", line)[0]
        for row in re.split(r"\],? *\[", line):  # as in JSON
            cells = _cells(row)
            if any(map(_NUMBER.fullmatch, cells)) or _axes(cells):
                yield number, cells


def _cells(line: str) -> list[str]:
    """A unit is tied to its number or its axis by a tilde."""
    line = re.sub(r'"(-?\d+),(\d+)"', r"\1.\2", line)
    line = re.sub(r"(?:(?<=[\d.]) *|(?<=\b[xyz]) *[(\[/ ])([cm]?m|in|ft)\b", r"~\1", line)
    line = re.sub(r"""[()\[\]"'\ufeff]""", "", line).strip()
    words = line.split()
    if re.search(r"[;\t]", line) or (words[1:] and "." not in line and all(map(_ONE_CELL.fullmatch, words))):
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)  # the commas are decimal, as something else parts the numbers
    if re.search(r"[;\t,|]", line):
        return [cell.strip() for cell in re.split(r"[;,|:]|\t+", line.rstrip(";,| "))]
    return re.split(r"[\s:]+", re.sub(r"^([^\W\d]+) +(\d+)(?=:| +\S+ +\S+ +\S)", r"\1\2", line))  # "mic 1" is one cell


def _positions(lines: list[tuple[int, list[str]]]) -> list[list[float]]:
    header = next((row for row, (_, cells) in enumerate(lines) if _axes(cells)), None)
    rows = lines if header is None else lines[header + 1 :]
    if not rows:
        raise InputError("there are no positions in it")
    columns = _unheaded(rows) if header is None else _axes(lines[header][1])
    first, width = (rows[0] if header is None else lines[header])[0], len(lines[header or 0][1])
    positions = []
    for number, cells in rows:
        # Under a header, a line may leave out what comes after its position.
        if not (width if header is None else 1 + max(column for column, _ in columns.values())) <= len(cells) <= width:
            raise InputError(f"line {number} has {len(cells)} values, but line {first} has {width}")
        positions.append([_metres(cells, *columns[axis], number) if axis in columns else 0.0 for axis in "xyz"])
    return positions


def _axes(cells: list[str]) -> dict[str, tuple[int, str | None]]:
    """The column and the unit of each axis that a header names. They stand side by side, unlike those in a title."""
    axes = {axis[1]: (column, axis[2]) for column, cell in enumerate(cells) if (axis := _AXIS.fullmatch(cell))}
    columns = [column for column, _ in axes.values()]
    return axes if {"x", "y"} <= axes.keys() and max(columns) - min(columns) < len(axes) else {}


def _unheaded(rows: list[tuple[int, list[str]]]) -> dict[str, tuple[int, str | None]]:
    number, cells = rows[0]
    firsts = [cells[0] for _, cells in rows]
    counting = any(firsts == [str(first + row) for row in range(len(rows))] for first in (0, 1))
    if counting and len(cells) == 3:
        raise InputError("the first column may be x, or the microphones' numbers; add a header, such as: mic x y")
    if re.fullmatch(r"\D+", cells[0]) and len(set(firsts)) == 1 < len(rows) and cells[0]:
        raise InputError(f"every line begins with {cells[0]!r}; add a colon after each one's number, as in: mic 1: 0 0")
    labelled = not any(map(_NUMBER.fullmatch, firsts)) or (counting and len(cells) == 4)
    if len(cells) - labelled not in (2, 3):
        raise InputError(f"line {number} is not x, y and perhaps z; if there is more, add a header, such as: mic x y z")
    return {axis: (column, None) for axis, column in zip("xyz", range(labelled, len(cells)), strict=False)}


def _metres(cells: list[str], column: int, unit: str | None, line: int) -> float:
    if not (value := _NUMBER.fullmatch(cells[column])):
        raise InputError(f"line {line}: {cells[column].replace('~', ' ')!r} is not a length, such as 0.035 or 35 mm")
    last = _NUMBER.fullmatch(cells[-1])  # "3 4 0 cm" is all in centimetres
    if (unit := value[2] or unit or (last and last[2]) or "m") not in METRES:
        raise InputError(f"the unit must be one of {', '.join(METRES)}, not {unit!r}")
    return round(float(value[1]) * METRES[unit], 9)
