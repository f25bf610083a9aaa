"""A base against real Doom, on maps that it never saw: the same players, and the same keys."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec
import numpy as np
import torch

from neural_doom_env.data.telemetry import POSE, Player, Sight, record
from neural_doom_env.evaluation.equivalence import Mean, is_within, margin, mean_of
from neural_doom_env.evaluation.explorer import Explorer
from neural_doom_env.game.engine import Engine
from neural_doom_env.game.generator.population import MONSTERS
from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import NAMES
from neural_doom_env.kernels.fields import COUNTER, KIND, OBJECT, PLAYER, SECTOR
from neural_doom_env.objects import ITEM
from neural_doom_env.scenario import LEVELS, RANDOM_MAPS
from neural_doom_env.worlds.mapped.layout import lay_out
from neural_doom_env.worlds.mapped.simulator import MapSimulator, Setting
from neural_doom_env.worlds.mapped.step import Base

SCENARIO, SKILL = LEVELS[RANDOM_MAPS], 3
BLIND_STEPS, WALK_STEPS = 300, 60
DREAMS = 4  # episodes on each map, for one in the real game

# Shares of the real mean; but for the exit, of all episodes.
TOLERANCES = {"length": 0.1, "harm": 0.1, "kills": 0.15, "pickups": 0.15, "exit": 0.1}


def _loop(*holds: tuple[tuple[str, ...], int]) -> Callable[[Map, int], Player]:
    def make(*_: Any) -> Player:
        actions = itertools.cycle(
            [SCENARIO.action(*keys) for keys, steps in holds for _ in range(steps)]
        )
        return lambda _: next(actions)

    return make


def _random_keys(_: Map, seed: int) -> Player:
    rng = np.random.default_rng(seed)
    actions = itertools.cycle(
        rng.integers(len(SCENARIO.actions), size=300).repeat(rng.integers(1, 9, 300)).tolist()
    )
    return lambda _: next(actions)


_FIRE, _LEFT = ("ATTACK",), ("TURN_LEFT",)
# Each is made from a map and a seed; and plays for so many steps.
PLAYERS: dict[str, tuple[Callable[[Map, int], Player], int]] = {
    "explorer": (lambda level, _: Explorer(SCENARIO, lay_out(level)), SCENARIO.max_steps or 0),
    "spin and shoot": (_loop((_LEFT, 2), (_FIRE, 1)), BLIND_STEPS),
    "wander and shoot": (
        _loop((("MOVE_FORWARD", "USE"), 1), (("MOVE_FORWARD",), 19), (_LEFT, 5), (_FIRE, 3)),
        BLIND_STEPS,
    ),
    "random keys": (_random_keys, BLIND_STEPS),
}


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


def play_real(
    levels: Sequence[Map], make: Callable[[Map, int], Player], steps: int
) -> Iterator[list[float]]:
    with closing(Engine(SCENARIO, telemetry=True, skill=SKILL)) as engine:
        for number, level in enumerate(levels):
            played = record(engine, level, number, tally := _Tally(make(level, number)), steps)
            yield tally.close(
                played.counters[-1], bool(played.header.ending), played.poses[-1, : POSE.z]
            )


def play_world(
    base: Base, levels: Sequence[Map], make: Callable[[Map, int], Player], steps: int, seed: int
) -> np.ndarray:
    """[maps, TOLERANCES + 2]"""
    places = range(len(levels))
    world = MapSimulator(
        base,
        Setting("", SCENARIO, places, SKILL),
        lambda n: (f"map {n}", levels[n]),
        len(levels),
        steps,
    )
    world.seed([seed * len(levels) + n for n in places])
    world.reset(places=places)
    tallies, results = (
        {n: _Tally(make(levels[n], n)) for n in places},
        np.zeros((len(levels), len(TOLERANCES) + 2)),
    )
    while tallies:
        actions = [tallies[n](sight_of(world, n, levels[n])) if n in tallies else 0 for n in places]
        world.state.ended.zero_()  # those that are over may idle, and need no new map
        terminated = world.step(torch.tensor(actions)).terminated
        for n in set(world.state.ended.nonzero()[:, 0].tolist()) & set(tallies):
            results[n] = tallies.pop(n).close(
                world.games.counters[n], bool(terminated[n]), world.games.player[n]
            )
    return results


def sight_of(world: MapSimulator, game: int, level: Map) -> Sight:
    _, player, counters, _, objects, sectors, _ = (x[game] for x in world.games)
    objects = objects[objects[:, OBJECT.kind] > 0]
    kinds, pose = (
        objects[:, OBJECT.kind].astype(int),
        player[[PLAYER.x, PLAYER.y, PLAYER.angle, PLAYER.z]],
    )
    names, rows = (
        [world.base.vocabulary.kinds[x] for x in kinds],
        objects[:, OBJECT.id : OBJECT.angle],
    )
    pose[2], rows[:, 0] = np.degrees(pose[2]), world.base.rules.kinds[kinds, KIND.group]
    heights = sectors[: len(level.sectors), : SECTOR.rest_floor].copy()
    return Sight(pose, counters.copy(), int(world.state.counters[game, 0]), names, rows, heights)


def without_monsters(level: Map) -> Map:
    return msgspec.structs.replace(
        level, things=[x for x in level.things if NAMES.get(x.type) not in MONSTERS]
    )


def compare(neural: np.ndarray, real: np.ndarray) -> dict[str, dict[str, Any]]:
    """From each map's measures in both. The interval is of their differences, map by map."""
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


def _in_both(
    base: Base, levels: list[Map], seed: int, make: Any, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """[DREAMS, maps, measures] and [maps, measures]"""
    seeds = range(seed * DREAMS, (seed + 1) * DREAMS)
    neural = np.array([play_world(base, levels, make, steps, own) for own in seeds])
    return neural, np.array(list(play_real(levels, make, steps)), float)


def measure_player(base: Base, levels: list[Map], seed: int, name: str) -> dict[str, Any]:
    neural, real = _in_both(base, levels, seed, *PLAYERS[name])
    return compare(neural.mean(0), real)


def measure_walk(base: Base, levels: list[Map], seed: int) -> dict[str, float]:
    """How far apart the two games end, with no monsters."""
    levels = list(map(without_monsters, levels))
    neural, real = _in_both(base, levels, seed, _random_keys, WALK_STEPS)
    gaps = np.linalg.norm((neural - real)[..., len(TOLERANCES) :], axis=-1)
    return {"median": float(np.median(gaps)), "ninth_decile": float(np.quantile(gaps, 0.9))}
