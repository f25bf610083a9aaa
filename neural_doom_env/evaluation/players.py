"""Simple blind players. They test a world's mechanics where the collector's habits cannot help."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neural_doom_env.scenario import Scenario

# Observations, and each game's step in its episode [B] -> actions [B].
Player = Callable[[Any, np.ndarray], np.ndarray]

_WAIT, _FIRE, _LEFT, _RIGHT = (), ("ATTACK",), ("TURN_LEFT",), ("TURN_RIGHT",)
_AHEAD, _STEP_LEFT, _STEP_RIGHT = ("MOVE_FORWARD",), ("MOVE_LEFT",), ("MOVE_RIGHT",)

_LONGEST_HOLD = 24  # steps of one action in a random script

# Each player repeats its buttons for ever.
_SCRIPTS: dict[str, list[tuple[str, ...]]] = {
    "no-op": [_WAIT],
    "spin": [_LEFT],
    "hold fire": [_FIRE],
    "spin and shoot": [_RIGHT, _FIRE],
    "fast spin and shoot": [_LEFT, _LEFT, _LEFT, _FIRE],
    "sweep and shoot": [*[_LEFT, _LEFT, _FIRE] * 3, *[_RIGHT, _RIGHT, _FIRE] * 3],
    "walk ahead": [_AHEAD],
    "walk in circles": [_AHEAD, _AHEAD, _AHEAD, _LEFT],
    "wander": [*[_AHEAD] * 20, *[_RIGHT] * 8],
    "hug the wall": [_STEP_LEFT],
    "pace": [*[_STEP_LEFT] * 12, *[_STEP_RIGHT] * 12],
    "pace and shoot": [
        *[_STEP_LEFT, _STEP_LEFT, _FIRE] * 4,
        *[_STEP_RIGHT, _STEP_RIGHT, _FIRE] * 8,
    ],
}

# In a level, whoever stays at the start meets nobody.
_LEVEL_SCRIPTS: dict[str, list[tuple[str, ...]]] = {
    "no-op": [_WAIT],
    "spin": [_LEFT],
    "walk ahead": [_AHEAD],
    "advance and shoot": [_AHEAD, _AHEAD, (*_AHEAD, *_FIRE)],
    "wander and shoot": [*[_AHEAD] * 25, *[_LEFT, _FIRE] * 5],
}


def scripted_players(scenario: Scenario) -> dict[str, Player]:
    """The players whose buttons this scenario has."""
    return {
        name: _repeat(np.array([scenario.action(*buttons) for buttons in script]))
        for name, script in (_LEVEL_SCRIPTS if scenario.is_level else _SCRIPTS).items()
        if set(script) <= set(scenario.actions)
    }


def random_player(scenario: Scenario, seed: int) -> Player:
    rng = np.random.default_rng(seed)
    return lambda _, steps: rng.integers(len(scenario.actions), size=len(steps))


def random_scripts(scenario: Scenario, count: int, seed: int) -> dict[str, Player]:
    """Blind players that nobody chose, so that no world can be tuned for them."""
    rng, players = np.random.default_rng(seed), {}
    for number in range(1, count + 1):
        actions = rng.integers(len(scenario.actions), size=rng.integers(2, 6))
        holds = np.exp(rng.uniform(0, np.log(_LONGEST_HOLD + 1), len(actions))).astype(int)
        keys = ("+".join(scenario.actions[action]).lower() or "wait" for action in actions)
        name = ", ".join(f"{key} {hold}" for key, hold in zip(keys, holds, strict=True))
        players[f"{number}: {name}"] = _repeat(actions.repeat(holds))
    return players


def clumsy(player: Player, scenario: Scenario, share: float, seed: int) -> Player:
    """`player`, with this share of its actions random."""
    at_random, rng = random_player(scenario, seed), np.random.default_rng((seed, 1))
    return lambda seen, steps: np.where(
        rng.random(len(steps)) < share, at_random(seen, steps), player(seen, steps)
    )


def _repeat(actions: np.ndarray) -> Player:
    return lambda _, steps: actions[steps % len(actions)]
