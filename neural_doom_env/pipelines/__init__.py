"""Plain functions that join the parts, one for each command."""
