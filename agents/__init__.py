"""Stable-Baselines3 in both games. This is the only package that imports it."""

from neural_doom_env.agents.policy_file import load_policy, save_policy
from neural_doom_env.agents.ppo import falling_rate, make_ppo
from neural_doom_env.agents.shaping import with_bullet_price, with_health_bonus
from neural_doom_env.agents.vec_env import make_vec_env

__all__ = [
    "falling_rate",
    "load_policy",
    "make_ppo",
    "make_vec_env",
    "save_policy",
    "with_bullet_price",
    "with_health_bonus",
]
