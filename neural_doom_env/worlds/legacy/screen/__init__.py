"""Worlds that think in screen space, and keep boxes where a map would keep objects."""
