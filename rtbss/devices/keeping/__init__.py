"""What a run leaves on disk: its take, and the room's profile."""
