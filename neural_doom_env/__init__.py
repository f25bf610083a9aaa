"""Doom as a batched diffusion model. Importing this package registers its Gymnasium ids."""

from gymnasium import register

register(
    "NeuralDoom-v0",
    entry_point="neural_doom_env.envs.single:NeuralDoomEnv",
    vector_entry_point="neural_doom_env.envs.vector:NeuralDoomVectorEnv",
)
register(
    "RealDoom-v0",
    entry_point="neural_doom_env.envs.real:RealDoomEnv",
    vector_entry_point="neural_doom_env.envs.real:make_real_vector_env",
)
