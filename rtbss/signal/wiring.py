"""What goes wrong between the microphones and the recorder: a channel that changes, or that is no microphone."""

from typing import NamedTuple

import numpy as np

from rtbss.transforms.stft import Stft

WINDOW_MS, TOP_HZ, BLOCK_FRAMES, ENVELOPE_BINS = 32, 3000, 16, 8
BASS = slice(4, 11)  # bins, to 300 Hz, in which close microphones hear the same from any direction
CLOSE = 0.12  # the part of the bass that two microphones may differ by, to count as close
BROKEN = 3.0, 0.06  # times their usual difference, and that much more, for one of them to have changed
ALARM_BLOCKS = 3  # in a row; fewer react sooner, and to a hand on the microphone
ABSENT = 0.03  # of the others' power, for a channel that has not joined yet
UNRELATED, RELATED = 0.1, 0.3  # of the best correlation between two channels' envelopes, and the least for that
LEAST_CHANGES = 500  # of an envelope, about a second's, before it is judged


class Change(NamedTuple):
    """A channel was muted, joined, or changed its gain or its delay, at about this frame."""

    frame: int
    channel: int


class Glimpse(NamedTuple):
    """The bass's covariance in `blocks` from these `firsts` on; the `steps` of the envelopes, and how many count."""

    blocks: np.ndarray
    firsts: np.ndarray
    steps: np.ndarray
    heard: np.ndarray


class Wiring:
    """Watches consecutive audio in fixed memory. It needs three channels, so that two can vouch for each other."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._stft, self._frames = Stft(sample_rate, WINDOW_MS, taper=1), 0
        self._usual = np.zeros((channels, channels), complex)
        self._alarms: list[tuple[Change, np.ndarray]] = []
        self._envelopes, self._heard = np.zeros((channels, channels)), np.zeros(channels)

    def add(self, audio: np.ndarray) -> list[Change]:
        """The changes that have become certain."""
        start, self._frames, glimpse = self._frames, self._frames + len(audio), self.glimpse(audio)
        return self.judge(glimpse, start) if glimpse else []

    def glimpse(self, audio: np.ndarray) -> Glimpse | None:
        """The first half of `add`, which any thread may do ahead. None if it shows nothing."""
        channels = audio.shape[1]
        if channels < 3 or len(audio) < 4 * self._stft.size:
            return None
        spectra = self._stft.analyse(audio, TOP_HZ)[:, 1:-2]
        bass = (spectra[0, :, :, 0, BASS] + 1j * spectra[0, :, :, 1, BASS]).astype(complex).swapaxes(0, 1)
        bass /= np.sqrt(np.linalg.norm(bass, axis=0)) + 1e-30
        firsts = np.arange(0, bass.shape[1], BLOCK_FRAMES) * self._stft.hop
        points = np.pad(bass, ((0, 0), (0, -bass.shape[1] % BLOCK_FRAMES), (0, 0)))
        points = points.reshape(channels, len(firsts), -1).swapaxes(0, 1)
        blocks = points @ points.conj().mT
        total = _power(blocks).sum(axis=1)
        return Glimpse(blocks[total > 0] / total[total > 0, None, None], firsts[total > 0], *_envelope_steps(spectra))

    def judge(self, glimpse: Glimpse, start: int) -> list[Change]:
        """The second half, in order. The audio began at this frame."""
        self._envelopes += glimpse.steps.T @ glimpse.steps
        self._heard += glimpse.heard
        changes, blocks, frames = [], glimpse.blocks, start + glimpse.firsts
        while len(blocks):
            usual = self._usual + np.cumsum([0 * blocks[0], *blocks[:-1]], axis=0)  # before each, while all is calm
            suspects = _suspects(blocks, usual)
            calm = int(np.argmax(np.append(suspects, 0) >= 0))
            if calm:
                self._usual, self._alarms = usual[calm - 1] + blocks[calm - 1], []
            else:
                changes += self._raise_alarm(Change(int(frames[0]), int(suspects[0])), blocks[0])
            blocks, frames = blocks[calm or 1 :], frames[calm or 1 :]
        return changes

    @property
    def alarmed(self) -> bool:
        """Whether a change has begun, and is not certain yet."""
        return bool(self._alarms)

    def unrelated(self) -> list[int]:
        """The channels whose sound comes and goes with no other's, as a loopback of the playback does."""
        spread = np.sqrt(np.diag(self._envelopes)) + 1e-30
        best = (self._envelopes / spread / spread[:, None] - np.eye(len(spread))).max(axis=1)
        return np.flatnonzero(
            (best < UNRELATED * best.max()) & (best.max() > RELATED) & (self._heard > LEAST_CHANGES)
        ).tolist()

    def _raise_alarm(self, change: Change, block: np.ndarray) -> list[Change]:
        agrees = not self._alarms or self._alarms[0][0].channel == change.channel
        self._alarms = [*self._alarms, (change, block)] if agrees else []
        if len(self._alarms) < ALARM_BLOCKS:
            return []
        change, self._usual, self._alarms = self._alarms[0][0], np.sum([each for _, each in self._alarms], 0), []
        return [change]


def _envelope_steps(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    groups = spectra.reshape(*spectra.shape[:-1], -1, ENVELOPE_BINS)
    bands = np.einsum("btcpgl,btcpgl->bgtc", groups, groups, dtype=float).reshape(-1, *spectra.shape[1:3])[1:]
    sounding = (bands[:, 2:] > 0) & (bands[:, :-2] > 0)
    levels = np.log(bands + np.finfo(bands.dtype).tiny)
    steps = np.clip(levels[:, 2:] - levels[:, :-2], -3, 3) * sounding
    return steps.reshape(-1, bands.shape[2]), sounding.sum(axis=(0, 1))


def _suspects(blocks: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """In each block, the one channel that no longer fits the others while those still fit each other, or -1."""
    apart, now, itself = _differences(usual, usual), _differences(blocks, usual), np.eye(blocks.shape[1], dtype=bool)
    close = (apart < CLOSE) & ~itself
    broken = close & (now > BROKEN[0] * apart + BROKEN[1])
    before, power = (each / np.median(each + 1e-30, axis=1, keepdims=True) for each in map(_power, (usual, blocks)))
    fits = (_differences(blocks, blocks) + itself).min(axis=2) < CLOSE
    joined = (before < ABSENT) & (np.abs(np.log10(power + 1e-30)) < 0.5) & fits
    breaks = broken.sum(axis=2)
    left = close.any(axis=2) & (breaks == close.sum(axis=2)) & (2 * breaks == breaks.sum(axis=1, keepdims=True))
    sure = ((joined | left).sum(axis=1) == 1) & (close & ~broken).any(axis=(1, 2))
    return np.where(sure & (_power(usual).sum(axis=1) > ALARM_BLOCKS - 0.5), (joined | left).argmax(axis=1), -1)


def dropouts(audio: np.ndarray, block: int) -> np.ndarray:
    """For each `block` frames, whether some channel is digitally silent for part of it, and is so only rarely.

    One that is often silent is behind a gate, or holds a track of its own, and its silence says who is talking.
    """
    edges, parts = np.arange(0, len(audio), block), np.arange(0, len(audio), block // 8)
    silent = ~np.logical_or.reduceat(audio != 0, parts)
    silent &= ~silent.all(axis=1, keepdims=True) & (np.diff(parts, append=len(audio)) == block // 8)[:, None]
    silent = np.logical_or.reduceat(silent, np.searchsorted(parts, edges).clip(max=len(parts) - 1))
    return (silent & (silent.mean(axis=0) < 0.25)).any(axis=1)


def _differences(products: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The part of each two channels' power that differs, once their `usual` gains and phase are undone."""
    gains = np.sqrt(_power(usual))[..., None] + 1e-15
    levelled = products / gains / gains.mT * np.exp(-1j * np.angle(usual))
    power = _power(levelled)[..., None]
    return 1 - 2 * levelled.real / (power + power.mT + 1e-30)


def _power(products: np.ndarray) -> np.ndarray:
    return np.einsum("...ii->...i", products).real
