"""One HTML page that holds everything it shows and plays."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np

from rtbss.files.lanes import Earlier, preview_lanes
from rtbss.files.previews import top_frequency
from rtbss.files.review import Talk, hints, label, talk_of
from rtbss.files.stems import Draft
from rtbss.files.summary import Summary, stem_of
from rtbss.signal.turns import in_order
from rtbss.storage.names import LABELS, SUMMARY, TURNS

if TYPE_CHECKING:
    from rtbss.profile import Profile

TICK_SECONDS = (0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600)
MOST_TICKS = 10


def write_report(
    path: Path,
    summary: Summary,
    images: Sequence[Draft],
    profile: "Profile | None",
    threads: int | None,
    gain: float = 1.0,
    earlier: Earlier | None = None,
) -> None:
    """Who spoke how much and when, then a spectrogram and a player for the mix and each of `images`.

    Those are the stems and the background, at `gain` times the input's level.
    """
    rate, sources = summary["sample_rate"], summary["sources"]
    seconds, talk = summary["frames"] / rate, talk_of(sources)
    template = (files("rtbss.files") / "report.html").read_text(encoding="utf-8")
    top, lane, bottom = template.split("<!-- lane -->")
    facts = [f"{len(sources)} stem{'s' * (len(sources) != 1)}", f"{summary['channels']} microphones"]
    facts += [f"{rate / 1000:g} kHz", _clock(round(seconds, 1)), summary["settings"].get("method", "live")]
    axis = {"top": f"{top_frequency(rate) / 1000:.3g}", "middle": f"{top_frequency(rate) / 4000:.3g}"}
    with (
        preview_lanes(images, rate, summary["frames"], gain, earlier, path.parent, threads) as (scales, previews),
        path.open("x", encoding="utf-8", errors="replace") as page,
    ):
        page.write(
            Template(top).substitute(
                title=escape(" + ".join(Path(each["path"]).name for each in summary["inputs"]) or summary["recording"]),
                facts=escape(" · ".join(facts + ["edited"] * bool(summary.get("edits")))),
                links=" · ".join(map(_link, (TURNS, LABELS, SUMMARY))),
                seconds=seconds,
                notices="".join(f"<li>{escape(notice)}</li>" for notice in summary["notices"]),
                hints=_hints(sources, talk, profile),
                people=_people(sources, talk, bool(summary.get("layout"))),
                anyone=_length(talk.anyone),
                several=_length(talk.several),
                seats=_seats(sources),
                timeline=_timeline(sources, seconds),
                ticks=_ticks(seconds),
                turns=_turns(sources),
                **scales._asdict(),
            )
        )
        for (key, preview), (name, detail) in zip(previews.items(), _headings(summary), strict=True):
            parts = (Template(part) for part in lane.split("<!-- sound -->"))
            before_sound, after_sound = (
                part.substitute(key=key, name=name, detail=detail, picture=preview.picture, **axis) for part in parts
            )
            page.write(before_sound)
            page.writelines(preview.sound)
            page.write(after_sound)
        page.write(bottom)


def _name(source: Summary) -> str:
    return f"<bdi>{escape(label(source))}</bdi>"


def _hue(source: Summary) -> str:
    return f"--hue:{205 + 137 * stem_of(source)}"


def _link(file: str) -> str:
    return f'<a href="{quote(file)}">{escape(file)}</a>'


def _headings(summary: Summary) -> list[tuple[str, str]]:
    def detail(entry: Summary) -> str:
        microphone = f" · microphone {entry['microphone']}" if entry["microphone"] else ""
        return f"{_link(entry['file'])} · {entry['share']:.0%} of the energy{microphone}"

    entries = [*summary["sources"], summary["background"]]
    names = [*(escape(label(source)) for source in summary["sources"]), "Background"]
    return [("Mix", "the stems and the background together"), *zip(names, map(detail, entries), strict=True)]


def _hints(sources: list[Summary], talk: Talk, profile: "Profile | None") -> str:
    items = "".join(
        f"<li>{escape(hint.text)}<br><code>rtbss edit . {hint.options}</code></li>"
        for hint in hints(sources, talk, profile)
    )
    return items and f"<h2>Worth a listen</h2><ul>{items}</ul><p>Run a command in this page’s folder.</p>"


def _people(sources: list[Summary], talk: Talk, located: bool) -> str:
    heads = ["No.", "Who", "Talk time", "Of all talk", "Overlapped", "Turns", *["Azimuth"] * located, "Stem"]
    rows = ["".join(f"<th>{head}</th>" for head in heads)]
    for source, own, overlapped in zip(sources, talk.own, talk.overlapped, strict=True):
        bearings = (source.get(key) for key in ("azimuth", "mirror_azimuth"))
        azimuth = " or ".join(dict.fromkeys(f"{each:.0f}°" for each in bearings if each is not None))
        spoke = [_length(own), f"{own / talk.own.sum():.0%}", f"{overlapped / own:.0%}"] if own else ["silent", "", ""]
        cells = [str(stem_of(source) + 1), f'<i class="dot" style="{_hue(source)}"></i>{_name(source)}', *spoke]
        cells += [str(len(source["active"])), *[azimuth or "–"] * located, _link(source["file"])]
        rows.append("".join(f"<td>{cell}</td>" for cell in cells))
    return "".join(f"<tr>{row}</tr>" for row in rows)


def _seats(sources: list[Summary]) -> str:
    """The table from above. A hollow mark is a mirror image, which is as likely."""
    marks, spots = [], list[complex]()
    for source in sources:
        for key in "mirror_azimuth", "azimuth":
            if source.get(key) is not None:
                tries = np.array([50, 31, 12]) * np.exp(-1j * np.radians(source[key]))  # so that none hides another
                spots.append(next((each for each in tries if all(abs(each - at) > 18 for at in spots)), tries[0]))
                x, y = spots[-1].real, spots[-1].imag
                marks.append(
                    f'<g class="{key}" style="{_hue(source)}" transform="translate({x:.1f} {y:.1f})">'
                    f'<title>{escape(label(source))}</title><circle r="10"/><text>{stem_of(source) + 1}</text></g>'
                )
    frame = '<circle r="50"/><path d="M-8 0H8M0-8V8"/><text x="73">0°</text><text y="-69">90°</text>'
    picture = f'<svg viewBox="-66 -78 150 144" role="img" aria-label="Where people sit">{frame}{"".join(marks)}</svg>'
    return picture if marks else ""


def _timeline(sources: list[Summary], seconds: float) -> str:
    rows = []
    for source in sources:
        bars = "".join(
            f'<i style="left:{start / seconds:.3%};width:{(end - start) / seconds:.3%}"'
            f' title="{_clock(round(start, 1))} to {_clock(round(end, 1))}"></i>'
            for start, end in source["active"]
        )
        rows.append(f'<span>{_name(source)}</span><div class="strip who" style="{_hue(source)}">{bars}</div>')
    return "\n".join(rows) or "<span></span><p>No source was found.</p>"


def _turns(sources: list[Summary]) -> str:
    return "\n".join(
        f'<button data-row="{row}" data-start="{start}" data-end="{end}" style="{_hue(sources[row])}">'
        f"<time>{_minutes(int(start))}</time>{_name(sources[row])}<small>{_length(end - start)}</small></button>"
        for start, end, row in in_order(source["active"] for source in sources)
    )


def _ticks(seconds: float) -> str:
    step = next((step for step in TICK_SECONDS if seconds / step <= MOST_TICKS), seconds)
    times = np.arange(0, 0.96 * seconds, step)  # the last label needs room
    return "".join(f'<b style="left:{time / seconds:.3%}">{_clock(time)}</b>' for time in times)


def _clock(seconds: float) -> str:
    return f"{seconds:g} s" if seconds < 60 else _minutes(seconds)


def _length(seconds: float) -> str:
    return _clock(round(seconds, 1 if seconds < 10 else 0))


def _minutes(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
