"""GameNGen's collecting agent: PPO on the frame, the automap and its last 32 actions."""

from collections import deque
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

GAMES = 8
SCREEN_SIZE = (120, 160)
PAST_ACTIONS = 32
REPEAT_CHANCE = 0.5  # the paper raises the chance of a repeat, and does not say how far
SETTINGS: dict[str, Any] = {
    "n_steps": 512,
    "gamma": 0.99,
    "ent_coef": 0.1,
    "batch_size": 64,
    "n_epochs": 10,
    "learning_rate": 1e-4,
}


class PaperAgent(gym.Wrapper):
    """The agent's senses, and its bias to repeat. Needs screens of SCREEN_SIZE and the automap."""

    def __init__(self, env: gym.Env, seed: tuple[int, ...]) -> None:
        super().__init__(env)
        self._rng = np.random.default_rng(seed)
        self._count = int(cast(spaces.Discrete, env.action_space).n)
        self.observation_space = spaces.Dict(
            screen=env.observation_space,
            automap=env.observation_space,
            actions=spaces.MultiDiscrete([self._count + 1] * PAST_ACTIONS),  # the last is "none"
        )
        self.env.set_wrapper_attr("policy", "learning paper ppo")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        screen, info = self.env.reset(seed=seed, options=options)
        self._past = deque([self._count] * PAST_ACTIONS, PAST_ACTIONS)
        return self._observe(screen), info

    def step(self, action: Any) -> Any:
        repeats = self._past[-1] < self._count and self._rng.random() < REPEAT_CHANCE
        self._past.append(self._past[-1] if repeats else int(action))
        screen, *rest = self.env.step(self._past[-1])
        return self._observe(screen), *rest

    def stop_learning(self) -> None:
        self.env.set_wrapper_attr("policy", "trained paper ppo")

    def _observe(self, screen: np.ndarray) -> dict[str, np.ndarray]:
        automap = Image.fromarray(cast(Any, self.unwrapped).view.automap)
        automap = automap.resize(SCREEN_SIZE[::-1], Image.Resampling.BOX)
        return {"screen": screen, "automap": np.array(automap), "actions": np.array(self._past)}


def make_paper_ppo(venv: VecEnv, seed: int | None = None, **overrides: Any) -> PPO:
    """A CNN gives 512 features of each picture; actor and critic are two-layer MLPs."""
    network = {"features_extractor_kwargs": {"cnn_output_dim": 512}, "net_arch": [64, 64]}
    return PPO("MultiInputPolicy", venv, seed=seed, policy_kwargs=network, **(SETTINGS | overrides))
