"""The shipped worlds, one folder a scenario."""
