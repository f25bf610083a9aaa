"""Learn a scenario's script over the frozen base, from a short recording."""
