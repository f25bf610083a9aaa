"""Learning what the base looks like: its art, and the networks that paint over it."""
