"""Simulated conversations and their results, each made once."""

from functools import cache

import rtbss
from tools import conversations
from tools.conversation_scores import streamed

SETUPS = [("array", 3), ("pair", 2), ("each", 3), ("crossed", 2)]
NARROW = 8000  # halves the time, where a test compares a conversation with itself

conversation = cache(conversations.conversation)


def as_file(talk, **options):
    return rtbss.separate(talk.mix, talk.rate, **options)


def as_stream(talk, **options):
    return streamed(talk.mix, rtbss.Separator(talk.rate, talk.noise.shape[1], **options))
