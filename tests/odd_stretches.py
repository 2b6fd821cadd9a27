"""One odd stretch in a recording. Each case takes images, and gives the audio and where the untouched rest begins."""

import numpy as np

from tools.mishaps import tune


def _after(intro, images):
    return np.concatenate([intro, images.sum(axis=0)], dtype=np.float32), len(intro)


def dropout(images, rate):
    audio = images.sum(axis=0)
    audio[rate // 2 : rate, -1] = 0
    return audio, rate


def jingle(images, rate):
    return _after(images.sum(axis=0).std() * tune(10, rate, images.shape[2]), images)


def solo_intro(images, rate):
    return _after(np.resize(images[0], (30 * rate, images.shape[2])), images)


def line_up_tone(images, rate, gain=1):
    tone = gain * np.abs(images.sum(axis=0)).max() * np.sin(2 * np.pi * 1000 * np.arange(5 * rate) / rate)
    return _after(np.outer(tone, np.ones(images.shape[2])), images)


def loud_tone(images, rate):
    return line_up_tone(images, rate, gain=10)


def loud_passage(images, rate):
    return _after(100 * images.sum(axis=0)[-2 * rate :], images)


def huge_sample(images, rate):
    audio = images.sum(axis=0)
    audio[rate // 2, 0] = 1e6
    return audio, rate


CASES = {
    case.__name__: case for case in (dropout, jingle, solo_intro, line_up_tone, loud_tone, loud_passage, huge_sample)
}
