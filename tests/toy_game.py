"""A game that is not Doom, with rules simple enough to learn in seconds."""

import gymnasium as gym
import numpy as np


class Lanes(gym.Env):
    """A block stands in one of three lanes. Naming its lane pays 1, and sends it to another."""

    def __init__(self, render_mode=None):
        self.observation_space = gym.spaces.Box(0, 255, (18, 27, 3), np.uint8)
        self.action_space = gym.spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lane = self.np_random.integers(3)
        return self.frame(), {}

    def step(self, action):
        if hit := action - 5 == self.lane:
            self.lane = (self.lane + self.np_random.integers(1, 3)) % 3
        return self.frame(), float(hit), False, False, {}

    def frame(self):
        frame = np.full(self.observation_space.shape, 40, np.uint8)
        frame[8:16, 8 * self.lane : 8 * self.lane + 8, 0] = 250
        return frame


def lane_in(frames):
    return frames[..., 12, 4:24:8, 0].argmax(-1)


gym.register("Lanes-v0", "toy_game:Lanes", max_episode_steps=30)


class Tides(Lanes):
    """Its health falls by a quarter a step, through 0, and means nothing. Its floor is blue."""

    def reset(self, *, seed=None, options=None):
        self.health = 0.75
        return super().reset(seed=seed)[0], self.info()

    def step(self, action):
        self.health -= 0.25
        return *super().step(action)[:4], self.info()

    def info(self):
        return {"health": self.health, "ammo": self.health - 1000}

    def frame(self):
        return super().frame() | np.array([0, 0, 128], np.uint8)


gym.register("Tides-v0", "toy_game:Tides", max_episode_steps=12)
