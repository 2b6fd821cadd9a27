"""`rtbss live`."""

from typing import Any

import click

from rtbss.cli import common
from rtbss.cli.common import PATH, ChannelList
from rtbss.cli.devices import device_options
from rtbss.cli.session import run_session, session_options


@click.command()
@device_options
@common.channels_option
@click.option(
    "--outputs",
    type=ChannelList(),
    help="The output of each stem in turn, from 1. Fewer than there are stems carry the monitor mix.",
)
@click.option("--mix/--no-mix", help="Play the monitor mix even if each stem could have an output.")
@click.option("--file", type=PATH, metavar="FILE", help="Play a recording in place of microphones.")
@session_options
def live(**options: Any) -> None:
    """Separate live: microphones in, stems out.

    With enough outputs, stem k plays on output k; with fewer, a monitor mix pans the stems apart.
    """
    from rtbss.devices import Live

    run_session(Live, **options)
