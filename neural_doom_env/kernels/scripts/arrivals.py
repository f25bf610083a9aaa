"""What a script brings into a game: objects that come back or come by the clock, and counters that
refill. Every chance and place is counted in recordings."""

import math
from typing import Any, NamedTuple

import numpy as np

from neural_doom_env.kernels.bodies import Crowd, is_crowded, radius_of, trait
from neural_doom_env.kernels.cache import inner, whole
from neural_doom_env.kernels.fields import FAR, KIND, OBJECT, PLAYER, columns
from neural_doom_env.kernels.geometry import Ground
from neural_doom_env.kernels.luck import luck
from neural_doom_env.kernels.moves import is_free, put_down
from neural_doom_env.objects import MISSILE, MONSTER

TIMER = columns("count since")  # of a kind's arrivals by the clock
COUNTS, WAITS = 8, 128  # values of each that are told apart
_FIRST_PLACE, _PLACES = 2**21, 64  # of luck: past the frames', and for each timer or slot
_TRIES, _MOST_AT_ONCE = 6, 8
_RESERVED = 16  # slots, for missiles


class Arrivals(NamedTuple):
    """A row for each of the A kinds that arrive."""

    rows: np.ndarray  # [KINDS] int32: each kind's, or -1
    kinds: np.ndarray  # [A] int32
    timers: np.ndarray  # [A, COUNTS, WAITS]: the chance of one more, by its TIMER
    returns: np.ndarray  # [A, WAITS]: the chance that one comes back, by the steps since its end
    homing: np.ndarray  # [A]: the chance that it does so where it began
    places: np.ndarray  # [A, P, 3]: x, y and angle, of which one is drawn
    refills: np.ndarray  # [2, COUNTER]: what each gains in a step, and up to where


@inner
def bring_arrivals(
    ground: Ground, crowd: Crowd, counters: Any, timers: Any, arrivals: Any, seed: int, draw: int
) -> None:
    for counter in range(len(counters)):
        gain = arrivals.refills[0, counter] + luck(seed, draw, _FIRST_PLACE - 1 - counter)
        room = max(arrivals.refills[1, counter] - counters[counter], 0)
        counters[counter] += min(math.floor(gain), room) * (counters[0] > 0)
    for row in range(len(arrivals.kinds)):
        die = seed, draw, _FIRST_PLACE + _PLACES * row
        _run_timer(ground, crowd, arrivals, row, timers[row], die)
    for slot in range(len(crowd[0])):
        own = crowd[0][slot]
        if own[OBJECT.home_kind] and own[OBJECT.kind] != own[OBJECT.home_kind]:
            die = seed, draw, _FIRST_PLACE + _PLACES * (len(arrivals.kinds) + slot)
            _bring_back(ground, crowd, arrivals, own, die)


@inner
def _roll(die: Any, place: int) -> float:
    return luck(die[0], die[1], die[2] + place)


@inner
def _run_timer(ground: Ground, crowd: Crowd, arrivals: Any, row: int, timer: Any, die: Any) -> None:
    timer[TIMER.since] += 1
    for number in range(_MOST_AT_ONCE):
        count, since = min(timer[TIMER.count], COUNTS - 1), min(timer[TIMER.since], WAITS - 1)
        own = die[0], die[1], die[2] + number * (1 + _TRIES)
        if _roll(own, 0) >= arrivals.timers[row, whole(count), whole(since)]:
            return
        timer[TIMER.count], timer[TIMER.since] = timer[TIMER.count] + 1, 0
        _arrive_anywhere(ground, crowd, arrivals, row, 0.0, own)


@inner
def _bring_back(ground: Ground, crowd: Crowd, arrivals: Any, own: Any, die: Any) -> None:
    """`own` is what is left of it. If its place is taken, it tries again in the next step."""
    row, now = arrivals.rows[whole(own[OBJECT.home_kind])], crowd[1][PLAYER.now]
    if row < 0 or arrivals.returns[row, WAITS - 1] == 0:
        own[OBJECT.home_kind] *= own[OBJECT.kind] > 0  # a corpse may yet rise by Doom's own rule
        return
    own[OBJECT.ended_at] = own[OBJECT.ended_at] or now
    if _roll(die, 0) < arrivals.returns[row, whole(min(now - own[OBJECT.ended_at], WAITS - 1))]:
        kind, lives = arrivals.kinds[row], own[OBJECT.lives] + 1.0
        if _roll(die, 1 + _TRIES) < arrivals.homing[row]:
            has_come = _arrive(ground, crowd, kind, own[OBJECT.home_x : OBJECT.lives], lives)
        else:
            has_come = _arrive_anywhere(ground, crowd, arrivals, row, lives, die)
        if has_come:
            own[OBJECT.home_kind] = 0


@inner
def _arrive_anywhere(
    ground: Ground, crowd: Crowd, arrivals: Any, row: int, lives: float, die: Any
) -> bool:
    for attempt in range(_TRIES):
        place = arrivals.places[row, whole(_roll(die, 1 + attempt) * arrivals.places.shape[1])]
        if _arrive(ground, crowd, arrivals.kinds[row], place, lives):
            return True
    return False


@inner
def _arrive(ground: Ground, crowd: Crowd, kind: int, place: Any, lives: float) -> bool:
    """As if it had been one of the map's own things. Not if a body is in its way."""
    slot, player = _find_slot(crowd), crowd[1]
    if slot < 0:
        return False
    own = crowd[0][slot]
    for column in range(len(own)):
        own[column] = 0
    own[OBJECT.kind], own[OBJECT.x], own[OBJECT.y] = kind, place[0], place[1]
    put_down(ground, own)
    if radius_of(crowd, slot) > 0 and is_crowded(crowd, slot, 0.0, 0.0):
        own[OBJECT.kind] = 0
        return False
    own[OBJECT.angle], own[OBJECT.id], own[OBJECT.lives] = place[2], player[PLAYER.next_id], lives
    own[OBJECT.home_kind], own[OBJECT.home_x] = kind, place[0]
    own[OBJECT.home_y], own[OBJECT.home_angle] = place[1], place[2]
    player[PLAYER.next_id] += 1
    return True


@inner
def _find_slot(crowd: Crowd) -> int:
    """With too few free, that of the oldest item or corpse that was not there at the start. So a
    game with no end has no more objects than slots."""
    objects, free, first, oldest, least = crowd[0], 0, -1, -1, FAR**2
    for slot in range(len(objects)):
        own, group = objects[slot], trait(crowd, slot, KIND.group)
        if is_free(own, crowd[1][PLAYER.now]):
            free, first = free + 1, slot if first < 0 else first
        is_spare = own[OBJECT.kind] > 0 and group != MONSTER and group != MISSILE
        if is_spare and not own[OBJECT.ended_at] and len(objects) <= own[OBJECT.id] < least:
            oldest, least = slot, 1.0 * own[OBJECT.id]
    return first if free > _RESERVED else oldest
