"""The caller's blocks, checked on every pass over them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from rtbss import checks
from rtbss.errors import InputError

_ANEW = "it must give the whole recording anew on every call, as lambda: soundfile.blocks(path, 65536) does"


class Reader:
    def __init__(self, read: Callable[[], Iterable[np.ndarray]], sample_rate: int) -> None:
        if not callable(read):
            raise InputError(f"read must be a function, not {type(read).__name__}: {_ANEW}")
        self._read, self._rate = read, sample_rate
        self._channels: int | None = None
        self._length: int | None = None  # from the first pass

    def blocks(self) -> Iterator[np.ndarray]:
        """One pass. It fails unless it is as long as the first."""
        frames = 0
        for block in self._read():
            block = checks.check_audio(block, self._channels)
            if not np.isfinite(block).all():
                frame, channel = np.argwhere(~np.isfinite(block))[0]
                raise InputError(
                    f"the audio has NaN or infinite samples, first at {(frames + frame) / self._rate:.3f} s "
                    f"in channel {channel + 1}"
                )
            self._channels, frames = block.shape[1], frames + len(block)
            if self._length is not None and frames > self._length:
                raise InputError(f"read() gave {self._length} frames at first, and then more; {_ANEW}")
            yield block
        if self._length not in (None, frames):
            raise InputError(f"read() gave {self._length} frames at first, and then {frames}; {_ANEW}")
        self._length = frames
