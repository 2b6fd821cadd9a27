"""Conversations with a microphone for each person, wired as people really wire them, and their score."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import rtbss
from tools.conversations import Conversation


@dataclass(frozen=True)
class Session:
    """`keeps` ``(people, channels)`` says on which channels each voice should stay."""

    images: np.ndarray
    noise: np.ndarray
    keeps: np.ndarray
    rate: int

    @classmethod
    def of(cls, talk: Conversation) -> "Session":
        return cls(talk.images, talk.noise, np.eye(len(talk.images), dtype=bool), talk.rate)

    @property
    def mix(self) -> np.ndarray:
        return self.images.sum(axis=0) + self.noise

    @property
    def wanted(self) -> np.ndarray:
        return (self.images * self.keeps[:, None]).sum(axis=0) + self.noise

    def wired(self, matrix: np.ndarray) -> "Session":
        """Through a mixer ``(old channels, new channels)``."""
        matrix = np.asarray(matrix, np.float32)
        return Session(self.images @ matrix, self.noise @ matrix, self.keeps @ (matrix != 0), self.rate)

    def without(self, person: int) -> "Session":
        """Their microphone is then a spare one."""
        return replace(self, images=np.delete(self.images, person, 0), keeps=np.delete(self.keeps, person, 0))

    def with_caller(self, person: int, seconds: float) -> "Session":
        """Their channel is a clean feed, and the room hears them that much later, from a loudspeaker."""
        images, noise = self.images.copy(), self.noise.copy()
        images[person] = np.roll(images[person], round(seconds * self.rate), axis=0)
        images[..., person] = noise[:, person] = 0
        images[person, :, person] = self.images[person, :, person]
        return replace(self, images=images, noise=noise)

    def in_stereo(self, channel: int) -> "Session":
        """With a last channel beside that one, which hears each person a little earlier or later, and softer."""
        beside = np.stack([0.7 * np.roll(one[:, channel], n % 3 - 1) for n, one in enumerate(self.images)])
        noise = 0.6 * self.noise[:, channel] + 0.4 * self.noise[::-1, channel]
        keeps = np.column_stack([self.keeps, self.keeps[:, channel]])
        return Session(np.dstack([self.images, beside]), np.column_stack([self.noise, noise]), keeps, self.rate)


def bleed_removed(mix: np.ndarray, wanted: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """For each channel, in dB. Damage to the owner's voice or to the room tone counts as bleed."""
    before, after = (np.square(each - wanted, dtype=float).sum(axis=0) + 1e-30 for each in (mix, tracks))
    return 10 * np.log10(before / after)


def streamed_tracks(audio: np.ndarray, rate: int, **options: Any) -> np.ndarray:
    """From cold, and in step with `audio`."""
    with rtbss.Debleeder(rate, audio.shape[1], **options) as debleeder:
        return np.concatenate([debleeder.process(audio), debleeder.flush()])[debleeder.latency :]
