"""Plain SB3 PPO with settings that learn Doom from pixels in about 100,000 steps."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor, nn

from neural_doom_env.agents.shaping import ScaledRewards

SCREEN_SIZE = (60, 80)  # what the policy sees; an env that returns this size saves it the pooling
ROLLOUT_STEPS = 2048  # over all envs: SB3's own default is that many for each
SETTINGS: dict[str, Any] = {
    "batch_size": 256,
    "n_epochs": 3,
    "learning_rate": 4e-4,
    "ent_coef": 0.01,
    "gamma": 0.97,
    "gae_lambda": 0.9,
}

PEAK_RATE = 8e-4

_LAST_SHARE = 0.01  # SB3 counts the last rollout as past the end
FEATURES = 256


def falling_rate(remaining: float) -> float:
    """A `learning_rate` for one call of `learn`: half a cosine. At a constant rate, and still on a
    straight line down, a good policy can drift away late in the run."""
    return PEAK_RATE * max(math.sin(math.pi / 2 * max(remaining, 0)) ** 2, _LAST_SHARE)


class DoomFeatures(BaseFeaturesExtractor):
    """A half-width Nature CNN on a 60x80 screen, with any game variables scaled to about 1."""

    def __init__(self, observation_space: spaces.Space) -> None:
        variables = 0
        if (
            isinstance(observation_space, spaces.Dict)
            and "gamevariables" in observation_space.spaces
        ):
            variables = spaces.flatdim(observation_space["gamevariables"])
        screen: Any = observation_space
        screen = screen["screen"] if isinstance(screen, spaces.Dict) else screen
        super().__init__(observation_space, FEATURES + variables)
        self.cnn = nn.Sequential(
            nn.Conv2d(min(screen.shape), 16, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 4 * 6, FEATURES),
            nn.ReLU(),
        )

    def forward(self, observation: Tensor | dict[str, Tensor]) -> Tensor:
        if isinstance(observation, Tensor):
            return self._see(observation)
        variables = [x / 100 for name, x in observation.items() if name == "gamevariables"]
        return torch.cat([self._see(observation["screen"]), *variables], 1)

    def _see(self, screen: Tensor) -> Tensor:
        if screen.shape[2:] != SCREEN_SIZE:
            screen = F.adaptive_avg_pool2d(screen, SCREEN_SIZE)
        # Doom is dark and flat. Centred and stretched, a far monster is not lost in the walls.
        return self.cnn(((screen - 0.3) * 4).contiguous(memory_format=torch.channels_last))


def policy_settings(space: spaces.Space) -> tuple[type[ActorCriticPolicy], dict[str, Any]]:
    if space.dtype == "float32":  # latents or states
        return ActorCriticPolicy, {"net_arch": [FEATURES, FEATURES], "activation_fn": nn.ReLU}
    kind = MultiInputActorCriticPolicy if isinstance(space, spaces.Dict) else ActorCriticCnnPolicy
    return kind, {"features_extractor_class": DoomFeatures, "net_arch": []}


def make_ppo(venv: VecEnv, seed: int | None = None, **overrides: Any) -> PPO:
    """PPO for either id and any `obs_type`. `overrides` go to SB3's constructor.

    Rewards in the hundreds would drown the policy's loss in the value's, so it learns from those
    scaled. The returns that are monitored stay the game's.
    """
    policy, arguments = policy_settings(venv.observation_space)
    settings: dict[str, Any] = {
        "n_steps": max(ROLLOUT_STEPS // venv.num_envs, 8),
        "policy_kwargs": arguments,
    }
    settings |= SETTINGS | overrides
    if venv.has_attr("scenario") and not venv.get_attr("scenario", 0)[0].has_unit_rewards:
        venv = ScaledRewards(venv, settings["gamma"])
    return PPO(policy, venv, seed=seed, **settings)
