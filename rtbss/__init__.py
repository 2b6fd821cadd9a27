"""Blind source separation for two or more microphones. Audio is always ``(frames, channels)``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtbss.errors import InputError as InputError
    from rtbss.offline.debleeding import debleed as debleed
    from rtbss.offline.debleeding import debleed_blocks as debleed_blocks
    from rtbss.offline.recording import separate as separate
    from rtbss.offline.recording import separate_blocks as separate_blocks
    from rtbss.profile import Profile as Profile
    from rtbss.result import Debleeding as Debleeding
    from rtbss.result import Separation as Separation
    from rtbss.signal.turns import TurnFollower as TurnFollower
    from rtbss.streaming.debleeder import Debleeder as Debleeder
    from rtbss.streaming.separator import Separator as Separator

# Loaded on first use, so that `import rtbss` and `rtbss --help` stay quick.
_HOMES = {
    "Debleeder": "streaming.debleeder",
    "Debleeding": "result",
    "InputError": "errors",
    "Profile": "profile",
    "Separation": "result",
    "Separator": "streaming.separator",
    "TurnFollower": "signal.turns",
    "debleed": "offline.debleeding",
    "debleed_blocks": "offline.debleeding",
    "separate": "offline.recording",
    "separate_blocks": "offline.recording",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rtbss' has no attribute {name!r}")
    return getattr(import_module(f"rtbss.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
