"""Taking a stream's latency out, so that its output lines up with its input."""

from dataclasses import replace

from rtbss.result import Separation


class LatencyTrim:
    """Drops a new separator's first `latency` frames, which are from before its input began."""

    def __init__(self, latency: int) -> None:
        self._early = latency

    def apply(self, piece: Separation) -> Separation:
        """What is left of the next piece, which may be nothing."""
        if not (early := self._early):
            return piece
        self._early = max(early - len(piece.background), 0)
        dry = None if piece.dry is None else piece.dry[:, early:]
        return replace(piece, stems=piece.stems[:, early:], background=piece.background[early:], dry=dry)
