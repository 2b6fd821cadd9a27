"""PortAudio and JACK: finding devices, opening streams, and the compiled callback that either of them calls."""
