"""The spaces, observations and actions that the neural and the real env share."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from neural_doom_env.envs.controls import Controls, on_host
from neural_doom_env.envs.extras import Extras
from neural_doom_env.errors import UserError, check_choice, check_count, is_whole
from neural_doom_env.kernels.drawing.fields import HEIGHT, WIDTH
from neural_doom_env.objects import STATE_SIZE
from neural_doom_env.scenario import COUNTERS, Scenario

OBS_TYPES = ("dict", "screen", "latent", "state")

Seeds = int | Sequence[int | None] | None

DETAILS = ("pose", "objects", "chances", "surprise")

_FLOAT, _MOST_ZOOM = np.finfo(np.float32), 4


class Interface:
    """The checked arguments that both ids take, and what follows from them."""

    def __init__(
        self,
        scenario: Scenario,
        latent_shape: tuple[int, int, int] | None,
        obs_type: str,
        screen_size: tuple[int, int] | None,
        frame_skip: int | None,
        extras: Extras = Extras(),  # noqa: B008
        max_buttons_pressed: int | None = None,
    ) -> None:
        check_choice("obs_type", obs_type, OBS_TYPES)
        if frame_skip not in (None, scenario.frame_skip):
            raise UserError(
                f"frame_skip must be {scenario.frame_skip}, not {frame_skip!r}: this world learned "
                "steps of one length. A mapped world takes any multiple of 4"
            )
        size = extras.resolution or (scenario.height, scenario.width)
        size = size if screen_size is None else screen_size
        if np.shape(size) != (2,) or not all(is_whole(side) and 0 < side <= 4096 for side in size):
            raise UserError(f"screen_size must be (height, width) in pixels, not {screen_size!r}")
        drawn = obs_type not in ("latent", "state")
        if not drawn and screen_size is not None:
            warnings.warn(f"screen_size does nothing with obs_type={obs_type!r}", stacklevel=2)
        if extras.buffers and (obs_type != "dict" or screen_size is not None):
            raise UserError(
                'depth and labels need obs_type="dict", and screen_resolution for a size'
            )
        self.obs_type, self.extras = obs_type, extras
        self.screen_size = (int(size[0]), int(size[1]))
        self.view: Any = self.screen_size if drawn else obs_type
        self.controls = Controls(scenario, max_buttons_pressed, extras)
        self.action_space, self._has_variables = self.controls.space, bool(scenario.variables)

        def screen(channels: int) -> spaces.Box:
            return spaces.Box(0, 255, (*self.screen_size, channels), np.uint8)

        self.observation_space: spaces.Space = screen(1 if extras.is_gray else 3)
        if obs_type == "latent":
            self.observation_space = spaces.Box(_FLOAT.min, _FLOAT.max, latent_shape)
        elif obs_type == "state":
            self.observation_space = spaces.Box(_FLOAT.min, _FLOAT.max, (STATE_SIZE,))
        elif obs_type == "dict":
            variables = spaces.Box(_FLOAT.min, _FLOAT.max, (len(scenario.variables),))
            buffers = {x: screen(1) for x in extras.buffers}
            parts = self.observation(self.observation_space, variables, **buffers)
            self.observation_space = spaces.Dict(**parts)

    def observation(self, picture: Any, variables: Any, **buffers: Any) -> Any:
        """`picture` is a frame, a latent or a state, whichever `obs_type` asks for."""
        if self.obs_type == "dict":
            own = {"gamevariables": variables} if self._has_variables else {}
            return {"screen": picture} | own | buffers
        return picture

    def drawn_screen(self, scenario: Scenario) -> dict[str, Any]:
        """What the base draws for it. For a larger `screen_size` it casts more rays."""
        size = (HEIGHT, WIDTH) if isinstance(self.view, str) else self.screen_size
        zoom = min(math.ceil(max(size[0] / HEIGHT, size[1] / WIDTH)), _MOST_ZOOM)
        zoom *= 1 + (zoom == 2 and scenario.has_bar)  # at 320 across, the bar has another shape
        height, width = self.extras.resolution or (zoom * HEIGHT, zoom * WIDTH)
        return {"height": height, "width": width, "buffers": bool(self.extras.buffers)}

    def check_actions(self, actions: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
        """Return them as `Controls.check` does, or raise before anything has changed."""
        return self.controls.check(actions, shape)


def check_seeds(seed: Any, games: int) -> list[int | None]:
    """A vector env's `seed` as one for each game."""
    if seed is None:
        return [None] * games
    if np.ndim(seed) == 0:
        check_count("seed", seed, least=0)
        return [int(seed) + game for game in range(games)]
    if len(seed) != games:
        raise UserError(f"{games} envs need as many seeds, not {len(seed)}")
    for each in seed:
        check_count("seed", 0 if each is None else each, least=0)
    return [None if each is None else int(each) for each in seed]


def check_mask(mask: Any, games: int) -> np.ndarray:
    array = on_host(mask)
    if array.dtype != bool or array.shape != (games,):
        raise UserError(f"reset_mask must be booleans of shape ({games},)")
    return array


def check_temperatures(name: str, value: Any, games: int) -> list[float]:
    """One number, or one for each game -> one for each game."""
    array = on_host(value)
    if (
        array.shape not in ((), (games,))
        or array.dtype.kind not in "biuf"
        or not ((array >= 0) & (array < np.inf)).all()
    ):
        raise UserError(f"{name} must be a number, 0 or more, or one for each env, not {value!r}")
    return np.broadcast_to(array.astype(float), games).tolist()


def lean_batch_space(space: spaces.Space, games: int) -> spaces.Space:
    """Gymnasium's `batch_space`, whose four arrays of bounds would each be as large as a batch of
    frames. Here all games share one game's."""
    batch = batch_space(space, 1)
    for box in batch.values() if isinstance(batch, spaces.Dict) else [batch]:
        shape = box._shape = (games, *(box.shape or ())[1:])
        for name in ("low", "high", "bounded_below", "bounded_above"):
            setattr(box, name, np.broadcast_to(getattr(box, name), shape))
    return batch


def game_observation(observations: Any, game: int) -> Any:
    if isinstance(observations, dict):
        return {name: values[game] for name, values in observations.items()}
    return observations[game]


def game_info(infos: dict[str, Any], game: int) -> dict[str, Any]:
    details = {name: infos[name][game] for name in DETAILS if name in infos}
    return {
        name: infos[name][game].item() for name in (*COUNTERS, "map") if name in infos
    } | details


def autoreset_from(mode: AutoresetMode | str) -> AutoresetMode:
    if not isinstance(mode, AutoresetMode):
        check_choice("autoreset_mode", mode, [each.value for each in AutoresetMode])
    return AutoresetMode(mode)


def step_limit(scenario: Scenario, max_episode_steps: int | None) -> int | None:
    if max_episode_steps is not None:
        check_count("max_episode_steps", max_episode_steps)
    return min((n for n in (scenario.max_steps, max_episode_steps) if n is not None), default=None)
