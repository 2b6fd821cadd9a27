"""`rtbss node`."""

from typing import Any

import click

from rtbss.cli.session import run_session, session_options


@click.command()
@click.option("--name", default="rtbss", show_default=True, help="Of the node. Each that runs needs its own.")
@click.option("--inputs", type=int, metavar="N", help="Microphones.  [default: 2, or those of the profile or filters]")
@click.option("--mix/--no-mix", help="Offer a stereo monitor mix in place of the stems.")
@session_options
def node(**options: Any) -> None:
    """Be a node of a JACK or PipeWire graph.

    Its ports are NAME:in_1..., NAME:stem_1... and NAME:background, or with --debleed NAME:out_1... It starts
    unconnected, and states its latency to the graph. On PipeWire, start it as `pw-jack rtbss node`.
    """
    from rtbss.devices import Node

    run_session(Node, **options)
