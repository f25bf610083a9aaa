"""NeuralDoom-v0 in the base: each game of the batch may be on another map."""

import functools
from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from neural_doom_env.envs.arrays import check_output, converter
from neural_doom_env.envs.extras import Extras, split_arguments, with_frame_skip
from neural_doom_env.envs.map_choice import OPTIONS, MapChoice
from neural_doom_env.envs.spaces import Interface, autoreset_from, check_temperatures, step_limit
from neural_doom_env.envs.vector import NeuralDoomVectorEnv, Temperature
from neural_doom_env.errors import UserError, check_choice, check_count
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.scripted import scripted_map
from neural_doom_env.kernels.fields import BUTTONS, TICS
from neural_doom_env.manifest import START_KINDS, checkpoint_of
from neural_doom_env.reports.window import Display
from neural_doom_env.scenario import COUNTERS, Scenario
from neural_doom_env.simulator import TEMPERATURES
from neural_doom_env.support.limits import MOST_ENVS
from neural_doom_env.support.modes import plain_torch
from neural_doom_env.worlds.context import checked_history
from neural_doom_env.worlds.finding import OnBase, on_base, warn_of_skill
from neural_doom_env.worlds.loaded import Loaded
from neural_doom_env.worlds.loading import load_code, load_dynamics
from neural_doom_env.worlds.mapped.devices import simulator_on
from neural_doom_env.worlds.mapped.latents import LATENT_SHAPE
from neural_doom_env.worlds.mapped.screen import resized
from neural_doom_env.worlds.mapped.simulator import Setting
from neural_doom_env.worlds.mapped.terms import terms_of


def make_batch(num_envs: int = 1, **given: Any) -> NeuralDoomVectorEnv:
    """In the base, unless it is a world with networks of its own."""
    arguments, extras = split_arguments(given, _ARGUMENTS)
    scenario, *named = (arguments.pop(x, None) for x in ("scenario", "checkpoint", "kind"))
    checkpoint = checkpoint_of(scenario, *named)
    chosen = {x: y for x in ("maps", "doom_skill") if (y := arguments.pop(x, None)) is not None}
    if found := on_base(scenario, checkpoint, extras.settings):
        return AnyMapVectorEnv(num_envs, found, extras, **arguments, **chosen)
    if asked := [*chosen, *extras.beyond_a_screen]:
        raise UserError(
            f"this world has one map, one skill and one config, and takes no {' or '.join(asked)}: "
            "a scenario's default world does"
        )
    arguments |= {"scenario": scenario, "checkpoint": checkpoint}
    return NeuralDoomVectorEnv(num_envs, extras=extras, **arguments)


def _repeats(scenario: Scenario) -> int:
    """How many of the base's steps make one of the env's."""
    if (tics := scenario.frame_skip) % TICS:
        raise UserError(
            f"a step of the world is {TICS} tics, so frame_skip must be a multiple of that, "
            f"such as {max(round(tics / TICS), 1) * TICS}, not {tics}"
        )
    return tics // TICS


def _reader(found: OnBase, choice: MapChoice) -> Callable[[int], tuple[str, Map]]:
    if not found.script:
        return choice.read
    name, level = scripted_map(found.config, found.arena, found.game.wad)
    if [str(x).upper() for x in choice.maps] != [name]:
        raise UserError(f"the script of {found.scenario.name} was learned on {name} alone")
    return [(name, level)].__getitem__


class AnyMapVectorEnv(NeuralDoomVectorEnv):
    simulator: Any
    _reset_options = (*OPTIONS, "context")

    @plain_torch()
    def __init__(
        self,
        num_envs: int,
        found: OnBase,
        extras: Extras,
        *,
        maps: Sequence[int | str] | None = None,
        doom_skill: int | None = None,
        obs_type: str = "dict",
        screen_size: tuple[int, int] | None = None,
        frame_skip: int | None = None,
        render_mode: str | None = None,
        device: str | torch.device = "auto",
        dtype: str | torch.dtype = "auto",
        start: str = "episode",
        denoising_steps: int | None = None,
        frame_temperature: Temperature | None = None,
        event_temperature: Temperature | None = None,
        max_episode_steps: int | None = None,
        output: str = "numpy",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        validate: bool = True,
        details: bool = False,
        max_buttons_pressed: int | None = None,
    ) -> None:
        check_count("num_envs", num_envs, most=MOST_ENVS)
        check_choice("start", start, START_KINDS)
        self.scenario = with_frame_skip(found.scenario.pressing(max_buttons_pressed), frame_skip)
        repeats, config = _repeats(self.scenario), found.config.pressing(max_buttons_pressed)
        self.choice, self.world_hash = MapChoice(found.game, maps), found.world_hash
        base, script = load_dynamics(found)
        skill = terms_of(config, None, bool(script)).skill if doom_skill is None else doom_skill
        check_choice("in the base, doom_skill", skill, base.vocabulary.skills)
        warn_of_skill(found, skill)
        setting = Setting(found.rules_hash, config, self.choice.maps, int(skill))
        limit = step_limit(self.scenario, max_episode_steps)
        limit = step_limit(config, limit and limit * repeats)  # in the base's own steps
        shared = obs_type, screen_size, None, extras, max_buttons_pressed
        self.interface = Interface(self.scenario, LATENT_SHAPE, *shared)
        self._loaded = Loaded(found, base, script, setting, limit, _reader(found, self.choice))
        self._wanted, self.repeats = (num_envs, device, dtype, details, start), repeats
        self._simulate_anew(obs_type != "state" or render_mode is not None)
        self.code_hash = found.pictures[1].art if found.base.pictures else ""
        self._code = load_code(found).to(self.simulator.device) if obs_type == "latent" else None
        check_output(output, self.simulator.device)
        for name in self.scenario.variables if obs_type == "dict" else ():
            known = self.simulator.readings.names
            check_choice("in the base, each of available_game_variables", name, known)
        if not self.choice.is_generated:  # which may refuse one
            self.simulator.batch.atlas.rows(range(len(setting.maps)), np.zeros(0))

        self.num_envs, self.render_mode, self._validate = num_envs, render_mode, validate
        self.autoreset_mode, self._details = autoreset_from(autoreset_mode), details
        self._output, self._convert = output, converter(output, copy)
        self._counter_dtype = torch.int64
        self._make_spaces(self.interface)
        self.metadata = self.metadata | ({} if found.base.pictures else {"render_modes": []})
        self._display, self.denoising_steps = Display(self.scenario), denoising_steps
        self.frame_temperature, self.event_temperature = frame_temperature, event_temperature
        self._started, self._made = False, True

    def _simulate_anew(self, draws: bool) -> None:
        (games, device, dtype, details, start), loaded = self._wanted, self._loaded
        screen = self.interface.drawn_screen(self.scenario) if draws else None
        simulate = loaded.simulator_maker(screen, details, start)
        self.simulator = simulator_on(device, dtype, simulate, games, loaded.setting.maps)
        self.simulator.batch.repeats, own = self.repeats, self.scenario
        self.simulator.render_size = self.interface.extras.resolution or (own.height, own.width)

    @plain_torch()
    def _keep_pictures(self) -> None:
        """From now on, even if it observes states."""
        if not (old := self.simulator).batch.canvas:
            heats = {name: self.get_attr(name) for name in TEMPERATURES}
            self._simulate_anew(draws=True)
            self.simulator.sample_with(old.sampling)
            for name, values in heats.items():
                self.simulator.set_temperature(name, values)
            self.simulator.restore(old.clone())

    def frames(self) -> np.ndarray:
        self._keep_pictures()
        return super().frames()

    @property
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        if mode:
            self._keep_pictures()
        self._render_mode = mode

    def _temperatures(self, name: str, value: Any) -> list[float]:
        return check_temperatures(name, value, self.num_envs)

    def _resetter(self, options: dict[str, Any]) -> Callable[[Tensor | None], None]:
        places = self.choice.places(options.get("map"), self.num_envs)
        given = {"places": places, "things": options.get("things")}
        if "context" in options:
            if None in places and len(self.choice.maps) > 1:
                raise UserError('a context is of one map: give that too, as the option "map"')
            unseen = [0] * (len(COUNTERS) + len(self.scenario.carried_counters))
            history = checked_history(options["context"], self.scenario, unseen, reads=False)
            given["history"] = self._loaded.completed(history, places[0] or 0)
        return functools.partial(self.simulator.reset, **given)

    def _check_finite(self) -> None:
        """All that it samples is a class, so nothing can drift."""

    def _observation(self, convert: Callable[[Tensor], Any], rows: Any = slice(None)) -> Any:
        if self.interface.obs_type == "state":
            return convert(self.simulator.outputs.picture[rows])
        if self._code:
            frames = self.simulator.canvas.frames[rows if rows == slice(None) else [rows]]
            latents = self._code.encode_frames(torch.as_tensor(frames))
            return convert(latents if rows == slice(None) else latents[0])
        size, extras = self.interface.screen_size, self.interface.extras
        if rows == slice(None):  # its threads make the copy
            picture = converter(self._output, False)(self.simulator.screens(size, extras.is_gray))
        else:
            own = resized(self.simulator.canvas.frames[rows, None], size, extras.is_gray)
            picture = convert(torch.as_tensor(own[0]))
        if self.interface.obs_type == "screen":
            return picture
        variables, canvas = (
            self.simulator.variables(self.scenario.variables)[rows],
            self.simulator.canvas,
        )
        buffers = {x: torch.as_tensor(getattr(canvas, x)[rows])[..., None] for x in extras.buffers}
        return self.interface.observation(
            picture, convert(variables), **{name: convert(x) for name, x in buffers.items()}
        )

    def _actions(self, actions: Any) -> Tensor:
        controls = self.interface.controls
        if controls.is_discrete:
            return super()._actions(actions)
        return torch.from_numpy(
            controls.presses(controls.check(actions, (self.num_envs,)), BUTTONS)
        )

    def _more_info(self) -> dict[str, Tensor]:
        place = {"map": self.simulator.state.places} if self.choice.is_listed else {}
        return place | (self.simulator.details() if self._details else {})


_ARGUMENTS = {*signature(NeuralDoomVectorEnv).parameters, "maps", "doom_skill", "kind"} - {"extras"}
