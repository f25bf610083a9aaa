"""Whether an agent learned from our observations, or from others of the same shape.

Spaces cannot tell normalized states from plain ones, or three gray frames from one in colour. The
wrappers around a model can, and so can the last observation, which SB3 keeps in every zip.
"""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first

from neural_doom_env.agents.vec_env import NeuralDoomVecEnv, RealDoomVecEnv
from neural_doom_env.objects import COUNTER_UNIT, MEASURES, STATE_SIZE

_MOST_SCREENS = 4
_HUES, _HUE_WIDTH = 33, 4  # bins of a difference between two channels, and levels in each


class Sight(NamedTuple):
    is_normalized: bool = False
    is_gray: bool = False
    screens: np.ndarray | None = None  # [N, H, W, 3]: the newest channels, where those are in doubt


def sight_of(model: BaseAlgorithm) -> Sight:
    sight, layers = saved_sight(vars(model)), [model.env] if model.env else []
    while layers and hasattr(layers[-1], "venv"):
        layers.append(layers[-1].venv)
    if normalizer := model.get_vec_normalize_env():
        sight = sight._replace(is_normalized=normalizer.norm_obs)
    shapes = [x.shape for x in (screen_of(x.observation_space) for x in layers) if x]
    if not shapes:
        return sight
    if any(min(shape) % 3 for shape in shapes):
        return sight._replace(is_gray=True)
    if isinstance(layers[-1], NeuralDoomVecEnv | RealDoomVecEnv):
        return sight._replace(screens=None)
    return sight._replace(is_gray=sight.screens is None and shapes[-1][-1] != 3)


def saved_sight(saved: dict[str, Any]) -> Sight:
    """From a model's attributes, as its zip has them."""
    last, screen = saved.get("_last_obs"), screen_of(saved["observation_space"])
    parts: Any = last if isinstance(last, dict) else {"screen": last}
    # SB3 sets this behind any VecNormalize, even one that scales only rewards.
    is_normalized = saved.get("_last_original_obs") is not None and (
        last is None or not all(map(_is_plain, parts.values()))
    )
    if last is None or not screen:
        return Sight(is_normalized)
    screens = parts["screen"][:_MOST_SCREENS]
    screens = np.moveaxis(screens, 1, -1) if is_image_space_channels_first(screen) else screens
    return Sight(is_normalized, screens=screens[..., -3:].copy() if min(screen.shape) > 2 else None)


def screen_of(space: spaces.Space) -> Any:
    screen = space.get("screen") if isinstance(space, spaces.Dict) else space
    return screen if screen is not None and is_image_space(screen) else None


def _is_plain(seen: np.ndarray) -> bool:
    """Screens, variables, and a state's counters and flags are whole numbers."""
    if seen.shape[-1] % STATE_SIZE == 0:
        state = seen[:, -STATE_SIZE:]
        flags = state[:, 3:].reshape(len(state), -1, len(MEASURES))[..., :3]
        seen = np.c_[COUNTER_UNIT * state[:, :3], flags.reshape(len(state), -1)]
    return np.allclose(seen, seen.round(), atol=1e-3)


def is_in_colour(screens: np.ndarray, film: np.ndarray) -> bool:
    """Whether the channels of `screens` differ as those of the game's `film` [T, H, W, 3] do,
    rather than as three of its frames in gray would."""
    own, gray = _hues(screens), film.mean(-1)
    if not len(own):  # a player who stands still, unless the game itself is gray
        return not len(_hues(film))
    stacks = np.stack([gray[:-2], gray[1:-1], gray[2:]], -1)
    first_steps = [stacks[::4] * kept for kept in ([0, 0, 1], [0, 1, 1])]
    counts = (
        1 + np.bincount(_hues(x), minlength=_HUES**2)
        for x in (film, np.concatenate([stacks, *first_steps]))
    )
    colour, stacked = (np.log(x / x.sum())[own].mean() for x in counts)
    return bool(colour > stacked)


def _hues(pixels: np.ndarray) -> np.ndarray:
    """A bin for each pixel that is not gray."""
    gaps = np.round((pixels[..., :2] / 1.0 - pixels[..., 2:]) / _HUE_WIDTH).reshape(-1, 2)
    bins = (gaps[gaps.any(1)] + _HUES // 2).clip(0, _HUES - 1).astype(int)
    return _HUES * bins[:, 0] + bins[:, 1]
