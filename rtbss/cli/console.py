"""The monitoring console: meters, counters and keys."""

import math
import signal
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from rtbss.cli.common import printable
from rtbss.limits import MAX_SOURCES

FRAMES_PER_SECOND = 12  # more is smoother, and costs processor time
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

Command = tuple[str, int]  # a name, and the strip that is selected


class Console(App[None]):
    """Draws what `connection` answers, and sends it the keys."""

    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Static { padding: 0 1; }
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

    def compose(self) -> ComposeResult:
        yield Static(id="summary")
        yield VerticalScroll(Static(id="meters"), Static(id="notices"))
        yield Static(id="keys")

    def on_mount(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self.exit())  # so that the terminal is restored
        self.set_interval(1 / FRAMES_PER_SECOND, self._exchange)

    def action_move(self, by: int) -> None:
        self._chosen, self._confirming = (self._chosen + by) % self._strips, False

    def action_choose(self, index: int) -> None:
        if index < self._strips - 1:
            self.action_move(index - self._chosen)

    def action_send(self, name: str) -> None:
        self._commands.append((name, self._chosen))
        self._confirming = False

    def action_relearn(self) -> None:
        """It cannot be undone, so it takes a second press."""
        if self._confirming:
            self.action_send("relearn")
        else:
            self._confirming = True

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
        for name, text in (
            ("summary", summary(state)),
            ("meters", meters(state, self._chosen, bar_width)),
            ("notices", Text("".join(f"\n{printable(notice)}" for notice in state.notices), "dim")),
            ("keys", keys(self._confirming, self.size.width - 2, state.virtual_mic is not None)),
        ):
            widget = self.query_one(f"#{name}", Static)
            if widget.content != text or name == "meters":
                widget.update(text)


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


def meters(state: SimpleNamespace, chosen: int, width: int) -> Text:
    """One line for each input, each stem and the background."""
    text = Text(no_wrap=True, overflow="crop")
    text.append(" " * LABEL_WIDTH + f"{METER_FLOOR_DB:g} dB".ljust(width - 1) + "0 peak   gain\n", "dim")
    for number, peak, clipping in zip(state.channels, state.input_peaks, state.clipping, strict=True):
        text.append(f"    Input {number}".ljust(LABEL_WIDTH)).append(meter(peak, width))
        text.append("  CLIP\n" if clipping else "\n", "bold red")
    peaks = [*state.stem_peaks, state.background_peak]
    for index, (strip, peak) in enumerate(zip(state.strips, peaks, strict=True)):
        is_stem = index < len(state.active)
        text.append("\n▶ " if index == chosen else "\n  ", "bold")
        sounding = is_stem and state.active[index]
        text.append("● " if sounding else "○ " if is_stem else "  ", "bright_green" if sounding else "dim")
        title = f"{index + 1} {printable(strip['name'])}" if strip["name"] else f"Stem {index + 1}"
        label = Text(title if is_stem else "Background", "bold" if index == chosen else "")
        label.truncate(LABEL_WIDTH - 5, overflow="ellipsis", pad=True)
        text.append(label).append(" ").append(meter(peak, width))
        text.append(f" {strip['gain_db']:+3.0f} dB ", "bold" if strip["gain_db"] else "dim")
        text.append(" S " if strip["soloed"] else " · ", "bold reverse yellow" if strip["soloed"] else "dim")
        text.append(" M " if strip["muted"] else " · ", "bold reverse red" if strip["muted"] else "dim")
        route = f" in {state.heard_at[index]}" if is_stem else ""
        if not (state.mix or state.ports) and index < len(state.outputs):
            route += f" → out {state.outputs[index]}"
        text.append(route, "dim")
    return text


def meter(peak: float, width: int) -> Text:
    """A bar from -60 dB to full scale, and the figure."""
    decibels = 20 * math.log10(peak) if 0 < peak < math.inf else -math.inf
    lit = round(width * min(max(1 - decibels / METER_FLOOR_DB, 0), 1))
    bar = Text()
    for limit, colour in METER_ZONES:
        bar.append("━" * (min(lit, round(width * (1 - limit / METER_FLOOR_DB))) - len(bar)), f"bold {colour}")
    bar.append("─" * (width - lit), "grey27")
    return bar.append(f" {decibels:z4.0f} " if decibels > METER_FLOOR_DB else "    - ")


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
