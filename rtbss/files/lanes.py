"""The report's pictures and sounds. After an edit, those of the files that did not change come from the old page."""

import base64
import contextlib
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from rtbss.files.previews import Clip, Spectrogram, picture
from rtbss.files.stems import Draft, drafts_in_step

MIX = "mix"
PREVIEW_PEAK = 0.8  # leaves room for the overshoot of resampling and MP3
BASE64_BYTES = 3 << 18  # a multiple of three, so that the pieces join without padding

# Text on the page has its quotes escaped, so it cannot pass for these.
_SCALES = re.compile(r'data-gain="([^"]+)" data-brightest="([^"]+)"')
_LANE = re.compile(r'data-lane="(\w+)".*?"data:audio/mpeg;base64,([^"]*)".*?"data:image/png;base64,([^"]*)"', re.DOTALL)


class Scales(NamedTuple):
    """What all lanes share: the gain from the input to a preview, and the power of the mix's brightest point."""

    gain: float
    brightest: float


class Preview(NamedTuple):
    """In base 64: the pieces of an MP3, and a PNG."""

    sound: Iterable[str]
    picture: str


class Earlier(NamedTuple):
    """What an old page holds that is still true."""

    scales: Scales
    previews: dict[str, Preview]

    @classmethod
    def of(cls, page: Path, changed_files: Collection[str]) -> "Earlier | None":
        """None for a page of the first release, which does not state its scales."""
        text, changed = page.read_text(encoding="utf-8"), {Path(name).stem for name in changed_files}
        if not (scales := _SCALES.search(text)):
            return None
        previews = {lane[1]: Preview([lane[2]], lane[3]) for lane in _LANE.finditer(text) if lane[1] not in changed}
        return cls(Scales(float(scales[1]), float(scales[2])), previews)


@contextlib.contextmanager
def preview_lanes(
    images: Sequence[Draft], rate: int, frames: int, level: float, earlier: Earlier | None, scratch: Path
) -> Iterator[tuple[Scales, dict[str, Preview]]]:
    """Of the mix, and of each image at its strongest microphone, by name. The images are at `level` times the input."""
    keys, previews = [MIX, *(image.name for image in images)], dict(earlier.previews) if earlier else {}
    wanted = [key for key in keys if key not in previews]

    def unscaled() -> Iterator[list[np.ndarray]]:
        read = [image for image in images if MIX in wanted or image.name in wanted]
        for blocks in drafts_in_step(read):
            lanes = {image.name: block[:, image.microphone] for image, block in zip(read, blocks, strict=True)}
            lanes[MIX] = np.sum([block[:, images[0].microphone] for block in blocks], axis=0)
            yield [lanes[key] for key in wanted]

    if earlier:
        gain = earlier.scales.gain
    else:
        gain = level * PREVIEW_PEAK / (max((float(np.abs(lanes).max()) for lanes in unscaled()), default=0) or 1)
    with contextlib.ExitStack() as stack:
        sounds = [stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for _ in wanted]
        spectrograms = [Spectrogram(rate, max(frames, 1)) for _ in wanted]
        with contextlib.ExitStack() as open_clips:
            clips = [open_clips.enter_context(contextlib.closing(Clip(sound, rate, frames))) for sound in sounds]
            for lanes in unscaled():
                for samples, spectrogram, clip in zip(lanes, spectrograms, clips, strict=True):
                    spectrogram.add(samples := samples * (gain / level))
                    clip.add(samples)
        powers = [spectrogram.power() for spectrogram in spectrograms]
        scales = earlier.scales if earlier else Scales(gain, float(powers[0].max()))
        for key, sound, power in zip(wanted, sounds, powers, strict=True):
            previews[key] = Preview(_encoded(sound), base64.b64encode(picture(power, scales.brightest)).decode())
        yield scales, {key: previews[key] for key in keys}


def _encoded(sound: IO[bytes]) -> Iterator[str]:
    sound.seek(0)
    while data := sound.read(BASE64_BYTES):
        yield base64.b64encode(data).decode()
