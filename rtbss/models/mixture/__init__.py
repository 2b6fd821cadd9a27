"""Mixtures of each bin's unit vectors, which say whose each point is."""
