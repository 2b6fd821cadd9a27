"""One file for each value of ``method=``. The table here imports none of them, so that options are checked quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from rtbss.methods.interface import Method


class Traits(NamedTuple):
    """What a method can do. If no `engine` streams it, a stream is told to use another `instead`.

    Its sources take about as much memory as `extra_channels` more would, and a recording's pieces are cut to suit.
    """

    engine: Literal["stft", "mdct"] | None
    takes_filters: bool = False
    needs_filters: bool = False
    gives_dry: bool = False
    knows_people: bool = True
    instead: str = "wiener"
    extra_channels: int = 0


METHODS = {
    "wiener": Traits("stft"),
    "mask": Traits("stft"),
    "mdct": Traits("mdct", takes_filters=True, gives_dry=True, extra_channels=6),
    "taghia2012": Traits(None, knows_people=False, instead="mask", extra_channels=6),
    "leglaive2017": Traits(
        None, takes_filters=True, needs_filters=True, gives_dry=True, instead="mdct", extra_channels=12
    ),
}


def load(name: str) -> "type[Method]":
    """The class in the file of this name, which has that name too."""
    return getattr(import_module(f"{__name__}.{name}"), name.capitalize())


def names_with(trait: str) -> str:
    """For a message: the methods that have a trait."""
    return " or ".join(name for name, traits in METHODS.items() if getattr(traits, trait))
