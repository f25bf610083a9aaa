"""Plays the worlds of earlier formats. It is imported only when one is opened."""
