"""The networks of a world, and the sampler."""
