"""NeuralDoom-v0 in the base: each game of the batch may be on another map. It draws nothing yet."""

import functools
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from neural_doom_env.envs.arrays import check_output, converter
from neural_doom_env.envs.map_choice import OPTIONS, MapChoice
from neural_doom_env.envs.spaces import Interface, autoreset_from, check_temperatures, step_limit
from neural_doom_env.envs.vector import NeuralDoomVectorEnv, Temperature
from neural_doom_env.errors import UserError, check_choice, check_count
from neural_doom_env.game.config_file import Game, find_game, is_config
from neural_doom_env.game.maps.source import has_script
from neural_doom_env.manifest import Location, shipped_worlds
from neural_doom_env.scenario import LEVELS, RANDOM_MAPS
from neural_doom_env.support.limits import MOST_ENVS
from neural_doom_env.support.modes import plain_torch
from neural_doom_env.support.storage import sha256
from neural_doom_env.worlds.mapped.checkpoint import base_folder, load_base
from neural_doom_env.worlds.mapped.simulator import MapSimulator, Setting
from neural_doom_env.worlds.mapped.terms import terms_of

_NO_PICTURES = (
    'the base draws no frames yet: give obs_type="state" and no render_mode, or use RealDoom-v0'
)


def make_batch(num_envs: int = 1, **arguments: Any) -> NeuralDoomVectorEnv:
    """A scenario that has a world of its own plays in that. The base plays other maps."""
    scenario, checkpoint = arguments.get("scenario"), arguments.get("checkpoint")
    chosen = {
        name: x for name in ("maps", "doom_skill") if (x := arguments.pop(name, None)) is not None
    }
    has_maps = is_config(scenario) or (isinstance(scenario, str) and scenario in LEVELS)
    has_world = arguments.get("kind") == "pixels" or (scenario in shipped_worlds() and not chosen)
    if checkpoint is None and has_maps and not has_world:
        checkpoint = "base"
    if checkpoint is not None and (folder := base_folder(checkpoint)):
        arguments["checkpoint"] = folder
        return AnyMapVectorEnv(num_envs, **arguments, **chosen)
    if chosen:
        raise UserError(
            f"this world has one map and one skill: {' and '.join(chosen)} are for {RANDOM_MAPS}"
        )
    return NeuralDoomVectorEnv(num_envs, **arguments)


def _plain_game(scenario: Location) -> Game:
    """One that is Doom itself, on some maps."""
    game = find_game(scenario)
    if has_script(Path(game.arena)) if game.arena else not game.scenario.is_level:
        raise UserError(
            f"{scenario} has a script, which the base cannot play: make it a world with "
            f"`neural-doom record --scenario {shlex.quote(str(scenario))}` and `neural-doom train`"
        )
    return game


class AnyMapVectorEnv(NeuralDoomVectorEnv):
    simulator: Any
    _reset_options = OPTIONS

    @plain_torch()
    def __init__(
        self,
        num_envs: int,
        *,
        checkpoint: Location,
        scenario: Location | None = None,
        maps: Sequence[int | str] | None = None,
        doom_skill: int | None = None,
        obs_type: str = "dict",
        frame_skip: int | None = None,
        render_mode: str | None = None,
        device: str | torch.device = "auto",
        frame_temperature: Temperature | None = None,
        event_temperature: Temperature | None = None,
        max_episode_steps: int | None = None,
        output: str = "numpy",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        validate: bool = True,
        details: bool = False,
        max_buttons_pressed: int | None = None,
        kind: str | None = None,
    ) -> None:
        check_count("num_envs", num_envs, most=MOST_ENVS)
        check_choice("in the base, kind", kind, (None, "mapped"))
        check_choice("in the base, device", str(device), ("auto", "cpu"))
        check_output(output, MapSimulator.device)
        game, (base, manifest) = _plain_game(scenario or RANDOM_MAPS), load_base(Path(checkpoint))
        self.scenario, self.choice = (
            game.scenario.pressing(max_buttons_pressed),
            MapChoice(game, maps),
        )
        skill = terms_of(self.scenario).skill if doom_skill is None else doom_skill
        check_choice("in the base, doom_skill", skill, base.vocabulary.skills)
        self.world_hash, arena = manifest.world_hash, sha256(Path(game.arena)) if game.arena else ""
        setting = Setting(self.world_hash + arena, self.scenario, self.choice.maps, int(skill))
        limit = step_limit(self.scenario, max_episode_steps)
        self.simulator = MapSimulator(base, setting, self.choice.read, num_envs, limit)
        for place in range(len(setting.maps)) if not self.choice.is_generated else ():
            self.simulator.atlas.start(place, self.simulator.games.row)  # which may refuse it
        if obs_type != "state":
            raise UserError(_NO_PICTURES)

        self.num_envs, self.render_mode, self._validate = num_envs, render_mode, validate
        self.autoreset_mode, self._details = autoreset_from(autoreset_mode), details
        self._output, self._convert = output, converter(output, copy)
        self._counter_dtype = torch.int64
        self._make_spaces(Interface(self.scenario, None, obs_type, None, frame_skip))
        self.metadata = self.metadata | {"render_modes": []}
        self.frame_temperature, self.event_temperature = frame_temperature, event_temperature
        self._started, self._made = False, True

    @property
    def render_mode(self) -> str | None:
        return None

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        if mode:
            raise UserError(_NO_PICTURES)

    def frames(self) -> Any:
        raise UserError(_NO_PICTURES)

    def close_extras(self, **kwargs: Any) -> None:
        self._started = False

    def _temperatures(self, name: str, value: Any) -> list[float]:
        return check_temperatures(name, value, self.num_envs)

    def _resetter(self, options: dict[str, Any]) -> Callable[[Tensor | None], None]:
        places = self.choice.places(options.get("map"), self.num_envs)
        return functools.partial(self.simulator.reset, places=places, things=options.get("things"))

    def _check_finite(self) -> None:
        """All that it samples is a class, so nothing can drift."""

    def _observation(self, convert: Callable[[Tensor], Any], rows: Any = slice(None)) -> Any:
        return convert(self.simulator.outputs.picture[rows])

    def _more_info(self) -> dict[str, Tensor]:
        place = {"map": self.simulator.state.places} if self.choice.is_listed else {}
        return place | (self.simulator.details() if self._details else {})
