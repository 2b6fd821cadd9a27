"""Plain questions about audio, each answered once."""
