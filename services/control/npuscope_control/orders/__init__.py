"""Orders to profile a job: placing them, and following each to its end."""
