"""Doom as a batched diffusion model. Importing this package registers its Gymnasium ids."""

from pathlib import Path

from gymnasium import register

# `agents` and `checkpoints` install inside this package. In a checkout they are beside it.
if not (Path(__file__).parent / "checkpoints").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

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
