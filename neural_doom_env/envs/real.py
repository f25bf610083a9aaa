"""RealDoom-v0: ViZDoom behind the same spaces and rules as NeuralDoom-v0."""

import copy
import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import msgspec
import numpy as np
import torch
from gymnasium.utils import EzPickle
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

from neural_doom_env.envs.arguments import GuardedArguments
from neural_doom_env.envs.extras import gray, split_arguments, with_frame_skip
from neural_doom_env.envs.map_choice import OPTIONS, MapChoice
from neural_doom_env.envs.other import OtherEngine
from neural_doom_env.envs.spaces import (
    Interface,
    Seeds,
    autoreset_from,
    check_mask,
    check_seeds,
    step_limit,
)
from neural_doom_env.envs.time_limit import rewind_time_limit
from neural_doom_env.errors import EngineCrash, UserError, check_choice, check_count
from neural_doom_env.game.config_file import Game, configured, find_game, is_config, world_game
from neural_doom_env.game.engine import Engine, View, wad_hashes
from neural_doom_env.game.maps.source import MapSource
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.manifest import Location, checkpoint_of, find_world
from neural_doom_env.objects import (
    COLUMNS,
    MOST_DETAILED,
    STATE_SIZE,
    group_of,
    kind_code,
    measure,
    nearest,
)
from neural_doom_env.reports.window import Display, render_metadata
from neural_doom_env.scenario import (
    COUNTERS,
    LARGE_SCREEN,
    POSE,
    RANDOM_MAPS,
    Scenario,
    get_scenario,
)
from neural_doom_env.support.limits import MOST_ENGINES
from neural_doom_env.support.modes import plain_torch
from neural_doom_env.worlds.finding import on_base
from neural_doom_env.worlds.mapped.checkpoint import base_folder

_MOST_STARTS = 100


@dataclasses.dataclass(frozen=True)
class RealSnapshot:
    """The engine is deterministic, so an episode's seed and actions are all of its state."""

    scenario: Scenario
    game_seed: int
    actions: tuple[Any, ...]
    generator: np.random.Generator  # for later episodes
    level: tuple[int, str | MapSource | None]


class RealDoomEnv(GuardedArguments, gym.Env, EzPickle):
    """The real game, headless. docs/environment.md describes the arguments.

    A copy or a pickle is a new game with the same arguments, as with ViZDoom's own env.
    """

    metadata = render_metadata(get_scenario(None))
    measures = True  # its own states, unless its batch does
    next_options: dict[str, Any] | None = None  # of its next reset, from its batch

    @plain_torch()
    def __init__(
        self,
        scenario: Location | Scenario | None = None,
        checkpoint: Location | None = None,
        obs_type: str = "dict",
        screen_size: tuple[int, int] | None = None,
        frame_skip: int | None = None,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        labels: bool = False,
        automap: bool = False,
        wad: Location | None = None,
        arena: Location | None = None,
        details: bool = False,
        max_buttons_pressed: int | None = None,
        kind: str | None = None,
        maps: Sequence[int | str] | None = None,
        doom_skill: int | None = None,
        **more: Any,
    ) -> None:
        arguments = {x: y for x, y in locals().items() if x not in ("self", "__class__", "more")}
        EzPickle.__init__(self, **arguments, **more)
        extras = split_arguments(more, arguments)[1]
        checkpoint = checkpoint_of(scenario, checkpoint, kind)
        if checkpoint is not None and base_folder(checkpoint) and obs_type != "latent":
            scenario, checkpoint = scenario or RANDOM_MAPS, None  # it has no game of its own
        found = on_base(scenario, checkpoint) if checkpoint or obs_type == "latent" else None
        manifest: Any = found
        if found or checkpoint is None:
            game = found.game if found else find_game(scenario, arena)
            game = configured(game, extras.settings)
            own = with_frame_skip(game.scenario.pressing(max_buttons_pressed), frame_skip)
            game = game._replace(scenario=own)
        else:
            if isinstance(scenario, Scenario) or is_config(scenario):
                scenario = find_game(scenario, arena).scenario.name
            folder, manifest = find_world(None if scenario is None else str(scenario), checkpoint)
            game = world_game(folder, manifest)
            game.scenario.check_pressing(max_buttons_pressed)
            if extras.settings:
                raise UserError(
                    f"a world's twin has its config, and no other {', '.join(extras.settings)}"
                )
        self.scenario, wad, arena = game.scenario, wad or game.wad, arena or game.arena
        if arena and not self.scenario.own_arena:
            raise UserError(f"arena is for a user's own scenario, and {self.scenario.name} is none")
        self.choice = MapChoice(Game(self.scenario, wad, arena), maps)
        if doom_skill is not None:
            check_count("doom_skill", doom_skill, most=5)
        if manifest and manifest.wads not in ({}, wad_hashes(self.scenario, wad, arena)):
            warnings.warn("This ViZDoom's WADs are not those the world learned.", stacklevel=2)
        latent_shape = manifest.latent_shape if manifest else None
        shared = obs_type, screen_size, frame_skip, extras, max_buttons_pressed
        self.interface = Interface(self.scenario, latent_shape, *shared)
        if obs_type == "latent":
            from neural_doom_env.codec import Codec  # slow to import, and rarely needed

            self._codec = Codec((found.folder if found else folder, manifest), torch.device("cpu"))
        self.observation_space = self.interface.observation_space
        self.action_space = self.interface.action_space
        self.render_mode = render_mode
        self.metadata = render_metadata(self.scenario)
        self._display = Display(self.scenario)
        self._max_steps = step_limit(self.scenario, max_episode_steps)
        drawn, is_sharp = self.scenario, not labels and (not manifest or manifest.dynamics)
        if extras.resolution and drawn.is_doom:
            drawn = msgspec.structs.replace(
                drawn, height=extras.resolution[0], width=extras.resolution[1]
            )
        elif self.interface.view == LARGE_SCREEN != (drawn.height, drawn.width) and is_sharp:
            # Only a mapped world draws at the large size. Another is enlarged, and so is its twin.
            large = self.interface.drawn_screen(drawn)
            drawn = msgspec.structs.replace(drawn, height=large["height"], width=large["width"])
        labels = labels or "labels" in extras.buffers
        has_map = details or obs_type == "state"
        if (has_map or doom_skill or extras.buffers) and not drawn.is_doom:
            raise UserError(
                f'details, buffers, doom_skill and obs_type="state" are for Doom, not {drawn.name}'
            )
        self.engine: Any = (
            Engine(
                drawn,
                labels,
                automap,
                wad,
                arena,
                has_map,
                skill=doom_skill,
                depth="depth" in extras.buffers,
            )
            if drawn.is_doom
            else OtherEngine(drawn)
        )
        self._details = details
        self.view: View | None = None
        self.counters = np.zeros(len(COUNTERS), self.scenario.counter_dtype)
        self.running, self._restored, self._made = False, False, True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        options, self.next_options = options or self.next_options, None
        self._level = self.choice.choose(options or {}, self.np_random)
        for _ in range(_MOST_STARTS):
            self._begin(self._game_seed(seed))
            if not self.engine.finished:  # the player can die before `episode_start_time`
                return self._observe()
            seed, self.running, self.view = None, False, None
        raise UserError(
            f"{_MOST_STARTS} episodes of {self.scenario.name} in a row were over before their "
            "first step: lower its episode_start_time"
        )

    def _game_seed(self, seed: int | None) -> int:
        """Drawn as ViZDoom's own env draws it, so that one seed gives one episode in both."""
        return int(self.np_random.integers(0, 2**32, dtype=np.uint32))

    def _begin(self, game_seed: int) -> None:
        self.engine.start(game_seed, self._level[1])
        self.game_seed, self._actions, self.running = game_seed, list[Any](), True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.running:
            raise gym.error.ResetNeeded("no episode is running: call reset() before step()")
        if self._restored:
            rewind_time_limit(self, len(self._actions))
            self._restored = False
        try:
            reward, terminated, truncated = self._act(self.interface.check_actions(action).tolist())
        except EngineCrash:
            warnings.warn("ViZDoom crashed: the episode is cut short here.", stacklevel=2)
            self.running = False
            observation, info = self._present()
            return observation, 0.0, False, True, info | {"crashed": True}
        observation, info = self._observe()
        return observation, reward, terminated, truncated, info

    def _act(self, action: Any) -> tuple[float, bool, bool]:
        scenario, steps = self.scenario, len(self._actions) + 1
        tics = scenario.frame_skip - scenario.spare_tics * (steps == scenario.max_steps)
        if (controls := self.interface.controls).is_discrete:
            reward = self.engine.act(action, tics)
        else:
            presses = controls.presses(np.array(action), self.engine.buttons)
            reward = self.engine.press(presses.tolist(), tics)
        terminated = self.engine.finished
        truncated = not terminated and (self.engine.cut_short or steps == self._max_steps)
        self._actions.append(action)
        self.running = not (terminated or truncated)
        return reward, terminated, truncated

    def clone_state(self) -> RealSnapshot:
        if self.view is None:
            raise gym.error.ResetNeeded("call reset() before clone_state()")
        generator = copy.deepcopy(self.np_random)
        return RealSnapshot(
            self.scenario, self.game_seed, tuple(self._actions), generator, self._level
        )

    def restore_state(self, state: RealSnapshot, seed: None = None) -> tuple[Any, dict[str, Any]]:
        """Go back to `state` by playing its episode again, and return its observation and info."""
        if not isinstance(state, RealSnapshot) or state.scenario != self.scenario:
            raise UserError("the state must come from clone_state() of a real env of the same game")
        if seed is not None:
            raise UserError("real Doom cannot draw its future afresh, so it takes no seed here")
        self._level = state.level
        self._begin(state.game_seed)
        for number, action in enumerate(state.actions, 1):
            if number == len(state.actions):
                self.view = self.engine.view()  # an ending repeats this frame
            self._act(action)
        self.np_random, self._restored = copy.deepcopy(state.generator), True
        return self._observe()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self.view is None:
            raise gym.error.ResetNeeded("call reset() before render()")
        return self._display.render(self.frame(), self.render_mode)

    def frame(self) -> np.ndarray:
        """At the scenario's own size, whatever the `render_mode`."""
        assert self.view is not None
        zoom = (
            1 if self.interface.extras.resolution else len(self.view.frame) // self.scenario.height
        )
        return np.array(Image.fromarray(self.view.frame).reduce(zoom))

    def close(self) -> None:
        self.running = False
        self._display.close()
        self.engine.close()

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        self.view = self.engine.view() or self.view  # an ending repeats the last frame
        counters = self.engine.variables(self.scenario.counter_variables)
        self.counters = np.array(counters, self.scenario.counter_dtype)
        self.variables = self.engine.variables(self.scenario.variables)
        if self.view and self.view.actors:
            self._pose = np.array(self.engine.variables(POSE), np.float32)
        return self._present()

    def _present(self) -> tuple[Any, dict[str, Any]]:
        assert self.view is not None
        if self.render_mode == "human":
            self.render()
        variables = np.array(self.variables, np.float32)
        is_state = self.interface.obs_type == "state"
        picture = self._state() if is_state else self._picture(self.view.frame)
        if self.interface.extras.is_gray and picture.dtype == np.uint8:
            picture = gray(torch.from_numpy(picture)).numpy()
        buffers = {
            x: getattr(self.view, x)[..., None].copy() for x in self.interface.extras.buffers
        }
        return self.interface.observation(picture, variables, **buffers), self.current_info()

    def current_info(self) -> dict[str, Any]:
        info: dict[str, Any] = dict(zip(COUNTERS, self.counters.tolist(), strict=True))
        if self.choice.is_listed:
            info["map"] = self._level[0]
        return info | (self.details() if self._details else {})

    @plain_torch()
    def details(self) -> dict[str, np.ndarray]:
        return {
            "pose": self._pose.copy(),
            "objects": nearest(*self._map(), MOST_DETAILED)[0].numpy(),
        }

    def _state(self) -> np.ndarray:
        return _states([self])[0] if self.measures else np.zeros(STATE_SIZE, np.float32)

    def _map(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The objects [1, N, COLUMNS] and the pose [1, 3]."""
        assert self.view is not None
        rows = [
            (group_of(a.category, a.speed), kind_code(a.name), a.id, a.x, a.y, a.z, a.angle)
            for a in self.view.actors
        ]
        return torch.tensor(rows).view(1, -1, len(COLUMNS)), torch.from_numpy(self._pose)[None]

    def _picture(self, frame: np.ndarray) -> np.ndarray:
        if self.interface.obs_type == "latent":
            return self._codec.encode(frame[None])[0]
        factors, remainders = np.divmod(frame.shape[:2], self.interface.screen_size)
        if not remainders.any():  # the same, but faster
            return np.array(Image.fromarray(frame).reduce(tuple(factors[::-1].tolist())))
        with plain_torch():
            pixels = to_pixels(torch.from_numpy(frame)[None])
            return to_frames(pixels, self.interface.screen_size)[0].numpy()


@plain_torch()
def _states(games: list[RealDoomEnv]) -> np.ndarray:
    """[B, STATE_SIZE]"""
    objects, poses = zip(*(game._map() for game in games), strict=True)
    counters = torch.from_numpy(np.stack([game.counters for game in games]))
    return measure(pad_sequence([x[0] for x in objects], True), torch.cat(poses), counters).numpy()


class RealDoomVectorEnv(SyncVectorEnv):
    """It takes, refuses and returns what the neural batch does. A refusal moves no game."""

    envs: list[Any]

    render_mode: Any = property(
        lambda self: self.envs[0].render_mode, lambda self, x: self.set_attr("render_mode", x)
    )

    def __init__(self, makers: list[Any], mode: AutoresetMode) -> None:
        super().__init__(makers, autoreset_mode=mode)
        # Measuring a whole batch's states takes no longer than one game's. But in same-step mode
        # an episode's last one would be gone by then.
        is_state = self.envs[0].interface.obs_type == "state"
        self._measures = is_state and mode != AutoresetMode.SAME_STEP
        self.set_attr("measures", not self._measures)

    def _observed(self, observations: Any) -> Any:
        return _states(self.envs) if self._measures else observations

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> Any:
        options = options or {}
        for key in options:
            check_choice("a reset option of RealDoom-v0", key, ("reset_mask", *OPTIONS))
        seeds, mask = check_seeds(seed, self.num_envs), np.ones(self.num_envs, bool)
        if "reset_mask" in options:
            self._check_started("a reset with reset_mask")
            mask = check_mask(options["reset_mask"], self.num_envs)
        if set(options) & set(OPTIONS):
            self._hand_out(options, mask)
        if mask.any():
            super().reset(seed=seeds, options={"reset_mask": mask})
        self._started = True
        return self._observed(copy.deepcopy(self._observations)), self._info(mask)

    def _hand_out(self, options: dict[str, Any], mask: np.ndarray) -> None:
        """Gymnasium would give every game the same map."""
        places = self.envs[0].choice.places(options.get("map"), self.num_envs)
        own = {place: {"map": place, "things": options.get("things")} for place in places}
        for each in own.values():  # a refusal must move no game
            self.envs[0].choice.choose(each, np.random.default_rng(0))
        for game in np.flatnonzero(mask):
            self.envs[game].next_options = own[places[game]]

    def step(self, actions: Any) -> Any:
        self.check_ready()
        controls = self.envs[0].interface.controls
        actions = controls.in_space(controls.check(actions, (self.num_envs,)))
        observations, rewards, *rest = super().step(actions)
        return self._observed(observations), rewards.astype(np.float32), *rest

    def render(self) -> Any:
        frames = super().render()
        return frames if self.envs[0].render_mode == "rgb_array" else None

    def close(self, **kwargs: Any) -> None:
        """A reset opens it again, so Gymnasium must not skip a second close."""
        self.closed = self._started = False
        super().close(**kwargs)

    def frames(self) -> np.ndarray:
        return np.stack(self.call("frame"))

    def check_ready(self) -> None:
        """Raise if it cannot step."""
        self._check_started("step()")
        if self.autoreset_mode == AutoresetMode.DISABLED and not all(self.get_attr("running")):
            raise gym.error.ResetNeeded("an episode has ended: reset it before step()")

    def _check_started(self, what: str) -> None:
        if not getattr(self, "_started", False):
            raise gym.error.ResetNeeded(f"call reset() before {what}")

    def _info(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        infos = self.call("current_info")
        stacked = {name: np.stack([info[name] for info in infos]) for name in infos[0]}
        return stacked | {f"_{name}": mask.copy() for name in stacked}


def make_real_vector_env(
    num_envs: int = 1,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **arguments: Any,
) -> SyncVectorEnv:
    check_count("num_envs", num_envs, most=MOST_ENGINES)
    makers = [functools.partial(RealDoomEnv, **arguments)] * num_envs
    return RealDoomVectorEnv(makers, autoreset_from(autoreset_mode))
