"""Audio files in, folders of stems out."""

from typing import TYPE_CHECKING, Any

from rtbss.files.batch import separate_many
from rtbss.files.debleeding.account import Cleaned, CleanedChannel, CleanedTrack
from rtbss.files.editing import edit_result
from rtbss.files.job import Outcome
from rtbss.files.pipe import RawInput
from rtbss.files.separating import separate_file
from rtbss.files.settings import Settings
from rtbss.files.spoken import read_turns
from rtbss.files.stream_pieces import stream_blocks
from rtbss.files.stream_settings import StreamSettings
from rtbss.files.streaming import stream_file, stream_pipe
from rtbss.files.wav_pipe import WavInput
from rtbss.storage.reading import Recording, read_audio
from rtbss.storage.writing import write_audio

if TYPE_CHECKING:
    from rtbss.files.debleeding.session import debleed_files

__all__ = [
    "Cleaned",
    "CleanedChannel",
    "CleanedTrack",
    "Outcome",
    "RawInput",
    "Recording",
    "Settings",
    "StreamSettings",
    "WavInput",
    "debleed_files",
    "edit_result",
    "read_audio",
    "read_turns",
    "separate_file",
    "separate_many",
    "stream_blocks",
    "stream_file",
    "stream_pipe",
    "write_audio",
]


def __getattr__(name: str) -> Any:
    """What aligns and encodes tracks is slow to import, and no other job needs it."""
    if name != "debleed_files":
        raise AttributeError(f"module 'rtbss.files' has no attribute {name!r}")
    from rtbss.files.debleeding.session import debleed_files

    return debleed_files
