"""What a live run tells of itself."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rtbss.devices.path.shedding import Shed

if TYPE_CHECKING:
    from rtbss.streaming.handover import Learning

DEAF_SECONDS = 2.0  # of zeros before a warning; an interface may give some as it starts

LESS_WORK = "Use fewer --channels or --max-sources, or a lower sample rate."
MORE_TIME = "Give a --buffer, such as 20, or a longer period; or use fewer inputs or --max-sources."
NO_INPUT = "Is it muted or unplugged? On macOS and Windows, this program needs permission to use the microphone."


@dataclass(frozen=True)
class Status:
    """A moment of a live run.

    Attributes:
        seconds: Of input so far.
        input_peaks, stem_peaks, background_peak: Falling peak levels before the controls; full scale is 1.
        clipping: Whether each input reached full scale in the last two seconds.
        active: Whether each stem sounds.
        heard_at: The input at which each stem is heard.
        latency_ms: From microphone to output: the engine, the buffer, and what the drivers state.
        load: The share of its time that the audio path takes: of real time or, in the callback, of a period in which
            a hop falls. Learning is not on that path.
        dropouts, dropped_seconds: How often, and for how long, audio was late or lost.
        xruns: Overruns and underruns that the drivers reported.
        bad_samples: Input samples that were NaN or infinite, and were taken as zero.
        drift_ppm: How much faster the output's clock runs; None on a shared clock.
        unseparated_seconds: Of input that an overload left unseparated.
        learner_failures: How often learning failed, so that the last filter was kept.
        deaf: Whether the microphones have given nothing but zeros, for seconds.
        warnings: What is wrong at this moment, a sentence or two for each.
        notices: What the separator has found odd so far, such as filters that do not fit.
    """

    seconds: float
    input_peaks: list[float]
    stem_peaks: list[float]
    background_peak: float
    clipping: list[bool]
    active: list[bool]
    heard_at: list[int]
    latency_ms: float
    load: float
    dropouts: int
    dropped_seconds: float
    xruns: int
    bad_samples: int
    drift_ppm: float | None
    unseparated_seconds: float
    learner_failures: int
    deaf: bool
    warnings: list[str]
    notices: list[str]


def warnings_of(shed: Shed, zero_seconds: float, learning: "Learning", remedy: str) -> list[str]:
    """The `warnings` of a `Status`. Each keeps its words for as long as it lasts."""
    found = []
    if zero_seconds >= DEAF_SECONDS:
        found.append(f"The input is all zeros. {NO_INPUT}")
    if shed == Shed.SEPARATION:
        found.append(f"The computer cannot keep up, so the microphones pass through unseparated. {remedy}")
    elif shed == Shed.LEARNING:
        found.append(f"The computer cannot keep up, so learning is paused, and nobody new is found. {remedy}")
    elif learning.failing:
        found.append(f"Learning failed ({learning.fault}). The last filter is kept, and it is tried again.")
    return found
