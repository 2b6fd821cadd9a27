"""What tells of a result's stems: its turns, its profile and who sits where. A run and an edit write them alike."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rtbss.files.summary import Summary, stem_of
from rtbss.storage.names import LABELS, PROFILE, TURNS
from rtbss.storage.publishing import Stage
from rtbss.storage.speakers import write_turns

if TYPE_CHECKING:
    from rtbss.profile import Profile

AZIMUTHS = "azimuths: "  # begins the notices that a new layout replaces


def write_notes(stage: Stage, summary: Summary, profile: "Profile | None") -> list[str]:
    """Write the turns and the profile, and put the azimuths in the summary. Returns the files' names."""
    sources = {stem_of(source): source for source in summary["sources"]}
    names = {stem: source["name"] for stem, source in sources.items() if source.get("name")}
    write_turns(stage, summary["recording"], {stem: source["active"] for stem, source in sources.items()}, names)
    if profile is None:
        return [TURNS, LABELS]
    profile.save(stage(PROFILE))
    if layout := summary.get("layout"):
        others = [notice for notice in summary["notices"] if not notice.startswith(AZIMUTHS)]
        summary["notices"] = others + [AZIMUTHS + notice for notice in _locate(sources, profile, layout)]
    return [TURNS, LABELS, PROFILE]


def layout_of(positions: Any, ambix: bool, channels: int | None = None) -> Summary | None:
    """The ``layout`` of a summary, if one is given. `positions` may be a file."""
    if positions is None and not ambix:
        return None
    from rtbss.files.positions import read_positions
    from rtbss.sources.azimuths import Microphones  # it brings numba, which is slow to import

    places = read_positions(Path(positions)) if isinstance(positions, str | PathLike) else positions
    microphones = Microphones.of(places, ambix, channels)
    rows = None if microphones.positions is None else microphones.positions.tolist()
    return {"positions": rows, "ambix": bool(ambix), "line": microphones.line}


def _locate(sources: dict[int, Summary], profile: "Profile", layout: Summary) -> list[str]:
    azimuths, line, notices = profile.azimuths(layout["positions"], ambix=layout["ambix"]), layout["line"], []
    for stem, source in sources.items():
        azimuth = source["azimuth"] = azimuths.get(stem) if source["active"] else None
        source["mirror_azimuth"] = None if line is None or azimuth is None else float(round(2 * line - azimuth) % 360)
    if line is not None:
        notices.append(
            f"microphones on a line cannot tell its two sides apart, so each is given between {line:.0f}° and "
            f"{line + 180:.0f}°, and may as well be its mirror image"
        )
    if lost := [str(stem + 1) for stem, source in sources.items() if source["active"] and source["azimuth"] is None]:
        doubt = (
            "is the file AmbiX, and not FuMa or A-format" if layout["ambix"] else "are the positions right, in order"
        )
        notices.append(f"no direction fits source {', '.join(lost)}; {doubt}?")
    return notices
