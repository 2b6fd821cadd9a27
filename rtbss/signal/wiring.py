"""What goes wrong between the microphones and the recorder: a channel that changes, or that is no microphone."""

from typing import NamedTuple

import numpy as np

from rtbss.kernels import tiles
from rtbss.transforms.stft import Stft

WINDOW_MS, TOP_HZ, BLOCK_FRAMES = 32, 3000, 16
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


class Wiring:
    """Watches consecutive audio in fixed memory. It needs three channels, so that two can vouch for each other."""

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._stft, self._frames = Stft(sample_rate, WINDOW_MS, taper=1), 0
        self._usual = np.zeros((channels, channels), complex)
        self._alarms: list[tuple[Change, np.ndarray]] = []
        self._envelopes, self._heard = np.zeros((channels, channels)), np.zeros(channels)

    def add(self, audio: np.ndarray) -> list[Change]:
        """The changes that have become certain."""
        start, self._frames = self._frames, self._frames + len(audio)
        if audio.shape[1] < 3 or len(audio) < 4 * self._stft.size:
            return []
        parts = tiles.untile(self._stft.analyse(audio, TOP_HZ)[:, 1:-2])
        self._follow_envelopes(np.square(parts, dtype=np.float64).sum(axis=-1))
        bass = (parts[BASS, :, :, 0] + 1j * parts[BASS, :, :, 1]).astype(complex)
        bass /= np.sqrt(np.linalg.norm(bass, axis=2, keepdims=True)) + 1e-30
        changes = []
        for first in range(0, bass.shape[1], BLOCK_FRAMES):
            points = bass[:, first : first + BLOCK_FRAMES].reshape(-1, audio.shape[1])
            if (total := np.vdot(points, points).real) > 0:
                changes += self._judge(points.T @ points.conj() / total, start + first * self._stft.hop)
        return changes

    def unrelated(self) -> list[int]:
        """The channels whose sound comes and goes with no other's, as a loopback of the playback does."""
        spread = np.sqrt(np.diag(self._envelopes)) + 1e-30
        best = (self._envelopes / spread / spread[:, None] - np.eye(len(spread))).max(axis=1)
        return np.flatnonzero(
            (best < UNRELATED * best.max()) & (best.max() > RELATED) & (self._heard > LEAST_CHANGES)
        ).tolist()

    def _follow_envelopes(self, power: np.ndarray) -> None:
        bands = power.reshape(-1, 8, *power.shape[1:]).sum(axis=1)[1:]
        sounding = (bands[:, 2:] > 0) & (bands[:, :-2] > 0)
        levels = np.log(bands + 1e-300)
        steps = (np.clip(levels[:, 2:] - levels[:, :-2], -3, 3) * sounding).reshape(-1, power.shape[2])
        self._envelopes += steps.T @ steps
        self._heard += sounding.sum(axis=(0, 1))

    def _judge(self, block: np.ndarray, frame: int) -> list[Change]:
        suspect = self._suspect(block) if np.trace(self._usual).real > ALARM_BLOCKS - 0.5 else None
        if suspect is None or (self._alarms and self._alarms[0][0].channel != suspect):
            self._usual, self._alarms = self._usual + block * (suspect is None), []
            return []
        self._alarms.append((Change(frame, suspect), block))
        if len(self._alarms) < ALARM_BLOCKS:
            return []
        change, self._usual, self._alarms = self._alarms[0][0], np.sum([each for _, each in self._alarms], 0), []
        return [change]

    def _suspect(self, block: np.ndarray) -> int | None:
        """The one channel that no longer fits the others, while those still fit each other."""
        usual, now = _differences(self._usual, self._usual), _differences(block, self._usual)
        close = (usual < CLOSE) & ~np.eye(len(block), dtype=bool)
        broken = close & (now > BROKEN[0] * usual + BROKEN[1])
        before, power = (np.diag(each).real / np.median(np.diag(each).real + 1e-30) for each in (self._usual, block))
        fits = (_differences(block, block) + np.eye(len(block))).min(axis=1) < CLOSE
        joined = (before < ABSENT) & (np.abs(np.log10(power + 1e-30)) < 0.5) & fits
        left = close.any(axis=1) & (broken.sum(axis=1) == close.sum(axis=1)) & (2 * broken.sum(axis=1) == broken.sum())
        suspects = np.flatnonzero(joined | left)
        return int(suspects[0]) if len(suspects) == 1 and (close & ~broken).any() else None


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
    gains = np.sqrt(np.diag(usual).real) + 1e-15
    levelled = products / gains / gains[:, None] * np.exp(-1j * np.angle(usual))
    power = np.diag(levelled).real
    return 1 - 2 * levelled.real / (power + power[:, None] + 1e-30)
