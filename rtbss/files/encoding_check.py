"""Whether raw bytes can be audio in the encoding that was stated for them."""

import numpy as np

from rtbss.errors import InputError

ENOUGH_WORDS, FEWEST_WORDS = 2048, 64  # of 32 bits that are not zero: to judge by, and to judge by at the end
FAINTEST, USUAL_PEAK, LOUDEST = 1e-30, 16, 1e12  # of float audio: rounding noise; with headroom; in any unit
QUIET_NAN = 0x7FC00000  # the only NaN that arithmetic makes, but for its sign
STRAY_SHARE = 0.1  # trades bearing a few wild samples against noticing a wrong encoding
WHITE_STEP = 0.75  # of full scale: the RMS step of uniform noise is 0.82, and audio's far less


class EncodingCheck:
    """Judges the first stretch that sounds. It holds nothing back, and so adds no latency."""

    def __init__(self, stated: np.dtype) -> None:
        self._stated, self._settled = stated, False
        self._words, self._rest = np.zeros(0, "<u4"), b""

    def add(self, data: bytes) -> tuple[str, ...]:
        """Take in the next bytes. Returns notices, and raises `InputError` if they cannot be audio."""
        if self._settled:
            return ()
        data = self._rest + data
        words, self._rest = np.frombuffer(data, "<u4", len(data) // 4), data[len(data) // 4 * 4 :]
        self._words = np.concatenate([self._words, words[words != 0]])
        return self.judge() if len(self._words) >= ENOUGH_WORDS else ()

    def judge(self) -> tuple[str, ...]:
        """Like `add`, on what has come so far."""
        words, self._words = self._words, self._words[:0]
        if len(words) < FEWEST_WORDS:
            return ()
        unsigned = words & 0x7FFFFFFF
        # Floats of one sign sort as their bits do.
        faintest, usual, loudest, infinite = np.array([FAINTEST, USUAL_PEAK, LOUDEST, np.inf], "<f4").view("<u4")
        if self._stated.kind == "f":
            # Negative integers look like huge floats, or if they are small like unusual NaNs.
            if np.mean((unsigned > loudest) & (unsigned != infinite) & (unsigned != QUIET_NAN)) > STRAY_SHARE:
                raise InputError("these samples cannot be audio in f32le; are they integers, as in --encoding s16le?")
            self._settled = bool(np.mean((faintest < unsigned) & (unsigned < loudest)) > 0.5)
            return ()

        # As integers, floats leap between two narrow bands. So does a square wave, but it stays at two levels.
        self._settled, name = True, f"s{8 * self._stated.itemsize}le"
        banded = np.mean((faintest < unsigned) & (unsigned < usual)) > 0.99
        leaping = STRAY_SHARE < np.mean(words != unsigned) < 1 - STRAY_SHARE
        if banded and leaping and len(np.unique(unsigned >> 23)) > 4:
            raise InputError(f"these samples cannot be audio in {name}; they are floats, as in --encoding f32le")
        leading = words.view(self._stated)[:: 4 // self._stated.itemsize] / np.iinfo(self._stated).max
        if np.diff(leading).std() > WHITE_STEP:
            return (f"as {name}, a channel is white noise at full scale; is that the right --encoding?",)
        return ()
