"""Other people's agents as players, each with the view that it was trained on."""

import inspect
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, unwrap_vec_wrapper

from neural_doom_env.agents.policy_file import fill_policy, is_zip, read_header, read_policy
from neural_doom_env.agents.ppo import FEATURES, SCREEN_SIZE, policy_settings
from neural_doom_env.agents.sight import Sight, is_in_colour, saved_sight, sight_of
from neural_doom_env.envs.spaces import Interface
from neural_doom_env.errors import UserError
from neural_doom_env.evaluation.players import Player
from neural_doom_env.ids import IDS
from neural_doom_env.manifest import Manifest
from neural_doom_env.objects import STATE_SIZE
from neural_doom_env.support.hardware import pick_device
from neural_doom_env.worlds.finding import OnBase, World, arguments_of

# What a zip can hold that is only for training, and need not be unpickled.
_UNUSED = ("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule")


class Guest(NamedTuple):
    player: Player
    view: dict[str, Any]  # `obs_type`, and any `screen_size`
    steps: int  # of its training
    stack: int = 1  # of observations, which the player keeps itself

    @property
    def seen(self) -> dict[str, Any]:
        """All that was assumed of its view, for a result."""
        return self.view | {"frame_stack": self.stack}


def from_file(path: Path, world: World, device: str, deterministic: bool = False) -> Guest:
    """One of our policies; or by its suffix an SB3 zip, whose pickles run as it loads."""
    if is_zip(path):
        policy, saved = _load_zip(path)
        sight, steps = saved_sight(saved), saved.get("num_timesteps", 0)
    else:
        (policy, sight), steps = _load_own(path, world[1]), read_header(path).steps
    return _guest(policy.to(pick_device(device)), sight, world, steps, deterministic)


def from_model(model: Any, world: World, deterministic: bool = False) -> Guest | None:
    """None if it is no SB3 model or policy."""
    if isinstance(model, BaseAlgorithm):
        shared = world, model.num_timesteps, deterministic, model.get_vec_normalize_env()
        return _guest(model.policy, sight_of(model), *shared)
    if isinstance(model, BasePolicy):
        return _guest(model, Sight(), world, 0, deterministic)
    return None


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


def new_policy(world: Manifest | OnBase, view: dict[str, Any], stack: int = 1) -> BasePolicy:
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


def _load_own(path: Path, world: Manifest | OnBase) -> tuple[BasePolicy, Sight]:
    """The file does not name its `obs_type`, but its weights' shapes do."""
    (weights, sight), size = read_policy(path), read_header(path).screen_size
    shapes = {name: x.shape for name, x in weights.items()}
    if flat := shapes.get("mlp_extractor.policy_net.0.weight"):
        view: dict[str, Any] = {"obs_type": "state" if flat[-1] == STATE_SIZE else "latent"}
    else:
        alone = shapes.get("action_net.weight", (0,))[-1] == FEATURES
        if not size or not np.mod(size, SCREEN_SIZE).any():  # the network averages it down to this
            size = SCREEN_SIZE
        view = {"obs_type": "screen" if alone else "dict", "screen_size": size}
    first = shapes.get("features_extractor.cnn.0.weight", (0, 3))
    policy = new_policy(world, view, max(first[1] // 3, 1) if len(first) > 1 else 1)
    fill_policy(policy, path)
    return policy, sight


def _guest(
    policy: BasePolicy,
    sight: Sight,
    world: World,
    steps: int,
    deterministic: bool,
    normalizer: VecNormalize | None = None,
) -> Guest:
    if sight.is_normalized and not normalizer:
        raise UserError(
            "the agent was trained behind VecNormalize, whose statistics are not in its file. Give "
            'compare() the model with them: PPO.load(zip, VecNormalize.load("stats.pkl", venv))'
        )
    own, manifest = policy.observation_space, world[1]
    view = _view_of(own)
    game = _interface(manifest, view)
    seen = _channels_first(game.observation_space)
    stack = max(spaces.flatdim(own) // spaces.flatdim(seen), 1)
    if _shapes(_channels_first(own)) != _shapes(seen, stack) or (
        policy.action_space != game.action_space
    ):
        raise UserError(
            f"the agent takes {own} and gives {policy.action_space}, but {manifest.scenario.name} "
            f"gives {game.observation_space} and takes {game.action_space}. "
            "If wrappers lay between them, give compare() a function that does their work"
        )
    screens = sight.screens
    if sight.is_gray or not (screens is None or is_in_colour(screens, _film(world, view))):
        raise UserError(
            f"the agent seems to see a stack of gray frames, and {manifest.scenario.name}'s are in "
            "colour: give compare() a function that does its wrappers' work and calls predict()"
        )
    return Guest(_PolicyPlayer(policy, stack, deterministic, normalizer), view, steps, stack)


def _film(world: World, view: dict[str, Any]) -> np.ndarray:
    """Of random play in the real game [T, H, W, 3]."""
    arguments: Any = view | {"obs_type": "screen"} | arguments_of(world)
    with closing(gym.make_vec(IDS["real"], **arguments)) as envs:
        envs.reset(seed=0)
        actions = np.random.default_rng(0).integers(len(world[1].scenario.actions), size=(25, 1))
        return np.concatenate([envs.step(action)[0] for action in actions.repeat(4, 0)])


def _view_of(space: spaces.Space) -> dict[str, Any]:
    is_dict = isinstance(space, spaces.Dict)
    screen = _channels_first(
        space.get("screen", space) if isinstance(space, spaces.Dict) else space
    )
    shape = screen.shape or ()
    if is_image_space(screen):
        return {"obs_type": "dict" if is_dict else "screen", "screen_size": shape[1:]}
    return {"obs_type": "dict" if is_dict else "latent" if len(shape) == 3 else "state"}


def _interface(world: Manifest | OnBase, view: dict[str, Any]) -> Interface:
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

    def __init__(
        self, policy: BasePolicy, stack: int, deterministic: bool, normalizer: VecNormalize | None
    ) -> None:
        self.policy, self.stack, self.deterministic = policy, stack, deterministic
        self._before_stack = self._after_stack = None
        if normalizer and stack > 1 and not unwrap_vec_wrapper(normalizer, VecFrameStack):
            self._before_stack = normalizer
        else:
            self._after_stack = normalizer

    def __call__(self, seen: Any, steps: np.ndarray) -> np.ndarray:
        starts = steps == 0
        if starts.all():  # perhaps with another number of games
            self.state: Any = None
            self.past: dict[str, np.ndarray] = {}
        seen = self._before_stack.normalize_obs(seen) if self._before_stack else seen
        if isinstance(seen, dict):
            seen = {name: self._stacked(name, x, starts) for name, x in seen.items()}
        else:
            seen = self._stacked("", seen, starts)
        seen = self._after_stack.normalize_obs(seen) if self._after_stack else seen
        actions, self.state = self.policy.predict(seen, self.state, starts, self.deterministic)
        return actions

    def _stacked(self, name: str, newest: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if self.stack == 1:
            return newest
        past = self.past.get(name, np.tile(newest, self.stack))[..., newest.shape[-1] :].copy()
        past[starts] = 0
        self.past[name] = np.concatenate([past, newest], -1)
        return self.past[name]
