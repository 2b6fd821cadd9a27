"""A virtual microphone for calls, on PipeWire and PulseAudio."""
