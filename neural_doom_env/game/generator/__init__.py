"""A map for every whole number. A number's map must never change: a test holds some digests."""

from neural_doom_env.game.generator.levels import generate, generate_room

__all__ = ["generate", "generate_room"]
