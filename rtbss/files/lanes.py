"""The report's pictures and sounds. After an edit, those of the files that did not change come from the old page."""

import base64
import contextlib
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from rtbss.files.previews import Clip, Spectrogram, picture
from rtbss.files.stems import Draft, drafts_in_step
from rtbss.signal.blocks import resampled
from rtbss.storage.background import Task, run_tasks
from rtbss.storage.reading import Recording
from rtbss.storage.spool import Spool

MIX = "mix"
PREVIEW_PEAK = 0.8  # leaves room for the overshoot of resampling and MP3
BASE64_BYTES = 3 << 18  # a multiple of three, so that the pieces join without padding
HEAD_BYTES = 4096  # of a line of the page, within which these marks lie

# Text on the page has its quotes escaped, so it cannot pass for these.
_MARK = re.compile(
    rb'data-gain="(?P<gain>[^"]+)" data-brightest="(?P<brightest>[^"]+)"|data-lane="(?P<lane>\w+)"'
    rb'|"data:(?P<kind>audio|image)/\w+;base64,'
)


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
        scales, previews, changed = None, {}, {Path(name).stem for name in changed_files}
        with page.open("rb") as file:  # it grows with the recording, so its sounds stay on disk
            while line := file.readline(BASE64_BYTES):
                if not (mark := _MARK.search(line, 0, HEAD_BYTES)):
                    continue
                if mark["gain"]:
                    scales = Scales(float(mark["gain"]), float(mark["brightest"]))
                elif mark["lane"]:
                    key = mark["lane"].decode()
                elif mark["kind"] == b"audio":
                    sound = _quoted(page, file.tell() - len(line) + mark.end())
                elif scales and key not in changed:
                    previews[key] = Preview(sound, "".join(_quoted(page, file.tell() - len(line) + mark.end())))
        return cls(scales, previews) if scales else None


@contextlib.contextmanager
def preview_lanes(
    images: Sequence[Draft],
    rate: int,
    frames: int,
    level: float,
    earlier: Earlier | None,
    scratch: Path,
    threads: int | None,
) -> Iterator[tuple[Scales, dict[str, Preview]]]:
    """Of the mix, and of each image at its strongest microphone, by name. The images are at `level` times the input."""
    keys, previews = [MIX, *(image.name for image in images)], dict(earlier.previews) if earlier else {}
    wanted, own_rate = [key for key in keys if key not in previews], Recording(images[0].path).sample_rate

    def drawn(key: str) -> Task[np.ndarray]:
        spectrogram = Spectrogram(rate, max(frames, 1))
        with contextlib.closing(Clip(sounds[key], rate, frames)) as clip:
            for block in resampled(lanes[key].blocks(), own_rate, rate):
                spectrogram.add(samples := block[:, 0] * (gain / level))
                clip.add(samples)
                yield
        return spectrogram.power()

    with contextlib.ExitStack() as stack:
        lanes = {key: stack.enter_context(contextlib.closing(Spool(1, scratch))) for key in wanted}
        sounds = {key: stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for key in wanted}
        peak = _fill(lanes, images)
        gain = earlier.scales.gain if earlier else level * PREVIEW_PEAK / (peak or 1)
        powers = run_tasks(map(drawn, wanted), threads)
        scales = earlier.scales if earlier else Scales(gain, float(powers[0].max()))
        for key, power in zip(wanted, powers, strict=True):
            previews[key] = Preview(_encoded(sounds[key]), base64.b64encode(picture(power, scales.brightest)).decode())
        yield scales, {key: previews[key] for key in keys}


def _fill(lanes: Mapping[str, Spool], images: Sequence[Draft]) -> float:
    """In one reading of the images that they need. Returns their peak."""
    read, peak = [image for image in images if MIX in lanes or image.name in lanes], 0.0
    for blocks in drafts_in_step(read):
        heard = {image.name: block[:, image.microphone] for image, block in zip(read, blocks, strict=True)}
        heard[MIX] = np.sum([block[:, images[0].microphone] for block in blocks], axis=0)
        for key, lane in lanes.items():
            lane.append(samples := np.ascontiguousarray(heard[key]))
            peak = max(peak, float(np.abs(samples).max()))
    return peak


def _encoded(sound: IO[bytes]) -> Iterator[str]:
    sound.seek(0)
    while data := sound.read(BASE64_BYTES):
        yield base64.b64encode(data).decode()


def _quoted(page: Path, start: int) -> Iterator[str]:
    """From this byte up to the next quote."""
    with page.open("rb") as file:
        file.seek(start)
        quote = b""
        while not quote and (data := file.read(BASE64_BYTES)):
            text, quote, _ = data.partition(b'"')
            yield text.decode()
