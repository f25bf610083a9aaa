"""Other people's agents as players, each with the view that it was trained on."""

import inspect
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.save_util import load_from_zip_file

from neural_doom_env.agents.policy_file import is_zip, read_header, read_policy
from neural_doom_env.agents.ppo import FEATURES, SCREEN_SIZE, policy_settings
from neural_doom_env.envs.spaces import Interface
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.players import Player
from neural_doom_env.manifest import Manifest
from neural_doom_env.objects import STATE_SIZE
from neural_doom_env.support.hardware import pick_device

# What a zip can hold that is only for training, and need not be unpickled.
_UNUSED = ("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule")


class Guest(NamedTuple):
    player: Player
    view: dict[str, Any]  # `obs_type`, and any `screen_size`
    steps: int  # of its training


def from_file(path: Path, world: Manifest, device: str, deterministic: bool = False) -> Guest:
    """One of our policies; or by its suffix an SB3 zip, whose pickles run as it loads."""
    where = pick_device(device)
    if is_zip(path):
        policy, saved = _load_zip(path)
        _warn_if_normalized(saved.get("_last_original_obs"))
        return _guest(policy.to(where), world, saved.get("num_timesteps", 0), deterministic)
    return _guest(_load_own(path, world).to(where), world, read_header(path).steps, deterministic)


def from_model(model: Any, world: Manifest, deterministic: bool = False) -> Guest | None:
    """None if it is no SB3 model or policy."""
    if isinstance(model, BaseAlgorithm):
        if getattr(model.get_vec_normalize_env(), "norm_obs", False):
            raise UserError(
                "the model sees observations through VecNormalize: give a function that "
                "normalizes them and calls its predict()"
            )
        return _guest(model.policy, world, model.num_timesteps, deterministic)
    return _guest(model, world, 0, deterministic) if isinstance(model, BasePolicy) else None


def _load_zip(path: Path) -> tuple[BasePolicy, dict[str, Any]]:
    """Its policy alone, so that every algorithm's zip loads in the same way."""
    if not zipfile.is_zipfile(path):
        raise UserError(f"{path} is missing, or no zip")
    try:
        saved, weights, _ = load_from_zip_file(
            path, custom_objects=dict.fromkeys(_UNUSED), device="cpu"
        )
        if not saved or "policy_class" not in saved:
            raise UserError(f"{path} was not saved by Stable-Baselines3")
        kind, arguments = saved["policy_class"], saved["policy_kwargs"]
        if "lr_schedule" in inspect.signature(kind).parameters:
            arguments = arguments | {"lr_schedule": lambda _: 0.0}
        policy = kind(saved["observation_space"], saved["action_space"], **arguments)
        policy.load_state_dict(weights["policy"])
    except (ImportError, KeyError, RuntimeError) as error:
        raise UserError(f"cannot load the agent in {path}: {error!r}") from None
    return policy, saved


def _warn_if_normalized(original_observation: Any) -> None:
    if original_observation is not None:
        warnings.warn(
            "This agent trained in VecNormalize, whose statistics are not in its zip. If those "
            "scaled its observations, give compare() a function that does so too.",
            stacklevel=2,
        )


def new_policy(world: Manifest, view: dict[str, Any], stack: int = 1) -> BasePolicy:
    """As `make_ppo` makes it, for envs with this `view` in a VecFrameStack of `stack`."""
    game = _interface(world, view)
    kind, arguments = policy_settings(game.observation_space)
    seen = _stacked(_channels_first(game.observation_space), stack)
    return kind(seen, game.action_space, lambda _: 0.0, **arguments)


def _stacked(space: Any, stack: int) -> spaces.Space:
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: _stacked(x, stack) for name, x in space.items()})
    limits = space.low.min(), space.high.max()
    return spaces.Box(*limits, _shapes(space, stack), space.dtype)


def _load_own(path: Path, world: Manifest) -> BasePolicy:
    """The file does not name its `obs_type`, but its weights' shapes do."""
    weights = read_policy(path)
    shapes = {name: x.shape for name, x in weights.items()}
    if flat := shapes.get("mlp_extractor.policy_net.0.weight"):
        view: dict[str, Any] = {"obs_type": "state" if flat[-1] == STATE_SIZE else "latent"}
    else:
        alone = shapes.get("action_net.weight", (0,))[-1] == FEATURES
        view = {"obs_type": "screen" if alone else "dict", "screen_size": SCREEN_SIZE}
    first = shapes.get("features_extractor.cnn.0.weight", (0, 3))
    policy = new_policy(world, view, max(first[1] // 3, 1) if len(first) > 1 else 1)
    if shapes != {name: x.shape for name, x in policy.named_parameters()}:
        raise UserError(f"the policy {path} was trained with other observations or actions")
    policy.load_state_dict(weights, strict=False)  # SB3 lists shared layers thrice
    return policy


def _guest(policy: BasePolicy, world: Manifest, steps: int, deterministic: bool) -> Guest:
    own = policy.observation_space
    view = _view_of(own)
    game = _interface(world, view)
    seen = _channels_first(game.observation_space)
    stack = max(spaces.flatdim(own) // spaces.flatdim(seen), 1)
    if _shapes(_channels_first(own)) != _shapes(seen, stack) or (
        policy.action_space != game.action_space
    ):
        raise UserError(
            f"the agent takes {own} and gives {policy.action_space}, but {world.scenario.name} "
            f"gives {game.observation_space} and takes {game.action_space}. "
            "If wrappers lay between them, give compare() a function that does their work"
        )
    return Guest(_PolicyPlayer(policy, stack, deterministic), view, steps)


def _view_of(space: spaces.Space) -> dict[str, Any]:
    is_dict = isinstance(space, spaces.Dict)
    screen = _channels_first(
        space.get("screen", space) if isinstance(space, spaces.Dict) else space
    )
    shape = screen.shape or ()
    if is_image_space(screen):
        return {"obs_type": "dict" if is_dict else "screen", "screen_size": shape[1:]}
    return {"obs_type": "dict" if is_dict else "latent" if len(shape) == 3 else "state"}


def _interface(world: Manifest, view: dict[str, Any]) -> Interface:
    size = view.get("screen_size")
    return Interface(world.scenario, world.latent_shape, view["obs_type"], size, None)


def _channels_first(space: spaces.Space) -> spaces.Space:
    """As SB3 turns pictures for a policy."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: _channels_first(x) for name, x in space.items()})
    if not isinstance(space, spaces.Box) or not is_image_space(space):
        return space
    if is_image_space_channels_first(space):
        return space
    height, width, channels = space.shape
    return spaces.Box(0, 255, (channels, height, width), np.uint8)


def _shapes(space: spaces.Space, stack: int = 1) -> Any:
    """As VecFrameStack stacks them: pictures by channel, and all else along the last axis."""
    if isinstance(space, spaces.Dict):
        return {name: _shapes(x, stack) for name, x in space.items()}
    shape = list(space.shape or (0,))
    shape[0 if is_image_space(space) else -1] *= stack
    return shape


class _PolicyPlayer:
    """It keeps each game's last observations and recurrent state, and forgets them at step 0."""

    def __init__(self, policy: BasePolicy, stack: int, deterministic: bool) -> None:
        self.policy, self.stack, self.deterministic = policy, stack, deterministic

    def __call__(self, seen: Any, steps: np.ndarray) -> np.ndarray:
        starts = steps == 0
        if starts.all():  # perhaps with another number of games
            self.state: Any = None
            self.past: dict[str, np.ndarray] = {}
        if isinstance(seen, dict):
            seen = {name: self._stacked(name, x, starts) for name, x in seen.items()}
        else:
            seen = self._stacked("", seen, starts)
        actions, self.state = self.policy.predict(seen, self.state, starts, self.deterministic)
        return actions

    def _stacked(self, name: str, newest: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if self.stack == 1:
            return newest
        past = self.past.get(name, np.tile(newest, self.stack))[..., newest.shape[-1] :].copy()
        past[starts] = 0
        self.past[name] = np.concatenate([past, newest], -1)
        return self.past[name]
