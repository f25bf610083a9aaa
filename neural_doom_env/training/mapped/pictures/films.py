"""Real episodes with their frames, each beside the sketch of the base's own state."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from neural_doom_env.data import telemetry
from neural_doom_env.errors import EngineCrash
from neural_doom_env.game.engine import Engine, View
from neural_doom_env.kernels.fields import BUTTONS
from neural_doom_env.scenario import Scenario
from neural_doom_env.training.mapped.collect import PLANS, Plan
from neural_doom_env.training.mapped.hands import SCENARIO
from neural_doom_env.training.mapped.pictures.retelling import Retelling
from neural_doom_env.worlds.mapped.art import Names, dress
from neural_doom_env.worlds.mapped.screen import Shows
from neural_doom_env.worlds.mapped.scripts.script import Script
from neural_doom_env.worlds.mapped.state import Games, Maps, joined
from neural_doom_env.worlds.mapped.step import Base

SKILL = 4
# Brawls have the most weapons.
_KINDS = ("brawl", "brawl", "brawl", "fight", "tour", "visit", "volley")
_WEAPON = 255  # its label
_MOST_STEPS = 200


class Film(NamedTuple):
    played: telemetry.Telemetry
    frames: np.ndarray  # [T, HEIGHT, WIDTH, 3], before each step
    painted: np.ndarray  # [T, HEIGHT, WIDTH]: where the engine drew what no sketch has


def engine_for(game: Scenario, shows: Shows, skill: int = SKILL) -> Engine:
    if shows != Shows():
        own = {"hud": shows.bar, "weapon": shows.weapon, "decals": False, "messages": False}
        game = replace(game, settings=tuple((f"render{x}", str(y).lower()) for x, y in own.items()))
    return Engine(game, labels=True, skill=skill, buttons=BUTTONS)


def film(base: Base, engine: Engine, plan: Plan, seed: int, name: str | None = None) -> Film:
    views = list[Any]()

    def watch(sight: telemetry.Sight) -> int:
        views.append(engine.picture())
        return plan.player(sight)

    played = telemetry.record(engine, plan.level, seed, watch, plan.steps, plan.hands, name)
    return film_of(base, played, views)


def film_of(base: Base, played: telemetry.Telemetry, views: Sequence[View]) -> Film:
    known = set(base.vocabulary.kinds)
    lacked = ([_WEAPON, *(x.label for x in own.sprites if x.name not in known)] for own in views)
    painted = [np.isin(np.asarray(x.labels), own) for x, own in zip(views, lacked, strict=True)]
    return Film(played, np.array([x.frame for x in views]), np.array(painted))


def training_films(base: Base, numbers: range, shows: Shows) -> list[Film]:
    films = []
    with closing(engine_for(SCENARIO, shows)) as engine:
        for number in numbers:
            plan = PLANS[_KINDS[number % len(_KINDS)]](number)
            with suppress(EngineCrash):
                plan = plan._replace(steps=min(plan.steps, _MOST_STEPS))
                films.append(film(base, engine, plan, number))
    return films


def moments(
    base: Base,
    films: Sequence[Film],
    names: Names,
    name: str = "MAP01",
    script: Script | None = None,
) -> Iterator[tuple[int, list[Film], Maps, Games]]:
    """Each step, with the films that last so long, and their games."""
    retelling = Retelling(base, [x.played for x in films], script)
    films, (lines, lists, *_) = [films[x] for x in retelling.order], retelling.replay.maps
    looks = (dress(x.played.header.level, name, names) for x in films)
    maps = joined([Maps(lines[:0], lists[:0], *(x[None] for x in own)) for own in looks])
    for step, games in retelling:
        yield step, films[: len(games.row)], maps._replace(lines=lines, lists=lists), games
