"""RealDoom-v0: ViZDoom behind the same spaces and rules as NeuralDoom-v0."""

import functools
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from PIL import Image

from neural_doom_env.envs.engine import Engine, View, wad_hashes
from neural_doom_env.envs.spaces import Interface, autoreset_from, step_limit
from neural_doom_env.envs.window import Display, render_metadata
from neural_doom_env.errors import UserError, check_count
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.manifest import Location, find_world
from neural_doom_env.scenario import COUNTERS, Scenario, get_scenario


class RealDoomEnv(gym.Env):
    """The real game, headless. docs/environment.md describes the arguments."""

    metadata = render_metadata(get_scenario(None))

    def __init__(
        self,
        scenario: str | Scenario | None = None,
        checkpoint: Location | None = None,
        obs_type: str = "dict",
        screen_size: tuple[int, int] | None = None,
        frame_skip: int | None = None,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        labels: bool = False,
        automap: bool = False,
        wad: Location | None = None,
    ) -> None:
        latent_shape = None
        if checkpoint is None and obs_type != "latent":
            self.scenario = get_scenario(scenario)
        else:
            scenario = scenario.name if isinstance(scenario, Scenario) else scenario
            manifest = find_world(scenario, checkpoint)[1]
            self.scenario, latent_shape = manifest.scenario, manifest.latent_shape
            if wad_hashes(self.scenario, wad) != manifest.wads:
                warnings.warn("This ViZDoom's WADs are not those the world learned.", stacklevel=2)
        self._interface = Interface(self.scenario, latent_shape, obs_type, screen_size, frame_skip)
        if obs_type == "latent":
            from neural_doom_env.checkpoint import load_world  # slow to import, and rarely needed

            self._world = load_world(self.scenario.name, checkpoint)
        self.observation_space = self._interface.observation_space
        self.action_space = self._interface.action_space
        self.render_mode = render_mode
        self.metadata = render_metadata(self.scenario)
        self._display = Display(render_mode, self.scenario)
        self._max_steps = step_limit(self.scenario, max_episode_steps)
        self.engine = Engine(self.scenario, labels, automap, wad)
        self.view: View | None = None
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise UserError(f"RealDoom-v0 takes no reset options, and got {list(options)}")
        super().reset(seed=seed)
        # Drawn as ViZDoom's own env draws it, so that one seed gives one episode in both.
        self.game_seed = int(self.np_random.integers(0, 2**32, dtype=np.uint32))
        self.engine.start(self.game_seed)
        self._steps, self._running = 0, True
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gym.error.ResetNeeded("no episode is running: call reset() before step()")
        reward = self.engine.act(int(self._interface.check_actions(action)))
        self._steps += 1
        terminated = self.engine.finished
        truncated = not terminated and self._steps == self._max_steps
        self._running = not (terminated or truncated)
        observation, info = self._observe()
        return observation, reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self.view is None:
            raise gym.error.ResetNeeded("call reset() before render()")
        return self._display.render(self.view.frame.copy())

    def close(self) -> None:
        self._running = False
        self._display.close()
        self.engine.close()

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        self.view = self.engine.view() or self.view  # an ending repeats the last frame
        assert self.view is not None
        counters = np.array(self.engine.variables(self.scenario.counter_variables), np.float32)
        if self.render_mode == "human":
            self.render()
        variables = counters[self._interface.observed_counters]
        observation = self._interface.observation(self._picture(self.view.frame), variables)
        return observation, dict(zip(COUNTERS, map(int, counters), strict=True))

    def _picture(self, frame: np.ndarray) -> np.ndarray:
        if self._interface.obs_type == "latent":
            pixels = to_pixels(torch.from_numpy(frame)[None])
            return self._world.autoencoder.encode(pixels)[0].contiguous().numpy()
        factors, remainders = np.divmod(frame.shape[:2], self._interface.screen_size)
        if not remainders.any():  # the same average, but faster
            return np.array(Image.fromarray(frame).reduce(tuple(factors[::-1].tolist())))
        pixels = to_pixels(torch.from_numpy(frame)[None])
        return to_frames(pixels, self._interface.screen_size)[0].numpy()


def make_real_vector_env(
    num_envs: int = 1,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **arguments: Any,
) -> SyncVectorEnv:
    check_count("num_envs", num_envs)
    makers = [functools.partial(RealDoomEnv, **arguments)] * num_envs
    return SyncVectorEnv(makers, autoreset_mode=autoreset_from(autoreset_mode))
