"""The microphones' positions, from a text file as people type it or a spreadsheet saves it."""

import re
from pathlib import Path

from charset_normalizer import from_bytes

from rtbss.errors import InputError

LARGEST_BYTES = 1 << 16
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:~([cm]?m))?")
_AXIS = re.compile(r"([xyz])(?:[~_]([a-z]+))?")


def read_positions(path: Path) -> list[list[float]]:
    """``[x, y, z]`` in metres, from a line for each microphone. docs/meeting.md says what a line may look like."""
    with path.open("rb") as file:
        data = file.read(LARGEST_BYTES + 1)
    text = from_bytes(data).best() if len(data) <= LARGEST_BYTES else None
    if text is None:
        raise InputError(f"{path}: not a text file with a line of x, y and z for each microphone")
    lines = [(number, _cells(line)) for number, line in enumerate(str(text).splitlines(), 1)]
    try:
        return _positions([(number, cells) for number, cells in lines if any(cells)])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _cells(line: str) -> list[str]:
    """A unit is tied to its number or its axis by a tilde."""
    line = re.sub(r"""[\ufeff"']""", "", line.lower().replace("−", "-").replace("–", "-"))
    comment = re.fullmatch(r"\s*#(\W*x\b.*)", line)  # as NumPy writes a header
    line = re.split(r"#(?![\d,;\t])", comment[1] if comment else line)[0]
    line = re.sub(r"(?<=[\d.xyz]) *[(\[/]? *\b([cm]?m|in|ft)\b|(?<=[\d.])([cm]?m)\b", r"~\1\2", line)
    line = re.sub(r"[()\[\]]", " ", line).strip()
    if re.search(r"[;\t]", line) or re.fullmatch(r"[^,]*(\d,\d[^, ]* +[^,]*)+(\d,\d[^,]*)?|[^,]*\d +\S+,\d[^,]*", line):
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)  # the commas are decimal, as something else parts the numbers
    if not re.search(r"[;\t,|]", line):
        line = re.sub(r"^([^\W\d]+) +(\d+)(?=[: ])", r"\1\2", line)  # "mic 1" is one cell
        return re.split(r"[\s:]+", line)
    return [cell.strip() for cell in re.split(r"[;\t,|:]", line.strip(";,| "))]


def _positions(lines: list[tuple[int, list[str]]]) -> list[list[float]]:
    header = next((row for row, (_, cells) in enumerate(lines) if {"x", "y"} <= _axes(cells).keys()), None)
    rows = lines if header is None else lines[header + 1 :]
    if not rows:
        raise InputError("there are no positions in it")
    columns = _unheaded(rows) if header is None else _axes(lines[header][1])
    positions = []
    for number, cells in rows:
        if len(cells) != len((rows[0] if header is None else lines[header])[1]):
            raise InputError(f"line {number} has {len(cells)} values, unlike the lines above it")
        positions.append([_metres(cells, *columns[axis], number) if axis in columns else 0.0 for axis in "xyz"])
    return positions


def _axes(cells: list[str]) -> dict[str, tuple[int, str | None]]:
    """The column and the unit of each axis that a header names."""
    return {axis[1]: (column, axis[2]) for column, cell in enumerate(cells) if (axis := _AXIS.fullmatch(cell))}


def _unheaded(rows: list[tuple[int, list[str]]]) -> dict[str, tuple[int, str | None]]:
    number, cells = rows[0]
    firsts = [cells[0] for _, cells in rows]
    counting = any(firsts == [str(first + row) for row in range(len(rows))] for first in (0, 1))
    if counting and len(cells) == 3:
        raise InputError("the first column may be x, or the microphones' numbers; add a header, such as: mic x y")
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
