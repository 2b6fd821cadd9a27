"""`rtbss devices`, and the options by which other commands name a device."""

import json
from collections.abc import Callable
from typing import Any

import click

from rtbss.cli.common import printable


def device_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --device, --input-device and --output-device."""
    for name, text in (
        ("--output-device", "The same, for the outputs alone."),
        ("--input-device", "The same, for the microphones alone."),
        ("--device", "Part of an interface's name, or its number in `rtbss devices`."),
    ):
        command = click.option(name, metavar="NAME", help=text)(command)
    return command


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array, with an object for each.")
def devices(as_json: bool) -> None:
    """List the audio interfaces."""
    from rtbss.devices.hosts.portaudio import list_devices

    found = list_devices()
    if as_json:
        click.echo(json.dumps([vars(device) for device in found], indent=2))
        return
    if not found:
        click.echo("No audio device was found.")
        return
    rows = [("", "Name", "In", "Out", "Rate", "Host", "")]
    for device in found:
        roles = ["default input"] * device.default_input + ["default output"] * device.default_output
        cells = device.index, device.name, device.inputs, device.outputs, device.sample_rate, device.host
        rows.append((*map(printable, cells), ", ".join(roles)))  # type: ignore[arg-type]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        aligned = zip(row, "><>>><<", widths, strict=True)
        click.echo("  ".join(f"{cell:{side}{width}}" for cell, side, width in aligned).rstrip())
