"""A base against real Doom, on maps that it never saw: the same players, and the same keys."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch

from neural_doom_env.buttons import Action
from neural_doom_env.data.paths import Paths
from neural_doom_env.data.telemetry import Player, Sight, record
from neural_doom_env.errors import EngineCrash
from neural_doom_env.evaluation.equivalence import Mean, is_within, margin, mean_of
from neural_doom_env.evaluation.explorer import Explorer
from neural_doom_env.game.engine import Engine
from neural_doom_env.game.generator.population import MONSTERS
from neural_doom_env.game.maps import freedoom
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import NAMES
from neural_doom_env.kernels.fields import BUTTONS, COUNTER, KIND, OBJECT, PLAYER, SECTOR
from neural_doom_env.objects import ITEM
from neural_doom_env.scenario import LEVELS, RANDOM_MAPS
from neural_doom_env.worlds.mapped.layout import Layout, lay_out
from neural_doom_env.worlds.mapped.simulator import MapSimulator, Setting
from neural_doom_env.worlds.mapped.step import Base

SCENARIO, SKILL = LEVELS[RANDOM_MAPS], 3
BLIND_STEPS, WALK_STEPS = 300, 60
DREAMS = 2  # episodes for each one in the real game

# Shares of the real mean; but for the exit, of all episodes.
TOLERANCES = {"length": 0.1, "harm": 0.1, "kills": 0.15, "pickups": 0.15, "exit": 0.1}


@dataclasses.dataclass(eq=False)
class Venue:
    level: Map
    name: str | None = None  # if it is one of Freedoom's

    @functools.cached_property
    def survey(self) -> tuple[Layout, Paths]:
        return (layout := lay_out(self.level)), Paths(layout)


class Contender(NamedTuple):
    make: Callable[[Venue, int], Player]  # from a seed
    steps: int = BLIND_STEPS
    sees: bool = False
    actions: tuple[Action, ...] = SCENARIO.actions


def looping(*holds: tuple[tuple[str, ...], int]) -> Contender:
    """Each action, for so many steps."""

    def make(*_: Any) -> Player:
        actions = itertools.cycle(np.repeat(range(len(holds)), [x for _, x in holds]).tolist())
        return lambda _: next(actions)

    return Contender(make, actions=tuple(keys for keys, _ in holds))


def _random_keys(_: Venue, seed: int) -> Player:
    rng = np.random.default_rng(seed)
    actions = rng.integers(len(SCENARIO.actions), size=300).repeat(rng.integers(1, 9, 300))
    loop = itertools.cycle(actions.tolist())
    return lambda _: next(loop)


def _explorer(venue: Venue, _: int) -> Player:
    return Explorer(SCENARIO, venue.survey[0], paths=venue.survey[1])


_FIRE, _LEFT, _AHEAD = ("ATTACK",), ("TURN_LEFT",), ("MOVE_FORWARD",)
BLIND = {
    "spin and shoot": looping((_LEFT, 2), (_FIRE, 1)),
    "wander and shoot": looping(((*_AHEAD, "USE"), 1), (_AHEAD, 19), (_LEFT, 5), (_FIRE, 3)),
    "random keys": Contender(_random_keys),
}
PLAYERS = {"explorer": Contender(_explorer, SCENARIO.max_steps or 0, sees=True), **BLIND}


class _Tally:
    """A player, and what befalls it. Both games are counted from what it is shown."""

    def __init__(self, player: Player) -> None:
        self._player, self._healths, self._items = player, list[float](), list[int]()

    def __call__(self, sight: Sight) -> int:
        self._healths.append(sight.counters[COUNTER.health])
        self._items.append(int((sight.objects[:, 0] == ITEM).sum()))
        return self._player(sight)

    def close(self, counters: np.ndarray, has_ended: bool, place: np.ndarray) -> list[float]:
        """TOLERANCES' measures, and its last x and y."""
        health = counters[COUNTER.health]
        harm, pickups = (
            -np.diff(x).clip(max=0).sum() for x in ([*self._healths, max(health, 0)], self._items)
        )
        return [
            len(self._items),
            harm,
            counters[COUNTER.kills],
            pickups,
            has_ended and health > 0,
            *place[:2],
        ]


def play_real(venues: Sequence[Venue], player: Contender, skill: int = SKILL) -> np.ndarray:
    """An episode in each -> [venues, TOLERANCES + 2]. All are generated, or all of one game."""
    scenario = freedoom.scenario(name) if (name := venues[0].name) else SCENARIO
    scenario, results = msgspec.structs.replace(scenario, actions=player.actions), []
    engine = Engine(scenario, actors=True, skill=skill, sectors=player.sees, buttons=BUTTONS)
    with closing(engine):
        for seed, venue in enumerate(venues):
            for own in itertools.count(seed, len(venues)):
                with suppress(EngineCrash):
                    tally = _Tally(player.make(venue, seed))
                    played = record(engine, venue.level, own, tally, player.steps, name=venue.name)
                    break
            ending = played.counters[-1], bool(played.header.ending), played.poses[-1]
            results.append(tally.close(*ending))
    return np.array(results, float)


def play_world(
    base: Base, venues: Sequence[Venue], player: Contender, seed: int, skill: int = SKILL
) -> np.ndarray:
    """As `play_real`."""
    games, maps = range(len(venues)), list(dict.fromkeys(venues))
    setting = Setting("", msgspec.structs.replace(SCENARIO, actions=player.actions), maps, skill)
    world = MapSimulator(
        base, setting, lambda n: ("a map", maps[n].level), len(games), player.steps
    )
    world.seed([seed * len(games) + n for n in games])
    world.reset(places=list(map(maps.index, venues)))
    tallies = {n: _Tally(player.make(venues[n], n)) for n in games}
    results = np.zeros((len(games), len(TOLERANCES) + 2))
    while tallies:
        actions = [
            tallies[n](sight_of(world, n, venues[n].level)) if n in tallies else 0 for n in games
        ]
        world.state.ended.zero_()  # those that are over may idle, and need no new map
        terminated = world.step(torch.tensor(actions)).terminated
        for n in set(world.state.ended.nonzero()[:, 0].tolist()) & set(tallies):
            ending = world.games.counters[n], bool(terminated[n]), world.games.player[n]
            results[n] = tallies.pop(n).close(*ending)
    return results


def sight_of(world: MapSimulator, game: int, level: Map) -> Sight:
    _, player, counters, _, objects, sectors, *_ = (x[game] for x in world.games)
    objects = objects[objects[:, OBJECT.kind] > 0]
    kinds, pose = (
        objects[:, OBJECT.kind].astype(int),
        player[[PLAYER.x, PLAYER.y, PLAYER.angle, PLAYER.z]],
    )
    names, rows = (
        [world.base.vocabulary.kinds[x] for x in kinds],
        objects[:, OBJECT.id : OBJECT.angle],
    )
    pose[2], rows[:, 0] = np.degrees(pose[2]), world.rules.kinds[kinds, KIND.group]
    heights = sectors[: len(level.sectors), : SECTOR.rest_floor].copy()
    return Sight(
        pose, counters.copy(), int(world.batch.state.counters[game, 0]), names, rows, heights
    )


def without_monsters(level: Map) -> Map:
    return msgspec.structs.replace(
        level, things=[x for x in level.things if NAMES.get(x.type) not in MONSTERS]
    )


def compare(neural: np.ndarray, real: np.ndarray) -> dict[str, dict[str, Any]]:
    """The interval is of the differences between episodes with the same map and player."""
    checks = {}
    for (name, share), own, true in zip(TOLERANCES.items(), neural.T, real.T, strict=False):
        reach, tolerance = (
            margin(mean_of([own - true], own - true), Mean(0)),
            share * (name == "exit" or true.mean()),
        )
        figures = {
            "neural": own.mean(),
            "real": true.mean(),
            "margin": reach,
            "tolerance": tolerance,
        }
        passes = is_within(own.mean() - true.mean(), reach, tolerance)
        checks[name] = {key: float(x) for key, x in figures.items()} | {"passes": passes}
    return checks


def play_both(base: Base, venues: Sequence[Venue], name: str, seed: int) -> np.ndarray:
    """[2, episodes, measures]: the world's means, and real Doom's. One who sees plays only half."""
    player = PLAYERS[name]
    venues = venues[: len(venues) // (1 + player.sees)]
    dreams = [play_world(base, venues, player, seed * DREAMS + n) for n in range(DREAMS)]
    return np.array([np.mean(dreams, 0), play_real(venues, player)])


def measure_walk(base: Base, venues: list[Venue], seed: int) -> dict[str, float]:
    """How far apart the two games end, with no monsters."""
    venues, player = (
        [Venue(without_monsters(x.level)) for x in venues],
        Contender(_random_keys, WALK_STEPS),
    )
    offsets = play_world(base, venues, player, seed) - play_real(venues, player)
    gaps = np.hypot(*offsets[:, len(TOLERANCES) :].T)
    return {"median": float(np.median(gaps)), "ninth_decile": float(np.quantile(gaps, 0.9))}
