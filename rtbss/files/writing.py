"""Audio to a file."""

from rtbss.storage.writing import write_audio

__all__ = ["write_audio"]
