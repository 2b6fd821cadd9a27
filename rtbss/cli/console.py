"""The monitoring console: meters, counters and keys."""

import math
import signal
from collections.abc import Sequence
from itertools import zip_longest
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static

from rtbss.cli.common import printable
from rtbss.limits import MAX_SOURCES

FRAMES_PER_SECOND = 12  # more is smoother, and costs processor time
TEXT_FRAMES = 6  # between two looks at all but the meters, unless a key was pressed
METER_FLOOR_DB = -60.0
METER_ZONES = ((-18.0, "green"), (-6.0, "yellow"), (0.0, "red"))
LABEL_WIDTH, DETAIL_WIDTH = 16, 37
KEYS = (
    ("↑↓ 1-8", "choose"),
    ("s", "solo"),
    ("m", "mute"),
    ("←→", "gain"),
    ("0", "unity"),
    ("space", "mute all"),
    ("b", "bypass"),
    ("f", "freeze"),
    ("r r", "relearn"),
    ("q", "quit"),
)
VIRTUAL_MIC_KEY = "v", "to the virtual mic"

Command = tuple[str, int | str]  # a name, and the stem or the background
Line = list[tuple[str, str]]  # pieces of text, each with its style


class Meters(Widget):
    """Lines that change all the time. Only those that did are drawn again, and nothing is laid out."""

    _lines: Sequence[Line] = ()

    def show(self, lines: Sequence[Line]) -> None:
        before, self._lines = self._lines, lines
        self.styles.height = len(lines)
        for row, (old, new) in enumerate(zip_longest(before, lines)):
            if old != new:
                self.refresh(Region(0, row, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        line, base = self._lines[y] if y < len(self._lines) else [], self.rich_style
        return Strip(Segment(text, base + Style.parse(style)) for text, style in line if text)


class Console(App[None]):
    """Draws what `connection` answers, and sends it the keys."""

    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Static, Meters { padding: 0 1; }
    #summary, #keys { background: $panel; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(keys, action, priority=True)
        for keys, action in [
            ("up", "move(-1)"),
            ("down", "move(1)"),
            *((str(number), f"choose({number - 1})") for number in range(1, MAX_SOURCES + 1)),
            ("s", "send('solo')"),
            ("m", "send('mute')"),
            ("right,plus,equals_sign", "send('louder')"),
            ("left,minus", "send('softer')"),
            ("0", "send('unity')"),
            ("space", "send('mute_all')"),
            ("b", "send('bypass')"),
            ("f", "send('freeze')"),
            ("v", "send('virtual_mic')"),
            ("r", "relearn"),
            ("q,ctrl+c,ctrl+q", "send('quit')"),
        ]
    ]

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._link = connection
        self._commands: list[Command] = []
        self._chosen, self._strips = 0, 1
        self._confirming = False
        self._text_in = 0  # frames

    def compose(self) -> ComposeResult:
        yield Static(id="summary")
        yield VerticalScroll(Meters(), Static(id="notices"))
        yield Static(id="keys")

    def on_mount(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.exit())  # so that the terminal is restored
        self.set_interval(1 / FRAMES_PER_SECOND, self._exchange)

    def action_move(self, by: int) -> None:
        self._chosen = (self._chosen + by) % self._strips
        self._pressed()

    def action_choose(self, index: int) -> None:
        if index < self._strips - 1:
            self.action_move(index - self._chosen)

    def action_send(self, name: str) -> None:
        self._commands.append((name, self._chosen if self._chosen < self._strips - 1 else "background"))
        self._pressed()

    def action_relearn(self) -> None:
        """It cannot be undone, so it takes a second press."""
        if self._confirming:
            self.action_send("relearn")
        else:
            self._pressed(confirming=True)

    def _pressed(self, confirming: bool = False) -> None:
        self._confirming, self._text_in = confirming, 0

    def _exchange(self) -> None:
        try:
            self._link.send(self._commands)
            self._commands = []
            state = SimpleNamespace(**self._link.recv())
        except (EOFError, ConnectionError):
            self.exit()
            return
        self._strips = len(state.strips)
        bar_width = max(self.size.width - 4 - LABEL_WIDTH - DETAIL_WIDTH, 8)
        self.query_one(Meters).show(meters(state, self._chosen, bar_width))
        if not self._text_in:
            self._show_text(state)
        self._text_in = (self._text_in - 1) % TEXT_FRAMES

    def _show_text(self, state: SimpleNamespace) -> None:
        for name, text in (
            ("summary", summary(state)),
            ("notices", Text("".join(f"\n{printable(notice)}" for notice in state.notices), "dim")),
            ("keys", keys(self._confirming, self.size.width - 2, state.virtual_mic is not None)),
        ):
            widget = self.query_one(f"#{name}", Static)
            if widget.content != text:  # laying the screen out costs more than all the rest
                widget.update(text, layout=len(text) != len(str(widget.content)))


def summary(state: SimpleNamespace) -> Text:
    """The devices, the counters and the switches."""
    output = f"{state.output_name} ({'monitor mix' if state.mix else 'stems'})" if state.outputs else "no output"
    command, patch = ("node", state.input_name) if state.ports else ("live", f"{state.input_name} → {output}")
    text = Text.assemble((f"rtbss {command}  ", "bold"), printable(patch))
    text.append(f"  {state.sample_rate / 1000:g} kHz")
    if state.take:
        text.append("  ● REC ", "bold red").append(printable(state.take))
    if state.virtual_mic:
        text.append("  virtual mic ", "dim").append(printable(state.virtual_mic), "bold green")
    minutes, seconds = divmod(int(state.seconds), 60)
    text.append(f"\n{minutes // 60}:{minutes % 60:02}:{seconds:02}")
    counters = [
        ("latency", f"{state.latency_ms:.0f} ms", False),
        ("load", f"{state.load:.0%}", state.load > 0.8),
        ("dropouts", state.dropouts, state.dropouts),
        ("xruns", state.xruns, state.xruns),
    ]
    if state.drift_ppm is not None:
        counters.append(("drift", f"{state.drift_ppm:+.0f} ppm", False))
    if state.bad_samples:
        counters.append(("bad samples", state.bad_samples, True))
    for name, value, alarming in counters:
        text.append(f"  {name} ", "dim").append(str(value), "bold red" if alarming else "bold")
    for name, on, colour in (
        ("MUTED", state.muted, "red"),
        ("BYPASS", state.bypass, "yellow"),
        ("FROZEN", state.frozen, "cyan"),
    ):
        if on:
            text.append("  ").append(f" {name} ", f"bold reverse {colour}")
    for warning in state.warnings:
        text.append(f"\n{printable(warning)}", "bold red")
    return text


def meters(state: SimpleNamespace, chosen: int, width: int) -> list[Line]:
    """One line for each input, each stem and the background."""
    lines = [[(" " * LABEL_WIDTH + f"{METER_FLOOR_DB:g} dB".ljust(width - 1) + "0 peak   gain", "dim")]]
    for number, peak, clipping in zip(state.channels, state.input_peaks, state.clipping, strict=True):
        label = f"    Input {number}".ljust(LABEL_WIDTH)
        lines.append([(label, ""), *meter(peak, width), ("  CLIP" * clipping, "bold red")])
    lines.append([])
    peaks = [*state.stem_peaks, state.background_peak]
    for index, (strip, peak) in enumerate(zip(state.strips, peaks, strict=True)):
        is_stem = index < len(state.active)
        sounding = is_stem and state.active[index]
        title = f"{index + 1} {printable(strip['name'])}" if strip["name"] else f"Stem {index + 1}"
        name = Text(title if is_stem else "Background")
        name.truncate(LABEL_WIDTH - 5, overflow="ellipsis", pad=True)
        route = f" in {state.heard_at[index]}" if is_stem else ""
        if not (state.mix or state.ports) and index < len(state.outputs):
            route += f" → out {state.outputs[index]}"
        lines.append(
            [
                ("▶ " if index == chosen else "  ", "bold"),
                ("● " if sounding else "○ " if is_stem else "  ", "bright_green" if sounding else "dim"),
                (f"{name} ", "bold" if index == chosen else ""),
                *meter(peak, width),
                (f" {strip['gain_db']:+3.0f} dB ", "bold" if strip["gain_db"] else "dim"),
                (" S ", "bold reverse yellow") if strip["soloed"] else (" · ", "dim"),
                (" M ", "bold reverse red") if strip["muted"] else (" · ", "dim"),
                (route, "dim"),
            ]
        )
    return lines


def meter(peak: float, width: int) -> Line:
    """A bar from -60 dB to full scale, and the figure."""
    decibels = 20 * math.log10(peak) if 0 < peak < math.inf else -math.inf
    lit, bar = 0, []
    for limit, colour in METER_ZONES:
        before, lit = lit, round(width * (1 - min(max(decibels, METER_FLOOR_DB), limit) / METER_FLOOR_DB))
        bar.append(("━" * (lit - before), f"bold {colour}"))
    figure = f" {decibels:z4.0f} " if decibels > METER_FLOOR_DB else "    - "
    return [*bar, ("─" * (width - lit), "grey27"), (figure, "")]


def keys(confirming: bool, width: int, virtual_mic: bool) -> Text:
    """The keys, or the question that waits for one."""
    if confirming:
        return Text("Press r again to forget the room and learn it anew.", "bold yellow")
    lines = [Text()]
    for key, meaning in (*KEYS, *[VIRTUAL_MIC_KEY] * virtual_mic):
        entry = Text.assemble((key, "bold cyan"), f" {meaning}  ")
        if len(lines[-1]) + len(entry) > width:
            lines.append(Text())
        lines[-1].append(entry)
    return Text("\n").join(lines)
