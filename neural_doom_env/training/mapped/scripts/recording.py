"""The episodes that a script is learned from. Each is fixed by the seed and its number."""

import functools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from neural_doom_env.buttons import STAND_INS, buttons_of
from neural_doom_env.data import telemetry
from neural_doom_env.data.telemetry import Telemetry
from neural_doom_env.envs.map_choice import MapChoice
from neural_doom_env.errors import EngineCrash, UserError
from neural_doom_env.evaluation.explorer import Explorer, paths_of
from neural_doom_env.game.config_file import Game
from neural_doom_env.game.engine import Engine, View
from neural_doom_env.game.maps.scripted import whole_map
from neural_doom_env.kernels.fields import BUTTON, BUTTONS, COUNTER
from neural_doom_env.support.progress import progress
from neural_doom_env.training.mapped import hands
from neural_doom_env.worlds.mapped.layout import lay_out
from neural_doom_env.worlds.mapped.terms import BASE_VARIABLES

Film = tuple[Telemetry, list[View]]  # with what was on screen before each step

_LONGEST, _LONGEST_BLIND, _LONGEST_FILM = 1050, 300, 200  # steps of an episode
_BLIND_SHARE = 0.35  # of the steps
_STARTS, _STARTS_SHARE = 384, 50  # at least so many, unless that is over one in so many steps
_LAST_WEAPON = 6  # the plasma rifle
_MOST_FAILURES = 100
_SEEDS = 2**20  # the engine's, for each of a run's


class Recorder:
    """It plays a game as its config has it, with the buttons that it has, in any combination."""

    def __init__(self, game: Game, skill: int, seed: int, labels: bool = False) -> None:
        config, self._seed = game.scenario, seed
        self.variables = tuple(x for x in config.variables if x not in BASE_VARIABLES)
        buttons = set(buttons_of(config.actions))
        buttons |= {key for key, x in STAND_INS.items() if x.partition("=")[0] in buttons}
        actions = tuple(x for x in hands.SCENARIO.actions if set(x) <= buttons)
        self._scenario, self._is_nimble = replace(config, actions=actions), "SPEED" in buttons
        self._allowed = np.isin(BUTTONS, [*buttons, BUTTONS[BUTTON.TURN_LEFT_RIGHT_DELTA]])
        self.name, self.level = whole_map(config, game.arena, game.wad)
        if config.is_generated:
            self.level = MapChoice(game, None).read(seed % 1000)[1]
        self._layout = lay_out(self.level)
        self._paths = paths_of(self._layout)
        own: Any = {"wad": game.wad, "arena": game.arena, "skill": skill}
        self._engine = Engine(self._scenario, labels, sectors=True, buttons=BUTTONS, **own)

    def close(self) -> None:
        self._engine.close()

    def play(
        self, number: int, is_blind: bool, steps: int, watch: Callable[[View], None] | None = None
    ) -> Telemetry:
        """The explorer visits every object, so it meets a goal and what is best left alone."""
        rng, scenario = np.random.default_rng((self._seed, number)), self._scenario
        fights = rng.random() < 0.85
        explorer = Explorer(scenario, self._layout, fights, curious=True, paths=self._paths)
        player = hands.blind(rng, scenario) if is_blind else hands.erring(explorer, rng, scenario)
        nimble = hands.nimble(rng) if self._is_nimble and rng.random() < 0.6 else np.asarray

        def act(sight: telemetry.Sight) -> int:
            if watch and (view := self._engine.view()):
                watch(view)
            return player(sight)

        steps = min(steps, _LONGEST_BLIND if is_blind else _LONGEST, scenario.max_steps or steps)
        seed = (self._seed * _SEEDS + number) % 2**32
        press = lambda keys: nimble(keys) * self._allowed  # noqa: E731
        own = None if scenario.is_generated else self.name, self.variables
        return telemetry.record(self._engine, self.level, seed, act, steps, press, *own)

    def films(self, first: int, steps: int) -> list[Film]:
        """So many steps, in episodes from that number on. It must have `labels`."""
        films = list[Film]()
        for number in range(first, first + steps):
            if (left := steps - sum(len(views) for _, views in films)) <= 0:
                break
            with suppress(EngineCrash):
                views = list[View]()
                played = self.play(number, number % 3 == 2, min(left, _LONGEST_FILM), views.append)
                films.append((played, views))
        return films


def record(recorder: Recorder, folder: Path, budget: int) -> list[Telemetry]:
    """Up to `budget` steps. It ends with episodes of one step, for more ways to start."""
    folder.mkdir(exist_ok=True)
    episodes, done, blind, failures = list[Telemetry](), 0, 0, 0
    starts = min(_STARTS, budget // _STARTS_SHARE)
    with progress("Recording", budget) as report:
        while done < budget:
            number, is_blind = len(episodes) + failures, blind < _BLIND_SHARE * done
            steps = max(budget - done - max(starts - len(episodes), 0), 1)
            play = functools.partial(recorder.play, number, is_blind, min(steps, budget // 10 + 1))
            if episode := _kept(folder / f"{number:05}.npz", play):
                _check_weapons(episode)
                episodes.append(episode)
                done, blind = done + len(episode.presses), blind + is_blind * len(episode.presses)
                report(done, "")
            elif (failures := failures + 1) > _MOST_FAILURES + len(episodes):
                raise UserError("most episodes are over before their first step, or crash ViZDoom")
    return episodes


def _check_weapons(episode: Telemetry) -> None:
    """The engine gives one of a scenario's own no number, and yet shows its ammo."""
    has_none = episode.counters[:, COUNTER.weapon] == 0
    if (episode.poses[has_none, telemetry.POSE.ammo] > 0).any() or (
        episode.counters[:, COUNTER.weapon].max() > _LAST_WEAPON
    ):
        raise UserError(
            "the scenario has a weapon that the base has not learned. For a world of its own, use "
            "`neural-doom record`, and then `neural-doom train --recording`"
        )


def _kept(path: Path, play: Callable[[], Telemetry]) -> Telemetry | None:
    if path.exists():
        return telemetry.load(path)
    with suppress(EngineCrash):
        (episode := play()).save(path)
        return episode
    return None
