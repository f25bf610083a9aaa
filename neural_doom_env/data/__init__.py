"""The recording format, and what training reads from it."""
