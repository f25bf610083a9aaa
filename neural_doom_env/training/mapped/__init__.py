"""Learning the base from recordings on many maps."""
