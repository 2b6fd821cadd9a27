"""Tracks from separate recorders, put on one clock by the sound that they share."""
