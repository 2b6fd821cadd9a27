"""What rtbss accepts. Anything past these is refused at once."""

MIN_CHANNELS, MAX_CHANNELS = 2, 16
MIN_RATE, MAX_RATE = 8_000, 192_000
MAX_SOURCES = 8
MIN_LATENCY_MS, MAX_LATENCY_MS = 4, 128  # of the STFT methods
