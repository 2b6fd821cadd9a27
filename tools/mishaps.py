"""What goes wrong on real recordings. Each takes a conversation and the second at which it happens."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from tools.conversations import TICKS, Conversation, heard
from tools.synthetic import room_filters, talker


def _rewired(talk: Conversation, change: Callable[[np.ndarray], None]) -> Conversation:
    """With `change` done in place to all that the last microphone hears, ``(..., frames)``."""
    images, noise = talk.images.copy(), talk.noise.copy()
    change(images[..., -1])
    change(noise[..., -1])
    return replace(talk, images=images, noise=noise)


def _with_sound(talk: Conversation, sound: np.ndarray, decibels: float) -> Conversation:
    gain = talk.mix.std() / sound.std() * 10 ** (decibels / 20)
    return replace(talk, noise=talk.noise + (gain * sound).astype(np.float32))


def _from_a_corner(talk: Conversation, sound: np.ndarray, seed: int) -> np.ndarray:
    filters = room_filters(np.random.default_rng(seed), 2, talk.noise.shape[1], talk.rate, t60=0.3)
    return heard(sound, filters[seed % 2])


def muted(talk: Conversation, at: float) -> Conversation:
    """The last microphone is off for half as long as it has been on."""
    return _rewired(talk, lambda track: track[..., round(at * talk.rate) : round(1.5 * at * talk.rate)].fill(0))


def late(talk: Conversation, at: float) -> Conversation:
    """Until then, the last channel holds only its converter's hiss."""
    joined = _rewired(talk, lambda track: track[..., : round(at * talk.rate)].fill(0))
    joined.noise[:, -1] += np.random.default_rng(0).normal(0, 1e-3 * talk.mix.std(), len(talk.noise))
    return joined


def gain(talk: Conversation, at: float) -> Conversation:
    """The last microphone loses 6 dB."""

    def halve(track: np.ndarray) -> None:
        track[..., round(at * talk.rate) :] *= 0.5

    return _rewired(talk, halve)


def slip(talk: Conversation, at: float) -> Conversation:
    """The last microphone falls 4 ms behind."""

    def delay(track: np.ndarray) -> None:
        start = round(at * talk.rate)
        track[..., start:] = np.roll(track, round(0.004 * talk.rate), axis=-1)[..., start:]

    return _rewired(talk, delay)


def loopback(talk: Conversation, at: float) -> Conversation:
    """One more channel, with a voice now and then that the room does not hear."""
    seconds = np.arange(len(talk.noise)) / talk.rate
    far = talker(np.random.default_rng(0), len(seconds) / talk.rate, talk.rate, 150) * (seconds % at < at / 3)
    noise = np.column_stack([talk.noise, far * talk.mix.std() / far.std()]).astype(np.float32)
    return replace(talk, images=np.pad(talk.images, [(0, 0), (0, 0), (0, 1)]), noise=noise)


def tune(seconds: float, rate: int, channels: int) -> np.ndarray:
    """``(frames, channels)`` of unit power: a plucked bass, chords and melody, each panned."""
    rng, note = np.random.default_rng(0), np.arange(rate // 4) / rate
    music = np.zeros((round(seconds * rate), channels))
    for root, pan in (82, 0.5), (196, 0.15), (392, 0.8):
        pitches = root * 2 ** (rng.choice([0, 2, 4, 7, 9], len(music) // len(note) + 1) / 12)
        overtones = range(1, round(rate / 4 / root))
        part = sum(np.sin(2 * np.pi * n * np.outer(pitches, note)) / n for n in overtones) * np.exp(-12 * note)
        music += np.outer(part.ravel()[: len(music)], np.linspace(1 - pan, pan, channels))
    return music / music.std()


def after(intro: np.ndarray, talk: Conversation) -> Conversation:
    """The conversation, once `intro` has played."""
    images = np.pad(talk.images, [(0, 0), (len(intro), 0), (0, 0)])
    speaks = np.pad(talk.speaks, [(0, 0), (len(intro) * TICKS // talk.rate, 0)])
    return Conversation(images, np.concatenate([intro, talk.noise], dtype=np.float32), speaks, talk.rate)


def jingle(talk: Conversation, at: float) -> Conversation:
    """Panned music until then, and the whole conversation after it."""
    return after(talk.mix.std() * tune(at, talk.rate, talk.noise.shape[1]), talk)


def hum(talk: Conversation) -> Conversation:
    """The mains and its overtones, unequally in each channel, 10 dB under the speech."""
    phase = 2 * np.pi * 60 * np.arange(len(talk.noise)) / talk.rate
    buzz = sum(0.7**n * np.cos(n * phase + n**2) for n in range(1, 10))
    return _with_sound(talk, np.outer(buzz, 0.8 ** np.arange(talk.noise.shape[1])), -10)


def fan(talk: Conversation) -> Conversation:
    """Steady noise from one place, 12 dB under the speech."""
    air = lfilter([1], [1, -0.8], np.random.default_rng(1).standard_normal(len(talk.noise)))
    return _with_sound(talk, _from_a_corner(talk, air, 0), -12)


def knocks(talk: Conversation) -> Conversation:
    """A knock from one place about every four seconds, as loud as the speech while it lasts."""
    rng, blows = np.random.default_rng(2), np.zeros(len(talk.noise))
    blows[rng.integers(len(blows), size=len(blows) // (4 * talk.rate))] = 1
    ring = np.arange(talk.rate // 10) / talk.rate
    knock = lfilter([1], [1, -0.9], rng.standard_normal(len(ring))) * np.exp(-60 * ring)
    return _with_sound(talk, _from_a_corner(talk, heard(blows, knock[:, None])[:, 0], 1), -15)


MISHAPS = {mishap.__name__: mishap for mishap in (muted, late, gain, slip, loopback, jingle)}
NOISES = {noise.__name__: noise for noise in (hum, fan, knocks)}
