"""The collecting agent and its bad habits. An agent will find whatever a recording leaves out."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from neural_doom_env.evaluation.players import Player, random_scripts
from neural_doom_env.scenario import Scenario
from neural_doom_env.support.progress import progress

# The share of an episode's steps that are random, drawn from these at each reset.
LEARNING_RANDOMNESS = (0.0, 0.03, 0.1)
PLAYING_RANDOMNESS = (0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)

_MEAN_HOLDS = (1, 2, 4, 12)  # steps for which a random action sticks

# Of the episodes after learning. Otherwise every monster that comes close is shot, and a world
# learns that it vanishes by itself.
_PEACEFUL_SHARE = 0.2


class Habits(gym.Wrapper):
    """Gives each episode a character: how often the agent is overruled, by what, and for how long.

    In an arena, half of the episodes are played in a mirror, or PPO would only ever turn one way.
    That needs observations that are screens.
    """

    def __init__(
        self, env: gym.Env, scenario: Scenario, seed: tuple[int, ...], mirrors: bool = True
    ) -> None:
        super().__init__(env)
        self.name = "learning ppo"
        self.randomness: tuple[float, ...] = LEARNING_RANDOMNESS
        self.peaceful_share = 0.0
        self._rng = np.random.default_rng(seed)
        # Among a level's many actions, standing still would hardly ever be drawn.
        self._liking = np.ones(len(scenario.actions))
        self._liking[scenario.action()] = max(len(scenario.actions) / 4, 1)
        opposites = [tuple(map(_opposite, action)) for action in scenario.actions]
        mirrors &= scenario.is_doom and not scenario.is_level
        mirrors &= set(opposites) == set(scenario.actions)
        self._mirror_share = 0.5 * mirrors
        self._opposite = [scenario.action(*action) for action in opposites if mirrors]
        self._unarmed = [scenario.nearest_action(set(a) - {"ATTACK"}) for a in scenario.actions]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        screen, info = self.env.reset(seed=seed, options=options)
        rng = self._rng
        share = rng.choice(self.randomness)
        self._mean_hold = rng.choice(_MEAN_HOLDS)
        # The chance of starting a hold that makes `share` of all steps random.
        self._chance = share / (share + self._mean_hold * (1 - share))
        self._taste = rng.dirichlet(self._liking)
        self._mirrored = rng.random() < self._mirror_share
        self._peaceful = rng.random() < self.peaceful_share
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
        if self._peaceful:
            action = self._unarmed[action]
        screen, *rest = self.env.step(self._opposite[action] if self._mirrored else action)
        return self._seen(screen), *rest

    def stop_learning(self, name: str = "trained ppo") -> None:
        self.name, self.randomness = name, PLAYING_RANDOMNESS
        self.peaceful_share = _PEACEFUL_SHARE

    def _seen(self, screen: np.ndarray) -> np.ndarray:
        return screen[:, ::-1].copy() if self._mirrored else screen


class Loops(gym.Wrapper):
    """Overrules every action, with a new loop of keys for each episode."""

    def __init__(self, env: gym.Env, scenario: Scenario, seed: tuple[int, ...]) -> None:
        super().__init__(env)
        self._scenario, self._rng = scenario, np.random.default_rng(seed)
        env.set_wrapper_attr("policy", "blind")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        [self._loop] = random_scripts(self._scenario, 1, int(self._rng.integers(2**62))).values()
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, _: Any) -> Any:
        self._steps += 1
        return self.env.step(self._loop(None, np.array([self._steps - 1]))[0])


def collecting_envs(make_env: Callable[[int], gym.Env], count: int) -> VecEnv:
    """`make_env(i)` gives a wrapper around a Recorder."""
    return VecMonitor(DummyVecEnv([functools.partial(make_env, i) for i in range(count)]))


def play(player: Player | None, venv: VecEnv, done: int, total: int) -> None:
    """Play until `done` steps have become `total`; with no `player`, at random."""
    if done >= total:
        return
    observation: Any = venv.reset()
    with progress("Playing", total) as report:
        for step in range(done, total, venv.num_envs):
            if player:
                actions = player(observation, np.full(venv.num_envs, step))
            else:
                actions = np.array([venv.action_space.sample() for _ in range(venv.num_envs)])
            observation, *_ = venv.step(actions)
            report(step + venv.num_envs, "")
    venv.env_method("stop_episode")


def _opposite(button: str) -> str:
    swap = {"LEFT": "RIGHT", "RIGHT": "LEFT"}
    return "_".join(swap.get(word, word) for word in button.split("_"))
