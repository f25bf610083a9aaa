"""A scripted player who sees `obs_type="state"`: it shoots monsters, fetches items and dodges."""

import numpy as np

from neural_doom_env.evaluation.players import Player
from neural_doom_env.objects import DISTANCE_UNIT, MEASURES
from neural_doom_env.scenario import Scenario

_AIM, _STEER = 0.035, 0.2  # sines of the bearings within which it fires, and walks
_WIDTH = 22  # in map units: a target this near the line of fire is hit at any distance
_DANGER, _WARNING = 70, 450  # a missile that will pass this near is dodged from this far


def seeker(scenario: Scenario) -> Player:
    def press(*buttons: str) -> int | None:
        return next(filter(None, (scenario.nearest_action([x]) for x in buttons)), None)

    fire, ahead = press("ATTACK"), press("MOVE_FORWARD")
    aim = press("TURN_RIGHT", "MOVE_RIGHT"), press("TURN_LEFT", "MOVE_LEFT")
    dodge = press("MOVE_RIGHT"), press("MOVE_LEFT")

    def choose(rows: np.ndarray) -> int | None:
        """Rows of MEASURES, nearest first."""
        monster, item, missile, forward, left, cos, sin, comes, crosses = rows.T
        distance, left = DISTANCE_UNIT * np.hypot(forward, left), DISTANCE_UNIT * left
        near = (
            (missile > 0)
            & (comes > 0)
            & (distance < _WARNING)
            & (abs(distance * crosses) < _DANGER)
        )
        if dodge[0] and near.any():
            return dodge[int(crosses[near][0] > 0)]
        if fire and monster.any():
            lined_up = (monster > 0) & (cos > 0) & ((abs(sin) < _AIM) | (abs(left) < _WIDTH))
            return fire if lined_up.any() else aim[int(sin[monster > 0][0] > 0)]
        if ahead and item.any():
            target = item.argmax()
            on_course = cos[target] > 0 and abs(sin[target]) < _STEER
            return ahead if on_course else aim[int(sin[target] > 0)]
        return None

    def act(states: np.ndarray, _: np.ndarray) -> np.ndarray:
        games = states[:, 3:].reshape(len(states), -1, len(MEASURES))
        return np.array([choose(rows) or scenario.action() for rows in games])

    return act
