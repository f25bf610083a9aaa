"""NeuralDoom-v0 as a Gymnasium vector env: one model, one batch."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import msgspec
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from torch import Tensor

from neural_doom_env.checkpoint import load_world
from neural_doom_env.envs.arguments import GuardedArguments
from neural_doom_env.envs.arrays import check_output, converter
from neural_doom_env.envs.extras import Extras, gray
from neural_doom_env.envs.spaces import (
    OBS_TYPES,
    Interface,
    Seeds,
    autoreset_from,
    check_mask,
    check_seeds,
    check_temperatures,
    lean_batch_space,
    step_limit,
)
from neural_doom_env.errors import UserError, check_choice, check_count
from neural_doom_env.manifest import START_KINDS, Location, Sampling, find_world
from neural_doom_env.reports.window import Display, render_metadata
from neural_doom_env.scenario import COUNTERS, get_scenario
from neural_doom_env.simulator import TEMPERATURES, Simulator, Snapshot
from neural_doom_env.support.hardware import may_use_cuda, pick_device, pick_dtype
from neural_doom_env.support.limits import MOST_DENOISING_STEPS, MOST_ENVS, check_memory
from neural_doom_env.support.modes import plain_torch
from neural_doom_env.worlds.interface import AnyWorld

_AUTOENCODER = "autoencoder.safetensors"

Temperature = float | Sequence[float] | np.ndarray | Tensor


def _temperature_property(name: str) -> Any:
    def read(self: "NeuralDoomVectorEnv") -> Any:
        value = self.simulator.temperature(name)
        return np.array(value.tolist()) if isinstance(value, Tensor) else value

    def change(self: "NeuralDoomVectorEnv", value: Temperature | None) -> None:
        if value is not None:
            self.simulator.set_temperature(name, self._temperatures(name, value))

    return property(read, change)


class NeuralDoomVectorEnv(GuardedArguments, VectorEnv):
    """`num_envs` games in a learned world. docs/environment.md describes the arguments."""

    metadata = render_metadata(get_scenario(None)) | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    frame_temperature, event_temperature = map(_temperature_property, TEMPERATURES)
    _reset_options: tuple[str, ...] = ("context",)
    repeats = 1  # of the world's steps, in one of the env's

    @plain_torch()
    def __init__(
        self,
        num_envs: int = 1,
        *,
        scenario: str | None = None,
        checkpoint: Location,
        obs_type: str = "dict",
        screen_size: tuple[int, int] | None = None,
        frame_skip: int | None = None,
        render_mode: str | None = None,
        device: str | torch.device = "auto",
        dtype: str | torch.dtype = "auto",
        denoising_steps: int | None = None,
        frame_temperature: Temperature | None = None,
        event_temperature: Temperature | None = None,
        start: str = "episode",
        max_episode_steps: int | None = None,
        output: str = "numpy",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        validate: bool = True,
        details: bool = False,
        max_buttons_pressed: int | None = None,
        extras: Extras = Extras(),  # noqa: B008
    ) -> None:
        check_count("num_envs", num_envs, most=MOST_ENVS)
        check_choice("start", start, START_KINDS)
        self.num_envs, self.render_mode, self._validate = num_envs, render_mode, validate
        self.autoreset_mode = autoreset_from(autoreset_mode)
        checkpoint = find_world(scenario, checkpoint)[0]
        # An async vector env makes one env to see its spaces, and then forks. So a single game
        # is checked on the CPU, and starts CUDA only when it is first used.
        waits = num_envs == 1 and may_use_cuda(device)
        check_output(output, torch.device("cuda") if waits else pick_device(device))
        self._output, self._convert = output, converter(output, copy)
        self._where = (checkpoint, device, dtype)
        self._world = self._load("cpu" if waits else device)

        manifest, self.scenario = self._world.manifest, self._world.manifest.scenario
        self.world_hash, self.code_hash = manifest.world_hash, manifest.files[_AUTOENCODER]
        self._counter_dtype = getattr(torch, self.scenario.counter_dtype)
        self.scenario.check_pressing(max_buttons_pressed)
        check_choice("obs_type", obs_type, OBS_TYPES)
        if obs_type == "state" or details:
            manifest.check_mapped("details=True" if details else 'obs_type="state"')
        self._details = details
        interface = Interface(
            self.scenario, manifest.latent_shape, obs_type, screen_size, frame_skip, extras
        )
        starts = self._world.starts[start]
        shapes = [(x.shape[1:], x.element_size()) for x in starts]
        has_frames = obs_type in ("dict", "screen")
        screens = [((*interface.screen_size, 3), 2)] * has_frames  # and their copy
        check_memory(num_envs, [*shapes, *screens], starts.counters.device)
        self._make_spaces(interface)
        self._display = Display(self.scenario)
        given = zip(TEMPERATURES, (frame_temperature, event_temperature), strict=True)
        self._given = {name: self._temperatures(name, x) for name, x in given if x is not None}
        self._settings = (
            with_steps(manifest.sampling, denoising_steps),
            start,
            step_limit(self.scenario, max_episode_steps),
            self.interface.view,
        )
        if not waits:
            self.simulator = self._simulate()
        self._started, self._made = False, True

    def _make_spaces(self, interface: Interface) -> None:
        self.interface, self.single_action_space = interface, interface.action_space
        self.single_observation_space = interface.observation_space
        self.observation_space = lean_batch_space(interface.observation_space, self.num_envs)
        self.action_space = batch_space(interface.action_space, self.num_envs)
        self.metadata = render_metadata(self.scenario) | {"autoreset_mode": self.autoreset_mode}

    @functools.cached_property
    @plain_torch()
    def simulator(self) -> Simulator:
        self._world = self._load(self._where[1])
        return self._simulate()

    def _simulate(self) -> Simulator:
        renders = self.render_mode is not None
        simulator = Simulator(self._world, self.num_envs, *self._settings, renders, self._details)
        for name, values in self._given.items():
            simulator.set_temperature(name, values)
        return simulator

    @property
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self._render_mode = mode
        if mode and "simulator" in vars(self):
            self.simulator.keep_pictures()

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._seed_from([generator] * self.num_envs)

    @plain_torch()
    def _seed_from(self, generators: Sequence[np.random.Generator]) -> None:
        """The games' random numbers are the simulator's own, so a generator gives their seeds."""
        self.simulator.seed([int(each.integers(2**63)) for each in generators])
        self._np_random, self._np_random_seed = generators[0], -1

    @property
    def denoising_steps(self) -> int:
        return self.simulator.sampling.denoising_steps

    @denoising_steps.setter
    def denoising_steps(self, steps: int | None) -> None:
        self.simulator.sample_with(with_steps(self.simulator.sampling, steps))

    def _temperatures(self, name: str, value: Any) -> list[float]:
        values = check_temperatures(name, value, self.num_envs)
        manifest = self._world.manifest
        if name == "event_temperature" and len(set(values)) > 1 and manifest.kind == "screen":
            manifest.check_mapped("an event_temperature for each env")
        return values

    def _load(self, where: str | torch.device) -> AnyWorld:
        checkpoint, _, dtype = self._where
        device = pick_device(where)
        return load_world(checkpoint, device, pick_dtype(dtype, device, self.num_envs))

    @functools.cached_property
    def _observed(self) -> Tensor:
        return torch.tensor(self.scenario.observed_counters, device=self.simulator.device).long()

    @plain_torch()
    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        options = options or {}
        for key in options:
            check_choice("a reset option", key, (*self._reset_options, "reset_mask"))
        seeds, mask, reset = check_seeds(seed, self.num_envs), None, self._resetter(options)
        if "reset_mask" in options:
            self._check_started("a reset with reset_mask")
            chosen = check_mask(options["reset_mask"], self.num_envs)
            seeds = [s if wanted else None for s, wanted in zip(seeds, chosen, strict=True)]
            mask = torch.tensor(chosen.tolist(), device=self.simulator.device)
        if seeds[0] is not None:
            super().reset(seed=int(seeds[0]))
        self.simulator.seed(seeds)
        reset(mask)
        self._started = True
        return self._observe(mask)

    def _resetter(self, options: dict[str, Any]) -> Callable[[Tensor | None], None]:
        """What resets the games of a mask with these options, once they have been checked."""
        start = (
            self.simulator.world.start_from(options["context"]) if "context" in options else None
        )
        return functools.partial(self.simulator.reset, start=start)

    @plain_torch()
    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self.check_ready()
        simulator = self.simulator
        _, reward, terminated, truncated = simulator.step(self._actions(actions))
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

    def _actions(self, actions: Any) -> Tensor:
        if self._validate:
            actions = self.interface.check_actions(actions, (self.num_envs,))
        return torch.as_tensor(actions)

    @plain_torch()
    def clone_state(self) -> Snapshot:
        """A copy of every game, random numbers included."""
        self._check_started("clone_state()")
        return self.simulator.clone()

    @plain_torch()
    def restore_state(self, state: Snapshot, seed: Seeds = None) -> tuple[Any, dict[str, Any]]:
        """Go back to `state`, and return its observation and info. One game can fill the batch.

        With a `seed` the future is drawn afresh, and differently in each game.
        """
        seeds = check_seeds(seed, self.num_envs)
        self.simulator.restore(state)
        self.simulator.seed(seeds)
        self._started = True
        return self._observe()

    @plain_torch()
    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._check_started("render()")
        frames = self.frames()
        if self.render_mode == "human":
            return self._display.render(frames[0], self.render_mode)
        return tuple(frames)

    def close_extras(self, **kwargs: Any) -> None:
        self._display.close()
        if "simulator" in vars(self):
            self.simulator.drop_graph()
        self._started = False

    def close(self, **kwargs: Any) -> None:
        """A reset opens it again, so Gymnasium must not skip a second close."""
        self.closed = False
        super().close(**kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """For each game, as in Gymnasium's own vector envs."""
        if name == "counters":
            return tuple(self.counters.cpu().numpy())
        if name in TEMPERATURES:
            return tuple(np.broadcast_to(getattr(self, name), self.num_envs).tolist())
        own = {
            "observation_space": "single_observation_space",
            "action_space": "single_action_space",
        }
        return (getattr(self, own.get(name, name)),) * self.num_envs

    def call(self, name: str) -> tuple[Any, ...]:
        """An attribute or a frame for each game. Other methods belong to the whole batch."""
        if name == "render":
            return self.render() or (None,) * self.num_envs
        if callable(getattr(self, name)):
            raise UserError(f"the games are one batch: call {name}() on the vector env itself")
        return self.get_attr(name)

    def set_attr(self, name: str, values: Any) -> None:
        """One value, or a list. The games are one batch, so only their randomness can differ."""
        if isinstance(values, list | tuple | np.ndarray) and name not in TEMPERATURES:
            if name == "np_random" and len(values) == self.num_envs:
                return self._seed_from(list(values))
            differ = (x is not values[0] and x != values[0] for x in values)
            if len(values) != self.num_envs or any(differ):
                raise UserError(f"the {self.num_envs} games are one batch, and share one {name}")
            values = values[0]
        return setattr(self, name, values)

    @property
    def counters(self) -> Tensor:
        """[B, 3]: a copy of each game's ammo, kills and health."""
        return self.simulator.state.counters.to(self._counter_dtype, copy=True)

    def standing(self) -> tuple[dict[str, Any], Any]:
        """Copies of `info` as it is now, and of which games the next step will only reset."""
        convert, ended = converter(self._output, copy=True), self.simulator.state.ended
        return self._info(torch.ones_like(ended), convert), convert(ended)

    @plain_torch()
    def frames(self) -> np.ndarray:
        """[B, H, W, 3] at the world's own size, whatever the `render_mode`."""
        return self.simulator.render().cpu().numpy()

    def check_ready(self) -> None:
        """Raise if it cannot step."""
        self._check_started("step()")
        resets_itself = self.autoreset_mode != AutoresetMode.DISABLED
        if self._validate and not resets_itself and self.simulator.state.ended.any():
            raise gym.error.ResetNeeded("an episode has ended: reset it before step()")

    def _check_started(self, what: str) -> None:
        if not self._started:
            raise gym.error.ResetNeeded(f"call reset() before {what}")

    def _observe(self, mask: Tensor | None = None) -> tuple[Any, dict[str, Any]]:
        if self._validate:
            self._check_finite()
        if self.render_mode == "human":
            self.render()
        mask = torch.ones_like(self.simulator.state.ended) if mask is None else mask
        return self._observation(self._convert), self._info(mask, self._convert)

    def _check_finite(self) -> None:
        x = self.simulator.stepper.drifting(self.simulator.state.games)
        if not math.isfinite(
            x.numpy().sum() if x.is_cpu else x.sum()
        ):  # torch's would wake threads
            raise FloatingPointError("the world reached a state that is not finite")

    def _observation(self, convert: Callable[[Tensor], Any], rows: Any = slice(None)) -> Any:
        games = self.simulator.state.games
        carried = games.counters.float()
        if self.scenario.needs_a_map:
            carried = torch.cat([carried, self.simulator.stepper.details(games)["pose"]], 1)
        variables = carried[rows][..., self._observed]
        picture = self.simulator.outputs.picture[rows]
        if self.interface.extras.is_gray and picture.dtype == torch.uint8:
            picture = converter(self._output, copy=False)(gray(picture))
        else:
            picture = convert(picture)
        return self.interface.observation(picture, convert(variables))

    def _info(self, mask: Tensor, convert: Callable[[Tensor], Any]) -> dict[str, Any]:
        state, info = self.simulator.state, {}
        entries = dict(zip(COUNTERS, state.counters.to(self._counter_dtype).T, strict=True))
        for name, values in (entries | self._more_info()).items():
            info[name], info[f"_{name}"] = convert(values), convert(mask)
        return info

    def _more_info(self) -> dict[str, Tensor]:
        if not self._details:
            return {}
        state = self.simulator.state
        forecast = {"chances": state.expected[:, :3], "surprise": state.expected[:, 3]}
        return self.simulator.stepper.details(state.games) | forecast

    def _final_info(self, ended: Tensor) -> dict[str, Any]:
        """Same-step mode's record of the endings. Always copied: the reset overwrites them."""
        convert = converter(self._output, copy=True)
        observations = np.full(self.num_envs, None, dtype=object)
        for game in ended.nonzero()[:, 0].tolist():
            observations[game] = self._observation(convert, game)
        return {
            "final_obs": observations,
            "_final_obs": convert(ended),
            "final_info": self._info(ended, convert),
            "_final_info": convert(ended),
        }


def with_steps(sampling: Sampling, steps: int | None) -> Sampling:
    if steps is None:
        return sampling
    check_count("denoising_steps", steps, most=MOST_DENOISING_STEPS)
    return msgspec.structs.replace(sampling, denoising_steps=int(steps))
