"""How the players of a recording press their buttons: blindly, with slips, or with all of them."""

import itertools
from collections.abc import Iterator

import numpy as np

from neural_doom_env.data.telemetry import Hands, Player, Sight
from neural_doom_env.kernels.fields import BUTTON, BUTTONS, DELTAS, WEAPON_KEYS
from neural_doom_env.scenario import LEVELS, RANDOM_MAPS, Scenario

SCENARIO = LEVELS[RANDOM_MAPS]

_MOVERS = range(BUTTON.MOVE_FORWARD, WEAPON_KEYS.start)
_ERRAND_KEYS = (
    *((), ("ATTACK",), ("USE",), ("USE",), ("MOVE_BACKWARD",)),
    *(("MOVE_FORWARD",), ("MOVE_FORWARD",), ("MOVE_FORWARD", "USE")),
)
_SWEEP_KEYS = (
    *((), ("MOVE_LEFT",), ("MOVE_RIGHT",), ("TURN_LEFT", "ATTACK"), ("TURN_RIGHT", "ATTACK")),
    *[("TURN_LEFT",), ("TURN_RIGHT",)] * 3,
)


def blind(rng: np.random.Generator, scenario: Scenario = SCENARIO) -> Player:
    """A loop of a few actions or of many, each held for a while."""
    actions = rng.integers(len(scenario.actions), size=rng.choice([2, 3, 5, 50]))
    holds = np.exp(rng.uniform(0, rng.uniform(0.7, 3.2), len(actions))).astype(int)
    loop = itertools.cycle(actions.repeat(holds).tolist())
    return lambda _: next(loop)


def fumbling(rng: np.random.Generator) -> Player:
    """It walks to and fro, and tries whatever is before it."""
    actions = rng.choice([SCENARIO.action(*x) for x in _ERRAND_KEYS], 60)
    holds = np.exp(rng.uniform(0, 2.6, len(actions))).astype(int)
    loop = itertools.cycle(actions.repeat(holds).tolist())
    return lambda _: next(loop)


def sweeping(rng: np.random.Generator) -> Player:
    """It turns and fires in any rhythm, mostly after a step to take what lies under it."""
    moves = rng.choice([SCENARIO.action(*x) for x in _SWEEP_KEYS], rng.choice([1, 2, 3, 20]))
    actions = np.c_[moves, np.full_like(moves, SCENARIO.action("ATTACK"))]
    holds = np.exp(rng.uniform(0, (1.9, 1.2), actions.shape)).astype(int)
    loop = itertools.cycle(actions.repeat(holds.ravel()).tolist())
    own = itertools.chain([SCENARIO.action("MOVE_FORWARD")] * (rng.random() < 0.6), loop)
    return lambda _: next(own)


def erring(player: Player, rng: np.random.Generator, scenario: Scenario = SCENARIO) -> Player:
    """Now and then it holds any keys, or waits."""
    held, chance = list[int](), rng.choice([0, 0.01, 0.04])

    def act(sight: Sight) -> int:
        if not held and rng.random() < chance:
            action = int(rng.integers(len(scenario.actions)))
            held.extend([action] * rng.integers(1, 8) if rng.random() < 0.9 else [0] * 40)
        return held.pop() if held else player(sight)

    return act


def nimble(rng: np.random.Generator) -> Hands:
    """To a player's keys it adds running, changes of weapon and glances, and may turn by deltas."""
    runs, has_mouse, glances = rng.random(3) < (0.4, 0.4, 0.35)
    extras = _extras(rng, rng.choice([0.01, 0.05, 0.2]), glances)

    def press(keys: np.ndarray) -> np.ndarray:
        keys = keys + next(extras)
        keys[BUTTON.SPEED] = runs and (keys[BUTTON.MOVE_FORWARD] or rng.random() < 0.3)
        if has_mouse:
            turn = keys[BUTTON.TURN_RIGHT] - keys[BUTTON.TURN_LEFT]
            keys[BUTTON.TURN_LEFT_RIGHT_DELTA] = turn * rng.choice([1, 2, 2, 2, 3, 3, 8])
            keys[[BUTTON.TURN_LEFT, BUTTON.TURN_RIGHT]] = 0
        return keys

    return press


def _extras(rng: np.random.Generator, switches: float, glances: bool) -> Iterator[np.ndarray]:
    pitch = 0
    while True:
        keys, steps = np.zeros(len(BUTTONS), np.float32), rng.choice([1, 1, 1, 2, 5])
        if rng.random() < switches:
            keys[rng.choice([*WEAPON_KEYS, *WEAPON_KEYS[-2:]])] = 1
        if glances and rng.random() < 0.08:
            keys[BUTTON.LOOK_UP_DOWN_DELTA], steps = round(rng.normal(0, 5)) - pitch, 1
            pitch += int(keys[BUTTON.LOOK_UP_DOWN_DELTA])
        yield from [keys] * steps


def one_by_one(rng: np.random.Generator) -> Hands:
    """In place of a player's keys, mostly one button at a time: so each one's effect shows."""

    def presses() -> Iterator[np.ndarray]:
        while True:
            keys = np.zeros(len(BUTTONS), np.float32)
            for button in rng.choice(_MOVERS, rng.choice([0, 1, 1, 1, 1, 2, 3])):
                most = 70 if "MOVE" in BUTTONS[button] else 8
                keys[button] = rng.integers(-most, most + 1) if button in DELTAS else 1
            keys[[BUTTON.SPEED, BUTTON.STRAFE]] = rng.random(2) < 0.4
            yield from [keys] * rng.integers(1, 7)

    own = presses()
    return lambda _: next(own)
