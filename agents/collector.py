"""The collecting agent's bad habits. An agent will find whatever the recording leaves out."""

from typing import Any

import gymnasium as gym
import numpy as np

from neural_doom_env.scenario import Scenario

# The share of an episode's steps that are random, drawn from these at each reset.
LEARNING_RANDOMNESS = (0.0, 0.03, 0.1)
PLAYING_RANDOMNESS = (0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)

_MEAN_HOLDS = (1, 2, 4, 12)  # steps for which a random action sticks


class Habits(gym.Wrapper):
    """Gives each episode a character: how often the agent is overruled, by what, and for how long.

    Half of the episodes are also played in a mirror, or PPO would only ever turn one way.
    Observations must be screens.
    """

    def __init__(self, env: gym.Env, scenario: Scenario, seed: tuple[int, ...]) -> None:
        super().__init__(env)
        self.name = "ppo"
        self.randomness: tuple[float, ...] = LEARNING_RANDOMNESS
        self._rng = np.random.default_rng(seed)
        self._opposite = [scenario.action(*map(_opposite, action)) for action in scenario.actions]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        screen, info = self.env.reset(seed=seed, options=options)
        rng = self._rng
        share = rng.choice(self.randomness)
        self._mean_hold = rng.choice(_MEAN_HOLDS)
        # The chance of starting a hold that makes `share` of all steps random.
        self._chance = share / (share + self._mean_hold * (1 - share))
        self._taste = rng.dirichlet(np.ones(len(self._opposite)))
        self._mirrored = rng.random() < 0.5
        self._hold = 0
        self.env.set_wrapper_attr("policy", f"{self.name}, {share:.0%} random")
        return self._seen(screen), info

    def step(self, action: Any) -> Any:
        if self._hold == 0 and self._rng.random() < self._chance:
            self._hold = self._rng.geometric(1 / self._mean_hold)
            self._held = self._rng.choice(len(self._taste), p=self._taste)
        if self._hold:
            self._hold -= 1
            action = self._held
        screen, *rest = self.env.step(self._opposite[action] if self._mirrored else action)
        return self._seen(screen), *rest

    def _seen(self, screen: np.ndarray) -> np.ndarray:
        return screen[:, ::-1].copy() if self._mirrored else screen


def _opposite(button: str) -> str:
    swap = {"LEFT": "RIGHT", "RIGHT": "LEFT"}
    return "_".join(swap.get(word, word) for word in button.split("_"))
