"""Who is there, where, and when."""
