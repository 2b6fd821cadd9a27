"""A run as plain values, for the console and for JSON."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtbss.devices import Session, Status


def patch_of(run: "Session") -> dict[str, Any]:
    """What stays the same while it runs."""
    return {
        "ports": getattr(run, "output_ports", None),
        "input_name": run.input_name,
        "output_name": run.output_name,
        "sample_rate": run.sample_rate,
        "channels": run.channels,
        "outputs": run.outputs,
        "mix": run.mix,
        "take": run.take and str(run.take),
    }


def state_of(run: "Session", status: "Status") -> dict[str, Any]:
    """The meters, the counters and the controls."""
    controls, voice = run.controls, run.controls.virtual_mic
    return vars(status) | {
        "strips": [vars(strip) for strip in controls.strips],
        "virtual_mic": None if voice is None else controls.label(voice),
        "muted": controls.muted,
        "bypass": controls.bypass,
        "frozen": run.separator.frozen,
    }
