"""Gymnasium views of the simulator and of the real game."""
