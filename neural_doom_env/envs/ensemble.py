"""Several vector envs of one game as one batch: an ensemble of worlds, or a world and its twin."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from neural_doom_env.envs.any_map import make_batch
from neural_doom_env.envs.arguments import SAMPLING, GuardedArguments
from neural_doom_env.envs.spaces import Seeds, check_mask, check_seeds, lean_batch_space
from neural_doom_env.envs.vector import NeuralDoomVectorEnv
from neural_doom_env.errors import UserError, check_count
from neural_doom_env.support.limits import MOST_ENVS


def make_neural_vector_env(
    num_envs: int = 1, *, checkpoint: Any = None, **arguments: Any
) -> VectorEnv:
    """With a list of checkpoints, each world takes an equal run of the games."""
    if not isinstance(checkpoint, list | tuple):
        return make_batch(num_envs, checkpoint=checkpoint, **arguments)
    check_count("num_envs", num_envs, most=MOST_ENVS)
    if not 0 < len(checkpoint) <= num_envs:
        raise UserError(f"{num_envs} envs take 1 to {num_envs} checkpoints, not {len(checkpoint)}")
    if arguments.get("output", "numpy") != "numpy":
        raise UserError('an ensemble has only output="numpy"')
    settings = {name: arguments.pop(name) for name in SAMPLING if arguments.get(name) is not None}
    shares = np.array_split(np.arange(num_envs), len(checkpoint))
    envs = JoinedVectorEnv(
        [
            make_batch(len(games), checkpoint=world, **arguments)
            for games, world in zip(shares, checkpoint, strict=True)
        ]
    )
    for name, values in settings.items():
        setattr(envs, name, values)
    return envs


def _setting(name: str) -> Any:
    return property(lambda self: self.get_attr(name), lambda self, x: self.set_attr(name, x))


class JoinedVectorEnv(GuardedArguments, VectorEnv):
    """The games of `parts`, in order. The first is a neural one."""

    denoising_steps, frame_temperature, event_temperature = map(_setting, SAMPLING)
    np_random = _setting("np_random")
    render_mode: Any = property(
        lambda self: self.parts[0].render_mode, lambda self, x: self.set_attr("render_mode", x)
    )

    def __init__(self, parts: Sequence[Any]) -> None:
        first = parts[0]
        for part in parts[1:]:
            if (other := part.get_attr("scenario")[0]) != first.scenario:
                raise UserError(f"one batch cannot play {first.scenario.name} and {other.name}")
            codes = {getattr(x, "code_hash", first.code_hash) for x in (first, part)}
            if first.interface.obs_type == "latent" and len(codes) > 1:
                raise UserError("these worlds' autoencoders differ, and so do their latents")
        edges = [0, *itertools.accumulate(part.num_envs for part in parts)]
        self.parts, self._rows = list(parts), [slice(*x) for x in itertools.pairwise(edges)]
        self.num_envs, self.scenario, self.interface = edges[-1], first.scenario, first.interface
        self.metadata = first.metadata
        self.single_observation_space = first.single_observation_space
        self.single_action_space = first.single_action_space
        self.observation_space = lean_batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._made = True

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        seeds, options = check_seeds(seed, self.num_envs), options or {}
        if "reset_mask" in options:
            options = options | {"reset_mask": check_mask(options["reset_mask"], self.num_envs)}

        if np.ndim(options.get("map", 0)) and len(options["map"]) != self.num_envs:
            raise UserError(f'{self.num_envs} envs need as many of "map"')

        def reset(part: Any, rows: slice) -> Any:
            each = {key for key in {"reset_mask", "map"} & set(options) if np.ndim(options[key])}
            own = {key: x[rows] if key in each else x for key, x in options.items()}
            return part.reset(seed=seeds[rows], options=own)

        return self._each(reset)

    def step(self, actions: Any) -> Any:
        actions = self.interface.check_actions(actions, (self.num_envs,))
        for part in self.parts:  # a refusal must move no game
            part.check_ready()
        return self._each(lambda part, rows: part.step(actions[rows]))

    def clone_state(self) -> tuple[Any, ...]:
        return tuple(part.clone_state() for part in self.parts)

    def restore_state(self, state: tuple[Any, ...], seed: Seeds = None) -> Any:
        if not isinstance(state, tuple) or len(state) != len(self.parts):
            raise UserError("the state must come from clone_state() of a batch of the same worlds")
        seeds, states = check_seeds(seed, self.num_envs), iter(state)
        return self._each(lambda part, rows: part.restore_state(next(states), seeds[rows]))

    def standing(self) -> Any:
        return self._each(lambda part, _: part.standing())

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return self.parts[0].render()
        return sum((part.render() for part in self.parts), ())

    def frames(self) -> np.ndarray:
        return np.concatenate([part.frames() for part in self.parts])

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """A real game has None for what only a world has."""
        values = [self.parts[0].get_attr(name)]
        for part in self.parts[1:]:
            values.append((None,) * part.num_envs)
            with contextlib.suppress(AttributeError):
                values[-1] = part.get_attr(name)
        return sum(values, ())

    def set_attr(self, name: str, values: Any) -> None:
        """One value, or one for each game. Real games ignore how a world samples."""
        each = isinstance(values, list | tuple | np.ndarray | torch.Tensor)
        if each and len(values) != self.num_envs:
            raise UserError(f"{self.num_envs} envs need as many of {name}, not {len(values)}")
        for part, rows in zip(self.parts, self._rows, strict=True):
            if name not in SAMPLING or isinstance(part, NeuralDoomVectorEnv):
                part.set_attr(name, values[rows] if each else values)

    def close(self, **kwargs: Any) -> None:
        for part in self.parts:
            part.close(**kwargs)
        self.closed = True

    def _each(self, call: Callable[[Any, slice], tuple[Any, ...]]) -> tuple[Any, ...]:
        results = [call(part, rows) for part, rows in zip(self.parts, self._rows, strict=True)]
        return tuple(map(self._joined, zip(*results, strict=True)))

    def _joined(self, values: Sequence[Any]) -> Any:
        """Each part's array or dict. One that lacks a key gets zeros, so its mask is False."""
        like = next(x for x in values if x is not None)
        if isinstance(like, dict):
            dicts = [x or {} for x in values]
            keys = dict.fromkeys(itertools.chain(*dicts))
            return {key: self._joined([x.get(key) for x in dicts]) for key in keys}
        blank = None if like.dtype == object else 0
        return np.concatenate(
            [
                np.full((part.num_envs, *like.shape[1:]), blank, like.dtype) if x is None else x
                for part, x in zip(self.parts, values, strict=True)
            ]
        )
