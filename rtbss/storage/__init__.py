"""Reading, writing and publishing audio files, for both `rtbss.files` and `rtbss.devices`."""
