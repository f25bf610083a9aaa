"""The base: one model of Doom, which takes the map as an input."""
