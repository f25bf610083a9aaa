"""The kinds of world."""
