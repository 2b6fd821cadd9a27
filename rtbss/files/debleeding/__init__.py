"""A microphone for each person in, the same tracks out, clean."""
