"""From ViZDoom's buttons to a world's discrete actions."""

import itertools
from collections.abc import Sequence

from neural_doom_env.errors import UserError, check_count

Action = tuple[str, ...]  # what it presses: "ATTACK", or with a value, "TURN_LEFT_RIGHT_DELTA=-2"

MOST_ACTIONS = 2**14

# The values that each analog button can have: degrees a tic, or Doom's walking and running speeds.
DELTAS = {
    "TURN_LEFT_RIGHT_DELTA": (-8, -2, 2, 8),
    "LOOK_UP_DOWN_DELTA": (-2, 2),
    "MOVE_FORWARD_BACKWARD_DELTA": (-25, 25, 50),
    "MOVE_LEFT_RIGHT_DELTA": (-24, 24),
    "MOVE_UP_DOWN_DELTA": (-24, 24),
}
# What stands in for a key, where a game has only the analog button.
STAND_INS = {
    "TURN_LEFT": "TURN_LEFT_RIGHT_DELTA=-2",
    "TURN_RIGHT": "TURN_LEFT_RIGHT_DELTA=2",
    "MOVE_BACKWARD": "MOVE_FORWARD_BACKWARD_DELTA=-25",
    "MOVE_FORWARD": "MOVE_FORWARD_BACKWARD_DELTA=25",
    "MOVE_LEFT": "MOVE_LEFT_RIGHT_DELTA=-24",
    "MOVE_RIGHT": "MOVE_LEFT_RIGHT_DELTA=24",
}


def actions_of(buttons: Sequence[str], most: int = 1) -> tuple[Action, ...]:
    """All ways to press up to `most` of a config's buttons, numbered as in ViZDoom's own env."""
    check_count("max_buttons_pressed", most)
    actions: list[Action] = [()]
    for button in reversed(buttons):
        presses = [f"{button}={x}" for x in DELTAS[button]] if button in DELTAS else [button]
        actions += [(x, *rest) for x in presses for rest in actions if len(rest) < most]
        if len(actions) > MOST_ACTIONS:
            raise UserError(
                f"a Discrete space has at most {MOST_ACTIONS:,} actions: press fewer buttons at "
                "once, or any number with max_buttons_pressed=0"
            )
    return tuple(actions)


def values_of(action: Action) -> dict[str, int]:
    """By button."""
    parts = (press.partition("=") for press in action)
    return {button: int(value or 1) for button, _, value in parts}


def buttons_of(actions: Sequence[Action]) -> list[str]:
    """In the config's order."""
    alone = [action for action in reversed(actions) if len(action) == 1]
    return list(dict.fromkeys(itertools.chain(*map(values_of, [*alone, *actions]))))


def presses(buttons: Sequence[str], actions: Sequence[Action]) -> list[list[int]]:
    """Each action as the engine takes it."""
    return [[values_of(action).get(button, 0) for button in buttons] for action in actions]
