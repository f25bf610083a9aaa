"""A Gymnasium game in the place of Doom's engine, so that the twin and the recorder can play it."""

import importlib
import math
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image

from neural_doom_env.buttons import MOST_ACTIONS, Action
from neural_doom_env.errors import UserError
from neural_doom_env.game.engine import View
from neural_doom_env.scenario import COUNTERS, TICS_PER_SECOND, Scenario
from neural_doom_env.support.limits import MOST_OTHER_PIXELS

_LEAST_SIDE = 16  # a smaller array of three bytes a cell is a grid of codes
_USUAL_PACE = 15  # steps a second, where a game does not say


def registered(env_id: str) -> gym.envs.registration.EnvSpec:
    """A stored id names no module, or a stranger's world could have one imported."""
    try:
        if env_id.startswith("ALE/"):
            importlib.import_module("ale_py")
        return gym.spec(env_id)
    except ImportError:
        raise UserError(f"{env_id} needs Atari's emulator: pip install ale-py") from None
    except gym.error.Error as error:
        raise UserError(
            f"{error} If a package registers {env_id}, import that first, or on the command line "
            f"name it as PACKAGE:{env_id}"
        ) from None


def frame_finder(space: spaces.Space) -> Callable[[Any], np.ndarray] | None:
    """From an observation of `space`, or many of them, to the RGB frames in it, if it has any."""
    if isinstance(space, spaces.Dict):
        key = next((key for key, part in space.items() if _is_frame(part)), None)
        return None if key is None else lambda seen: seen[key]
    return np.asarray if _is_frame(space) else None


def _is_frame(space: spaces.Space) -> bool:
    shape = space.shape or ()
    return space.dtype == np.uint8 and shape[2:] == (3,) and min(shape[:2]) >= _LEAST_SIDE


def count_actions(name: str, space: spaces.Space) -> int:
    if not isinstance(space, spaces.Discrete) or not 2 <= space.n <= MOST_ACTIONS:
        raise UserError(
            f"a world takes 2 to {MOST_ACTIONS} discrete actions, and {name} has {space}"
        )
    return int(space.n)


def other_scenario(
    name: str,
    env_id: str,
    frame: np.ndarray,
    actions: Sequence[Action],
    pace: float = _USUAL_PACE,
    max_steps: int | None = None,
) -> Scenario:
    shrink = math.ceil(math.sqrt(frame.shape[0] * frame.shape[1] / MOST_OTHER_PIXELS))
    tics = int(np.clip(round(TICS_PER_SECOND / pace), 1, TICS_PER_SECOND))
    return Scenario(
        name=name,
        config="none",
        actions=tuple(actions),
        variables=(),
        counter_variables=COUNTERS,
        kill_reward=0.0,
        death_reward=0.0,
        timeout_tics=max_steps and max_steps * tics,
        frame_skip=tics,
        height=frame.shape[0] // shrink,
        width=frame.shape[1] // shrink,
        settings=(),
        env=env_id,
    )


def numbered_actions(count: int) -> list[Action]:
    return [(), *((f"KEY_{number}",) for number in range(1, count))]


def fitted(frame: np.ndarray, scenario: Scenario) -> np.ndarray:
    size = (scenario.width, scenario.height)
    return np.array(Image.fromarray(frame).resize(size, Image.Resampling.BOX))


def describe_env(env_id: str) -> Scenario:
    """`env_id` may name a package, which must have been imported."""
    spec = registered(env_id.rpartition(":")[2])
    with closing(_Game(spec.id)) as game:
        actions = numbered_actions(count_actions(spec.id, game.env.action_space))
        frame, pace = game.frame(game.env.reset(seed=0)[0]), game.env.metadata.get("render_fps")
        if meanings := getattr(game.env.unwrapped, "get_action_meanings", None):  # Atari's joystick
            named = [tuple(re.findall("UP|DOWN|LEFT|RIGHT|FIRE", x)) for x in meanings()]
            if not named[0] and len(set(named)) == len(actions):
                actions, pace = named, None  # its render_fps counts the frames that a step skips
    return other_scenario(
        spec.id, spec.id, frame, actions, pace or _USUAL_PACE, spec.max_episode_steps
    )


def first_frames(env_id: str, count: int) -> np.ndarray:
    """[count, H, W, 3], at the game's own size."""
    with closing(_Game(env_id)) as game:
        return np.stack([game.frame(game.env.reset(seed=seed)[0]) for seed in range(count)])


class _Game:
    """Its frames are its observations where those are RGB, and otherwise what it renders."""

    def __init__(self, env_id: str) -> None:
        try:
            self.env = gym.make(spec := registered(env_id))
            self._find = frame_finder(self.env.observation_space)
            if not self._find:
                self.env.close()
                if "rgb_array" not in self.env.metadata.get("render_modes", ()):
                    raise UserError(f"{env_id} neither observes nor renders RGB frames")
                self.env = gym.make(spec, render_mode="rgb_array")
        except (gym.error.Error, ImportError) as error:
            raise UserError(f"cannot make {env_id}: {error}") from None

    def frame(self, observation: Any) -> np.ndarray:
        return self._find(observation) if self._find else np.asarray(self.env.render())

    def close(self) -> None:
        self.env.close()


class OtherEngine:
    """Has the methods of Doom's Engine. Its counters are those of COUNTERS that its `info` has."""

    def __init__(self, scenario: Scenario) -> None:
        if not scenario.env:
            raise UserError(
                f"{scenario.name} came from a dataset that names no game which plays as it does: "
                "import it again with --env"
            )
        self._scenario, self._game = scenario, _Game(scenario.env)
        self._actions: Any = self._game.env.action_space
        if count_actions(scenario.env, self._actions) != len(scenario.actions):
            raise UserError(f"{scenario.env} no longer has {len(scenario.actions)} actions")

    def close(self) -> None:
        self._game.close()

    def start(self, seed: int, level: None = None) -> None:
        self._seen, self._info = self._game.env.reset(seed=seed)
        self.tic, self.finished, self.cut_short = 0, False, False

    def act(self, action: int, tics: int | None = None) -> float:
        self._seen, reward, terminated, truncated, self._info = self._game.env.step(
            self._actions.start + action
        )
        self.finished, self.cut_short = bool(terminated), bool(truncated)
        self.tic += self._scenario.frame_skip
        return float(reward)

    def variables(self, names: tuple[str, ...]) -> list[float]:
        values = (self._info.get(name) for name in names)
        return [float(x) if isinstance(x, int | float | np.number) else 0.0 for x in values]

    def view(self) -> View | None:
        if self.finished:
            return None
        return View(fitted(self._game.frame(self._seen), self._scenario), None, [])
