"""A batch of games, each on its own map; what is sensed in them; and what happens in a step.

Maps differ in size, so every table is padded with rows of zeros, which the kernels pass over. On a
GPU, the tables are tensors.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from neural_doom_env.game.maps.records import Map
from neural_doom_env.game.maps.things import NAMES, TYPES
from neural_doom_env.kernels import fields
from neural_doom_env.kernels.drawing.fields import PLANE, SIDE
from neural_doom_env.kernels.fields import (
    BODY,
    FOCUS,
    KEPT,
    KIND,
    LONG_AGO,
    MOVERS,
    OBJECT,
    PLAYER,
    SECTOR,
    TICS,
)
from neural_doom_env.kernels.launch import device_of, on_host, placed
from neural_doom_env.kernels.launchers import put_down_all
from neural_doom_env.objects import MONSTER
from neural_doom_env.worlds.mapped.layout import Layout
from neural_doom_env.worlds.mapped.rules import Rules

T = TypeVar("T", bound=tuple[Any, ...])

SPARE_SLOTS = 48  # for missiles. Each monster has one more, for what it drops


class Maps(NamedTuple):
    lines: np.ndarray  # [maps, L, LINE]
    lists: np.ndarray  # [maps, N] int32
    # These are empty if nothing is drawn.
    sides: np.ndarray = np.zeros((1, 0, 2, len(SIDE)), np.int16)  # [maps, L, 2, SIDE]
    planes: np.ndarray = np.zeros((1, 0, len(PLANE)), np.int16)  # [maps, S, PLANE]


class Games(NamedTuple):
    row: np.ndarray  # [B] int32: its map's, in `Maps`
    player: np.ndarray  # [B, PLAYER]
    counters: np.ndarray  # [B, COUNTER]
    kept: np.ndarray  # [B, KEPT]: when it last took each item that lasts
    objects: np.ndarray  # [B, slots, OBJECT]
    sectors: np.ndarray  # [B, S, SECTOR]
    spent: np.ndarray  # [B, L] uint8: the lines that the player has tried
    solids: np.ndarray  # [B, slots, 3]: scratch, which each step fills anew
    timers: np.ndarray  # [B, arrivals, TIMER]: a script's
    tallies: np.ndarray  # [B, variables]: those that only a script keeps


class Senses(NamedTuple):
    """Codes are int32, and a token that stands for nothing has a slot or a sector of -1."""

    player_codes: np.ndarray  # [B, PLAYER_CODES]
    player_numbers: np.ndarray  # [B, PLAYER_SCALES + KEPT_FOR * KEPT]
    focus: np.ndarray  # [B, FOCUS]: slots
    object_codes: np.ndarray  # [B, FOCUS, OBJECT_CODES]
    object_numbers: np.ndarray  # [B, FOCUS, OBJECT_SCALES + OBJECT_FLAGS]
    movers: np.ndarray  # [B, MOVERS]: sectors
    mover_codes: np.ndarray  # [B, MOVERS, MOVER_CODES]
    mover_numbers: np.ndarray  # [B, MOVERS, TARGETS + KEPT]
    scratch: np.ndarray  # [B, FOCUS]
    # Only a script reads these.
    player_places: np.ndarray  # [B, 3]: x, y, and the steps since the start
    object_places: np.ndarray  # [B, FOCUS, 3]: x, y, and its lives


class Events(NamedTuple):
    player: np.ndarray  # [B, 1, PLAYER_EVENT]
    objects: np.ndarray  # [B, FOCUS, OBJECT_EVENT]
    shifts: np.ndarray  # [B, MOVERS, SHIFT]


def blank_senses(games: int) -> Senses:
    def codes(*shape: int) -> np.ndarray:
        return np.zeros((games, *shape), np.int32)

    def numbers(*shape: int) -> np.ndarray:
        return np.zeros((games, *shape), np.float32)

    return Senses(
        codes(len(fields.PLAYER_CODES)),
        numbers(len(fields.PLAYER_SCALES) + len(fields.KEPT_FOR) * KEPT),
        codes(FOCUS).astype(int),
        codes(FOCUS, len(fields.OBJECT_CODES)),
        numbers(FOCUS, len(fields.OBJECT_SCALES) + len(fields.OBJECT_FLAGS)),
        codes(MOVERS).astype(int),
        codes(MOVERS, len(fields.MOVER_CODES)),
        numbers(MOVERS, fields.TARGETS + KEPT),
        numbers(FOCUS),
        numbers(3),
        numbers(FOCUS, 3),
    )


def blank_events(games: int) -> Events:
    shapes = (1, len(fields.PLAYER_EVENT)), (FOCUS, len(fields.OBJECT_EVENT)), (MOVERS, 2)
    return Events(*(np.zeros((games, *shape), np.float32) for shape in shapes))


def things_at(level: Map, skill: int) -> list[tuple[str, Any]]:
    """Those that a single player meets, each with its kind's name or else its number."""
    there = (x for x in level.things if x.single and getattr(x, f"skill{skill}"))
    return [(NAMES.get(x.type, str(x.type)), x) for x in there if x.type not in _UNLISTED]


# The real game lists none of these among its objects. The numbers are other players' starts.
_UNLISTED = {*(TYPES[x] for x in ("Player", "TeleportDest", "Gibs")), 2, 3, 4, 11}


def begin(
    level: Map, layout: Layout, skill: int, rules: Rules, kinds: Sequence[str], late_tics: int
) -> Games:
    """A batch of one."""
    start = next(x for x in reversed(level.things) if x.type == TYPES["Player"])
    placed = [(kinds.index(name), x) for name, x in things_at(level, skill)] + [(0, start)]
    objects = np.zeros((len(placed), len(OBJECT)), np.float32)
    known = [OBJECT.kind, OBJECT.x, OBJECT.y, OBJECT.angle, OBJECT.ambush]
    objects[:, known] = [(n, x.x, x.y, np.radians(x.angle % 360), x.ambush) for n, x in placed]
    objects[:, OBJECT.id] = np.arange(len(objects))
    put_down_all(*layout, objects)
    traits = rules.kinds[objects[:, OBJECT.kind].astype(int)]
    hangs, is_monster = traits[:, KIND.hangs], traits[:, KIND.group] == MONSTER
    ceilings = layout.sectors[objects[:, OBJECT.sector].astype(int), SECTOR.ceiling]
    objects[:, OBJECT.z] = np.where(hangs, ceilings - hangs, objects[:, OBJECT.z])
    objects[is_monster, OBJECT.home_kind : OBJECT.lives] = objects[is_monster][:, known[:4]]

    roomy = np.pad(objects[:-1], ((0, SPARE_SLOTS + is_monster.sum()), (0, 0)))
    games = one_game(layout, rules, roomy, late_tics)
    games.player[0, : PLAYER.vx] = objects[-1, OBJECT.x : OBJECT.slope]
    return games


def one_game(layout: Layout, rules: Rules, objects: np.ndarray, late_tics: int) -> Games:
    """At its first step, which is so many tics after its map's, but for the player's place."""
    player = np.zeros(len(PLAYER), np.float32)
    player[[PLAYER.now, PLAYER.next_id]] = LONG_AGO + round(late_tics / TICS), len(objects)
    player[PLAYER.lag] = late_tics - TICS * round(late_tics / TICS)
    player[PLAYER.frozen] = rules.body[BODY.spawn_tics] - late_tics
    own = player, rules.counters, np.zeros(KEPT, np.float32), objects, layout.sectors
    blank = (np.zeros(x, np.float32) for x in ((len(objects), 3), (0, 2), 0))
    spent = np.zeros(len(layout.lines), np.uint8)
    return Games(*(np.array(x)[None] for x in (np.int32(0), *own, spent, *blank)))


def rows_of(tables: T, rows: Any) -> T:
    return type(tables)(*(x[rows] for x in tables))


def joined(batches: Sequence[T]) -> T:
    """One after another, padded alike."""

    def join(parts: Sequence[np.ndarray]) -> np.ndarray:
        shape = tuple(map(max, zip(*(x.shape[1:] for x in parts), strict=True)))
        return np.concatenate([_padded(x, shape) for x in parts])

    return type(batches[0])(*map(join, zip(*batches, strict=True)))


def with_rows(tables: T, rows: Any, new: T) -> T:
    """Written in place, unless a table must grow to hold them."""

    def write(old: Any, part: np.ndarray) -> Any:
        shape, device = tuple(map(max, old.shape[1:], part.shape[1:])), device_of(old)
        table = old if old.shape[1:] == shape else placed(_padded(on_host(old), shape), device)
        table[rows] = placed(_padded(part, shape), device)
        return table

    return type(tables)(*map(write, tables, new))


def widened(tables: T, others: T) -> T:
    """With room for any row of the `others`."""
    if all(x.shape[1:] == y.shape[1:] for x, y in zip(tables, others, strict=True)):
        return tables
    return with_rows(tables, slice(0), on_host(rows_of(others, slice(0))))


def _padded(table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if table.shape[1:] == shape:
        return table
    grown = np.zeros((len(table), *shape), table.dtype)
    grown[tuple(map(slice, table.shape))] = table
    return grown
