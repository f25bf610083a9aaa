"""NeuralDoom-v0 as a Gymnasium vector env: one model, one batch."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import gymnasium as gym
import msgspec
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from neural_doom_env.checkpoint import load_world
from neural_doom_env.envs.arrays import converter
from neural_doom_env.envs.context import start_from_context
from neural_doom_env.envs.spaces import Interface, autoreset_from, lean_batch_space, step_limit
from neural_doom_env.envs.window import Display, render_metadata
from neural_doom_env.errors import UserError, check_choice, check_count
from neural_doom_env.hardware import pick_device, pick_dtype
from neural_doom_env.limits import MOST_DENOISING_STEPS, MOST_ENVS, check_memory
from neural_doom_env.manifest import Location, Sampling
from neural_doom_env.scenario import COUNTERS, get_scenario
from neural_doom_env.simulator import Simulator, Snapshot
from neural_doom_env.starts import START_KINDS

Seeds = int | Sequence[int | None] | None


class NeuralDoomVectorEnv(VectorEnv):
    """`num_envs` games in a learned world. docs/environment.md describes the arguments."""

    metadata = render_metadata(get_scenario(None)) | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        *,
        scenario: str | None = None,
        checkpoint: Location | None = None,
        obs_type: str = "dict",
        screen_size: tuple[int, int] | None = None,
        frame_skip: int | None = None,
        render_mode: str | None = None,
        device: str | torch.device = "auto",
        dtype: str | torch.dtype = "auto",
        denoising_steps: int | None = None,
        frame_temperature: float | None = None,
        event_temperature: float | None = None,
        start: str = "episode",
        max_episode_steps: int | None = None,
        output: str = "numpy",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        validate: bool = True,
    ) -> None:
        check_count("num_envs", num_envs, most=MOST_ENVS)
        check_choice("start", start, START_KINDS)
        device = pick_device(device)
        self.num_envs, self.render_mode, self._validate = num_envs, render_mode, validate
        self.autoreset_mode = autoreset_from(autoreset_mode)
        self._output, self._convert = output, converter(output, device, copy)

        world = load_world(scenario, checkpoint, device, pick_dtype(dtype, device, num_envs))
        manifest, self.scenario = world.manifest, world.manifest.scenario
        self.world_hash = manifest.world_hash
        self.interface = Interface(
            self.scenario, manifest.latent_shape, obs_type, screen_size, frame_skip
        )
        shapes = [(x.shape[1:], x.element_size()) for x in world.starts[start]]
        screens = [((*self.interface.screen_size, 3), 2)] * (obs_type != "latent")  # and their copy
        check_memory(num_envs, [*shapes, *screens], device)
        self.single_observation_space = self.interface.observation_space
        self.single_action_space = self.interface.action_space
        self.observation_space = lean_batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.metadata = render_metadata(self.scenario) | {"autoreset_mode": self.autoreset_mode}
        self._display = Display(render_mode, self.scenario)
        self.simulator = Simulator(
            world,
            num_envs,
            _sampling(manifest.sampling, denoising_steps, frame_temperature, event_temperature),
            start,
            step_limit(self.scenario, max_episode_steps),
            None if obs_type == "latent" else self.interface.screen_size,
        )
        self._observed = torch.tensor(self.scenario.observed_counters, device=device).long()
        self._started = False

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        options = options or {}
        for key in options:
            check_choice("a reset option", key, ("context", "reset_mask"))
        seeds, mask, start = self._seeds(seed), None, None
        if "context" in options:
            start = start_from_context(self.simulator.world, options["context"])
        if "reset_mask" in options:
            self._check_started("a reset with reset_mask")
            mask = torch.as_tensor(options["reset_mask"], device=self.simulator.device)
            if mask.dtype != torch.bool or mask.shape != (self.num_envs,):
                raise UserError(f"reset_mask must be booleans of shape ({self.num_envs},)")
            seeds = [s if chosen else None for s, chosen in zip(seeds, mask.tolist(), strict=True)]
        if seeds[0] is not None:
            super().reset(seed=int(seeds[0]))
        self.simulator.seed(seeds)
        self.simulator.reset(mask, start)
        self._started = True
        return self._observe(mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._check_started("step()")
        simulator = self.simulator
        if self._validate:
            actions = self.interface.check_actions(actions, (self.num_envs,))
            if self.autoreset_mode == AutoresetMode.DISABLED and simulator.state.ended.any():
                raise gym.error.ResetNeeded("an episode has ended: reset it before step()")
        _, reward, terminated, truncated = simulator.step(torch.as_tensor(actions))
        final = {}
        if self.autoreset_mode == AutoresetMode.SAME_STEP and simulator.state.ended.any():
            ended = simulator.state.ended.clone()
            final = self._final_info(ended)
            simulator.reset(ended)
        observation, info = self._observe()
        return (
            observation,
            self._convert(reward),
            self._convert(terminated),
            self._convert(truncated),
            info | final,
        )

    def clone_state(self) -> Snapshot:
        """A copy of every game, random numbers included."""
        self._check_started("clone_state()")
        return self.simulator.clone()

    def restore_state(self, state: Snapshot, seed: Seeds = None) -> tuple[Any, dict[str, Any]]:
        """Go back to `state`, and return its observation and info. One game can fill the batch.

        With a `seed` the future is drawn afresh, and differently in each game.
        """
        seeds = self._seeds(seed)
        self.simulator.restore(state)
        self.simulator.seed(seeds)
        self._started = True
        return self._observe()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._check_started("render()")
        frames = self.simulator.render().cpu().numpy()
        return self._display.render(frames[0]) if self.render_mode == "human" else tuple(frames)

    def close_extras(self, **kwargs: Any) -> None:
        self._display.close()

    def _check_started(self, what: str) -> None:
        if not self._started:
            raise gym.error.ResetNeeded(f"call reset() before {what}")

    def _seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if np.ndim(seed) == 0:
            check_count("seed", seed, least=0)
            return [int(seed) + game for game in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise UserError(f"{self.num_envs} envs need as many seeds, not {len(seed)}")
        for each in seed:
            check_count("seed", 0 if each is None else each, least=0)
        return list(seed)

    def _observe(self, mask: Tensor | None = None) -> tuple[Any, dict[str, Any]]:
        if self._validate and not self.simulator.state.latents[:, -1].sum().isfinite():
            raise FloatingPointError("the world drew a latent that is not finite")
        if self.render_mode == "human":
            self.render()
        mask = torch.ones_like(self.simulator.state.ended) if mask is None else mask
        return self._observation(self._convert), self._info(mask, self._convert)

    def _observation(self, convert: Callable[[Tensor], Any], rows: Any = slice(None)) -> Any:
        variables = self.simulator.state.counters[rows][..., self._observed].float()
        picture = self.simulator.outputs.picture[rows]
        return self.interface.observation(convert(picture), convert(variables))

    def _info(self, mask: Tensor, convert: Callable[[Tensor], Any]) -> dict[str, Any]:
        info = {}
        for name, values in zip(COUNTERS, self.simulator.state.counters.T, strict=True):
            info[name], info[f"_{name}"] = convert(values), convert(mask)
        return info

    def _final_info(self, ended: Tensor) -> dict[str, Any]:
        """Same-step mode's record of the endings. Always copied: the reset overwrites them."""
        convert = converter(self._output, self.simulator.device, copy=True)
        observations = np.full(self.num_envs, None, dtype=object)
        for game in ended.nonzero()[:, 0].tolist():
            observations[game] = self._observation(convert, game)
        return {
            "final_obs": observations,
            "_final_obs": convert(ended),
            "final_info": self._info(ended, convert),
            "_final_info": convert(ended),
        }


def _sampling(
    default: Sampling, steps: int | None, frame: float | None, event: float | None
) -> Sampling:
    given: dict[str, Any] = {}
    if steps is not None:
        check_count("denoising_steps", steps, most=MOST_DENOISING_STEPS)
        given["denoising_steps"] = int(steps)
    for name, value in (("frame_temperature", frame), ("event_temperature", event)):
        if value is not None:
            if not isinstance(value, Real) or not 0 <= value < math.inf:
                raise UserError(f"{name} must be a number, 0 or more, not {value!r}")
            given[name] = float(value)
    return msgspec.structs.replace(default, **given)
