"""The `neural-doom` command: flags and printing only."""
