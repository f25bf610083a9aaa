"""The episodes that a script is learned from. Each is fixed by the seed and its number."""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from neural_doom_env.buttons import STAND_INS, buttons_of, presses
from neural_doom_env.data import telemetry
from neural_doom_env.data.episode import Episode
from neural_doom_env.data.paths import Paths
from neural_doom_env.data.recording import Recording, split_of
from neural_doom_env.data.telemetry import Telemetry
from neural_doom_env.envs.map_choice import MapChoice
from neural_doom_env.errors import EngineCrash, UserError
from neural_doom_env.evaluation.explorer import Explorer
from neural_doom_env.game.config_file import Game
from neural_doom_env.game.engine import Engine, View
from neural_doom_env.game.maps.scripted import whole_map
from neural_doom_env.kernels.drawing.fields import HEIGHT, WIDTH
from neural_doom_env.kernels.fields import BUTTON, BUTTONS, COUNTER
from neural_doom_env.scenario import HEALTH, KILLS, Scenario
from neural_doom_env.support.progress import progress
from neural_doom_env.training.mapped import hands
from neural_doom_env.worlds.mapped.layout import lay_out
from neural_doom_env.worlds.mapped.terms import BASE_VARIABLES, terms_of

Watched = tuple[Telemetry, list[View]]  # with what was on screen before each step

_LONGEST, _LONGEST_BLIND, _LONGEST_FILM = 1050, 300, 200  # steps of an episode
_BLIND_SHARE = 0.35  # of the steps
_STARTS, _STARTS_SHARE = 384, 50  # at least so many, unless that is over one in so many steps
_LEAD = 14  # degrees. Aimed straight at a walker, a missile would only ever pass behind it
_LAST_WEAPON = 6  # the plasma rifle
_MOST_FAILURES = 100
_SEEDS = 2**20  # the engine's, for each of a run's
_FIRST_FILM = 2**19  # its number


class Recorder:
    """It plays a game as its config has it, with the buttons that it has, in any combination."""

    def __init__(self, game: Game, seed: int, labels: bool = False) -> None:
        config, self._seed = game.scenario, seed
        self.variables = tuple(x for x in config.variables if x not in BASE_VARIABLES)
        buttons = set(buttons_of(config.actions))
        buttons |= {key for key, x in STAND_INS.items() if x.partition("=")[0] in buttons}
        actions = tuple(x for x in hands.SCENARIO.actions if set(x) <= buttons)
        self._scenario = replace(config, actions=actions, height=HEIGHT, width=WIDTH)
        self._is_nimble = "SPEED" in buttons
        self._allowed = np.isin(BUTTONS, [*buttons, BUTTONS[BUTTON.TURN_LEFT_RIGHT_DELTA]])
        self.name, self.level = whole_map(config, game.arena, game.wad)
        if config.is_generated:
            self.level = MapChoice(game, None).read(seed % 1000)[1]
        self._layout = lay_out(self.level)
        self._paths = Paths(self._layout)
        own: Any = {
            "wad": game.wad,
            "arena": game.arena,
            "skill": terms_of(config, None, True).skill,
        }
        self._engine = Engine(self._scenario, labels, sectors=True, buttons=BUTTONS, **own)

    def close(self) -> None:
        self._engine.close()

    def play(
        self, number: int, is_blind: bool, steps: int, views: list[View] | None = None
    ) -> Telemetry:
        """The explorer visits every object, so it meets a goal and what is best left alone."""
        rng, scenario = np.random.default_rng((self._seed, number)), self._scenario
        fights = rng.random() < 0.85
        explorer = Explorer(scenario, self._layout, fights, curious=True, paths=self._paths)
        explorer.lead = rng.normal(0, _LEAD)
        player = hands.blind(rng, scenario) if is_blind else hands.erring(explorer, rng, scenario)
        nimble = hands.nimble(rng) if self._is_nimble and rng.random() < 0.6 else np.asarray
        steps = min(steps, _LONGEST_BLIND if is_blind else _LONGEST, scenario.max_steps or steps)
        seed = (self._seed * _SEEDS + number) % 2**32
        press = lambda keys: nimble(keys) * self._allowed  # noqa: E731
        return self._record(seed, player, steps, press, views)

    def again(
        self, episode: Episode, played: Scenario, views: list[View] | None = None
    ) -> Telemetry:
        """An episode of a recording, whose actions are those of the scenario that it `played`."""
        header, table = episode.header, np.array(presses(BUTTONS, played.actions), np.float32)
        keys = iter(table[episode.array("actions")])
        own = self._record(header.seed, lambda _: 0, header.steps, lambda _: next(keys), views)
        counted = episode.counters(played)[:-1, [KILLS, HEALTH]]  # a timeout cuts the last short
        if not np.array_equal(own.counters[:-1, [COUNTER.kills, COUNTER.health]], counted):
            raise UserError(f"{episode.path} plays differently: use the ViZDoom that recorded it")
        return own

    def watch_again(self, episode: Episode, played: Scenario) -> Watched:
        return self.again(episode, played, views := list[View]()), views

    def _record(
        self, seed: int, player: telemetry.Player, steps: int, press: Any, views: list[View] | None
    ) -> Telemetry:
        def act(sight: telemetry.Sight) -> int:
            if views is not None:
                views.append(self._engine.picture())
            return player(sight)

        own = None if self._scenario.is_generated else self.name, self.variables
        return telemetry.record(self._engine, self.level, seed, act, steps, press, *own)

    def films(self, steps: int) -> Iterator[Watched]:
        """So many steps. It must have `labels`."""
        for number in range(_FIRST_FILM, _FIRST_FILM + steps):
            with suppress(EngineCrash):
                played = self.play(
                    number, number % 3 == 2, min(steps, _LONGEST_FILM), views := list[View]()
                )
                yield played, views
                if (steps := steps - len(views)) <= 0:
                    return


def spread(recording: Recording, steps: int) -> Iterator[Episode]:
    """About so many steps, from all over its episodes but those for the test."""
    episodes = [x for x in recording.episodes if split_of(x.path) != "test"]
    for number in np.random.default_rng(0).permutation(len(episodes)):
        yield episodes[number]
        if (steps := steps - episodes[number].header.steps) <= 0:
            return


def replay(recorder: Recorder, recording: Recording, steps: int) -> list[Telemetry]:
    chosen, episodes = list(spread(recording, steps)), []
    with progress("Replaying", len(chosen)) as report:
        for episode in chosen:
            episodes.append(recorder.again(episode, recording.scenario))
            _check_weapons(episodes[-1])
            report(len(episodes), "episodes")
    return episodes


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
            "`neural-doom record`, and then `neural-doom train --kind pixels`"
        )


def _kept(path: Path, play: Callable[[], Telemetry]) -> Telemetry | None:
    if path.exists():
        return telemetry.load(path)
    with suppress(EngineCrash):
        (episode := play()).save(path)
        return episode
    return None
