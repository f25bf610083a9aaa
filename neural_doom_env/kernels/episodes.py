"""Around a game's step: its start, its reward, the return of the dead, and what it shows."""

import math
from typing import Any

from neural_doom_env.kernels.bodies import Crowd, is_crowded, place_of, trait
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import BODY, COUNTER, FAR, KIND, OBJECT, PLAYER, STANDING, TICS
from neural_doom_env.kernels.geometry import Ground
from neural_doom_env.kernels.launch import spread
from neural_doom_env.kernels.luck import luck
from neural_doom_env.kernels.moves import become, put_down
from neural_doom_env.objects import (
    COUNTER_UNIT,
    DISTANCE_UNIT,
    MEASURES,
    MONSTER,
    MOST_OBSERVED,
    SCENERY,
)

LAST_TICS = (1 + TICS) / 2  # an ending cuts its step short, at a tic that the base does not know
_ROW, _SHOWN = len(MEASURES), 3


@inner
def copy_row(row: Any, source: Any) -> None:
    """Any more than the `source` has is 0."""
    for column in spread(0, len(row)):
        row[column] = source[column] if column < len(source) else 0


@inner
def copy_rows(rows: Any, source: Any) -> None:
    for row in spread(0, len(rows)):
        for column in range(rows.shape[1]):
            rows[row, column] = source[row, column] if row < len(source) else 0


@inner
def note_standing(player: Any, counters: Any, standing: Any) -> None:
    standing[STANDING.x], standing[STANDING.y] = player[PLAYER.x], player[PLAYER.y]
    standing[STANDING.vx], standing[STANDING.vy] = player[PLAYER.vx], player[PLAYER.vy]
    for counter in range(len(counters)):
        standing[STANDING.health + counter] = counters[counter]


@inner
def reward_of(terms: Any, kills: float, died: bool, exits: bool, steps: int) -> float:
    tics = LAST_TICS if died or exits else TICS - terms.spare_tics * (steps == terms.last_step)
    ending = terms.death_reward * died + terms.exit_reward * exits
    return terms.kill_reward * kills + terms.tic_reward * tics + ending


@inner
def raise_the_dead(ground: Ground, crowd: Crowd, seed: int, draw: int) -> None:
    """At a skill where they return: to where they began, if there is room."""
    objects, player, _, body, _ = crowd
    for slot in range(len(objects) if body[BODY.return_chance] > 0 else 0):
        own, now = objects[slot], player[PLAYER.now]
        is_dead = own[OBJECT.home_kind] > 0 and trait(crowd, slot, KIND.group) == SCENERY
        is_due = is_dead and now - own[OBJECT.born_at] >= body[BODY.return_steps]
        if is_due and luck(seed, draw, -2 - slot) < body[BODY.return_chance]:
            corpse, (x, y, _) = own[OBJECT.kind], place_of(crowd, slot)
            own[OBJECT.kind] = own[OBJECT.home_kind]
            own[OBJECT.x], own[OBJECT.y] = own[OBJECT.home_x], own[OBJECT.home_y]
            put_down(ground, own)
            if is_crowded(crowd, slot, 0.0, 0.0):
                own[OBJECT.kind], own[OBJECT.x], own[OBJECT.y] = corpse, x, y
                put_down(ground, own)
            else:
                become(own, own[OBJECT.home_kind], now)
                own[OBJECT.angle], own[OBJECT.id] = own[OBJECT.home_angle], player[PLAYER.next_id]
                player[PLAYER.next_id] += 1


@inner
def observe(crowd: Crowd, counters: Any, ammo: int, shown: Any, state: Any) -> None:
    """Fill `shown` [COUNTERS] and `state` [STATE_SIZE]. `ammo` is its counter, or 0 for none."""
    objects, player = crowd[:2]
    shown[0], shown[1] = counters[ammo] * (ammo > 0), counters[COUNTER.kills]
    shown[2] = counters[COUNTER.health]
    for counter in range(_SHOWN):
        state[counter] = shown[counter] / COUNTER_UNIT

    # Until they are measured, the rows hold the nearest objects' distances and slots.
    last = _SHOWN + _ROW * (MOST_OBSERVED - 1)
    for row in range(_SHOWN, last + 1, _ROW):
        state[row], state[row + 1] = FAR**2, -1
    for slot in range(len(objects)):
        x, y, _ = place_of(crowd, slot)
        square, row = (x - player[PLAYER.x]) ** 2 + (y - player[PLAYER.y]) ** 2, last
        if square < state[last] and MONSTER <= trait(crowd, slot, KIND.group) < SCENERY:
            while row > _SHOWN and square < state[row - _ROW]:
                state[row], state[row + 1] = state[row - _ROW], state[row - _ROW + 1]
                row -= _ROW
            state[row], state[row + 1] = square, slot
    for row in range(_SHOWN, last + 1, _ROW):
        _measure(crowd, whole(state[row + 1]), state[row : row + _ROW])


@inner
def _measure(crowd: Crowd, slot: int, row: Any) -> None:
    for column in range(_ROW):
        row[column] = 0
    if slot < 0:
        return
    (x, y, _), player = place_of(crowd, slot), crowd[1]
    x, y = x - player[PLAYER.x], y - player[PLAYER.y]
    cos, sin = math.cos(player[PLAYER.angle]), math.sin(player[PLAYER.angle])
    ahead, left = x * cos + y * sin, y * cos - x * sin
    distance, angle = max(math.sqrt(x * x + y * y), 1e-12), crowd[0][slot, OBJECT.angle]
    row[whole(trait(crowd, slot, KIND.group)) - MONSTER] = 1
    row[3], row[4] = ahead / DISTANCE_UNIT, left / DISTANCE_UNIT
    row[5], row[6] = ahead / distance, left / distance
    row[7] = -(x * math.cos(angle) + y * math.sin(angle)) / distance
    row[8] = (y * math.cos(angle) - x * math.sin(angle)) / distance
