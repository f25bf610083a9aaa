"""Measures of a world: fidelity, mechanics and speed."""
