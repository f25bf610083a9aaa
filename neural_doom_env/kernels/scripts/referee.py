"""What a script makes of a step: its reward, its own variables, and whether the episode ends.

The reward and the variables are its "tallies". They change by a weighted sum of what was sampled,
such as kills, pickups and the way walked. What that leaves over is one class with the ending, so
a goal's reward comes in the step that ends the episode.

A step's `moment` is the player's STANDING before and after it; the steps since the start and since
the last shot; and of each of the K kinds that play a part, how many ended and how many are left.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from neural_doom_env.kernels.bodies import Crowd
from neural_doom_env.kernels.cache import inner, unordered, whole
from neural_doom_env.kernels.episodes import note_standing
from neural_doom_env.kernels.fields import LONG_AGO, OBJECT, PLAYER, STANDING, columns
from neural_doom_env.kernels.places import AGE_UNIT, PLACE_FEATURES, describe_place

_AFTER, _AGE, _SHOT, ENDS = len(STANDING), *range(2 * len(STANDING), 2 * len(STANDING) + 3)
# What a tally may pay for. The change of each part of the standing follows, and then the ends.
_EVENT = columns("ending death step kills harm healing armor spent found")
_MOVES = len(_EVENT)
EVENTS = _MOVES + STANDING.health  # before the ends

_SCALES = (8.0, 50.0, 8.0)  # of kills, health and ammo
_DRY_STEPS = 32  # a flag for each since the last shot, so that what is due stays due
_FIRST_FLAG, _FLAG = len(_SCALES) + PLACE_FEATURES, 4
FEATURES = _FIRST_FLAG + _DRY_STEPS  # before two flags for each kind
_FAINTEST = -4.6  # log chance. A script is mostly sure, so less is the referee's own doubt


class Ruling(NamedTuple):
    """A referee's tables. Each layer is [1 + inputs, outputs], with its bias first."""

    roles: np.ndarray  # [KINDS] int32: each kind's place among the K, or -1
    box: np.ndarray
    layers: tuple[np.ndarray, ...]
    weights: np.ndarray  # [EVENTS + K, tallies]
    options: np.ndarray  # [outcomes, 1 + tallies]: whether it ends, and what is left over of each


@inner
def note_moment(crowd: Crowd, counters: Any, roles: Any, moment: Any) -> None:
    (objects, player), kinds = crowd[:2], (len(moment) - ENDS) // 2
    moment[:], now = 0, player[PLAYER.now]
    for column in range(_AFTER):
        moment[column] = player[PLAYER.stood_x + column]
    note_standing(player, counters, moment[_AFTER:])
    moment[_AGE], moment[_SHOT] = now - LONG_AGO, now - player[PLAYER.shot_at]
    for slot in range(len(objects)):
        own = objects[slot]
        role, last_role = roles[whole(own[OBJECT.kind])], roles[whole(own[OBJECT.was])]
        if role >= 0:
            moment[ENDS + kinds + role] += 1
        if last_role >= 0 and own[OBJECT.born_at] == now:
            moment[ENDS + last_role] += 1


@inner
def describe(moment: Any, box: Any, features: Any) -> None:
    """Fill `features` [FEATURES + 2 * K], which the referee's network is told."""
    after, kinds, ammo = moment[_AFTER:], (len(moment) - ENDS) // 2, 0.0
    for column in range(STANDING.bullets, _AFTER):
        ammo += after[column]
    numbers = 1.0 * after[STANDING.kills], 1.0 * after[STANDING.health], ammo
    for number in range(len(_SCALES)):
        features[number] = numbers[number] / (abs(numbers[number]) + _SCALES[number])
    age, own = moment[_AGE] / AGE_UNIT, features[len(_SCALES) :]
    describe_place(after[STANDING.x], after[STANDING.y], age, box, own)
    dry = moment[_SHOT] * (ammo == 0 and moment[_SHOT] <= moment[_AGE])
    for step in range(_DRY_STEPS):
        features[_FIRST_FLAG + step] = _FLAG * (dry > step)
    for kind in range(kinds):
        features[FEATURES + kind] = _FLAG * (moment[ENDS + kind] > 0)
        features[FEATURES + kinds + kind] = _FLAG * (moment[ENDS + kinds + kind] == 0)


@inner
def count_events(moment: Any, ending: float, events: Any) -> None:
    """Fill `events` [EVENTS + K], given whether the script itself ends the episode."""
    before, after = moment, moment[_AFTER:]
    events[:_MOVES], health = 0, after[STANDING.health] - before[STANDING.health]
    events[_EVENT.ending], events[_EVENT.step] = ending, 1
    events[_EVENT.death] = after[STANDING.health] <= 0
    events[_EVENT.kills] = after[STANDING.kills] - before[STANDING.kills]
    events[_EVENT.harm], events[_EVENT.healing] = min(health, 0), max(health, 0)
    events[_EVENT.armor] = max(after[STANDING.armor] - before[STANDING.armor], 0)
    for ammo in range(STANDING.bullets, _AFTER):
        events[_EVENT.spent] += min(after[ammo] - before[ammo], 0)
        events[_EVENT.found] += max(after[ammo] - before[ammo], 0)
    for column in range(STANDING.health):
        events[_MOVES + column] = after[column] - before[column]
    for kind in range((len(moment) - ENDS) // 2):
        events[EVENTS + kind] = moment[ENDS + kind]


@unordered
def _add_product(layer: Any, x: Any, least: float, out: Any) -> None:
    for row in range(len(layer)):
        given = max(x[row - 1], np.float32(least)) if row else np.float32(1)
        for column in range(layer.shape[1] if given else 0):
            out[column] += given * layer[row, column]


@inner
def weigh_outcomes(layers: Any, features: Any, x: Any, hidden: Any, logits: Any) -> None:
    """The referee's network. It is so small that one thread runs it for one game."""
    x[:], hidden[:], logits[:] = 0, 0, 0
    _add_product(layers[0], features, -1e9, x)
    _add_product(layers[1], x, -1e9, hidden)
    _add_product(layers[2], hidden, 0.0, x)
    _add_product(layers[3], x, -1e9, logits)
    most, total = logits[0], 0.0
    for outcome in range(len(logits)):
        most = max(most, logits[outcome])
    for outcome in range(len(logits)):
        total += math.exp(logits[outcome] - most)
    least = min(most + math.log(total) + _FAINTEST, most)
    for outcome in range(len(logits)):
        logits[outcome] -= 1e3 * (logits[outcome] < least)
