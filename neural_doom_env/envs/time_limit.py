"""Take Gymnasium's time limit back with a restored game."""

import inspect
import traceback

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit


def rewind_time_limit(env: gym.Env, steps: int) -> None:
    """`gym.make` keeps `max_episode_steps` for a wrapper of its own, which counts the steps and
    which no env is told of. It can be found only while it is calling us."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code is TimeLimit.step.__code__:
            inner = (limit := frame.f_locals["self"]).env
            while isinstance(inner, OrderEnforcing | PassiveEnvChecker):
                inner = inner.env
            if inner is env:  # or a wrapper between them may count other steps
                limit._elapsed_steps = steps
