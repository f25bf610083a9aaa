"""A scripted player of a level: it walks along a way, opens what blocks it, and shoots monsters."""

import numpy as np

from neural_doom_env.kernels.geometry import Ground
from neural_doom_env.kernels.launchers import in_sight
from neural_doom_env.scenario import Scenario

_HEIGHT, _WIDTH = 56, 18  # in map units
_LOOK_AHEAD, _WINDOW = 44, 12  # map units, and points of the way
_TURN = np.radians(7)  # the least that a step can turn
_SIDES = ("RIGHT", "LEFT")


def bearing(pose: np.ndarray, target: np.ndarray) -> float:
    """In radians to the left, for a `pose` as in `info`."""
    x, y = target[:2] - pose[:2]
    return float((np.arctan2(y, x) - np.radians(pose[2]) + np.pi) % (2 * np.pi) - np.pi)


def seen_from(ground: Ground, place: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which bodies at `others` [N, 3] one at (x, y, z) can see."""
    seen = np.zeros(len(others), bool)
    in_sight(ground, _HEIGHT, place.astype(float), others.astype(float, "C"), seen)
    return seen


def target_among(pose: np.ndarray, monsters: np.ndarray, reach: float) -> np.ndarray | None:
    """Of `monsters` [N, 3], one that is near and needs little turning."""
    distances = np.hypot(*(monsters[:, :2] - pose[:2]).T)
    near = np.flatnonzero(distances < reach)
    efforts = [distances[n] * (1 + abs(bearing(pose, monsters[n]))) for n in near]
    return monsters[near[np.argmin(efforts)]] if efforts else None


class Pilot:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._turning = scenario, False
        self._since_shot = self._ammo = 0
        self._can_turn = bool(scenario.nearest_action(["TURN_LEFT"]))
        self.follow(np.zeros((0, 2)))

    def press(self, *buttons: str) -> int:
        self._turning = any(button.startswith("TURN") for button in buttons)
        return self._scenario.nearest_action(buttons)

    def face(self, off: float) -> int | None:
        """A turn, unless it would overshoot. A held key turns twice as fast."""
        if abs(off) < _TURN * (1.4 if self._turning else 0.6):
            return None
        return self.press(f"TURN_{_SIDES[off > 0]}")

    def follow(self, way: np.ndarray) -> None:
        """Places [N, 2], a body's width apart at most."""
        self.way, self.stuck = way, 0  # steps without progress

    def walk(self, pose: np.ndarray) -> int:
        """It drops the points that it has passed, but for the last."""
        passed = int(np.hypot(*(self.way[:_WINDOW] - pose[:2]).T).argmin())
        self.way, self.stuck = self.way[passed:], 0 if passed else self.stuck + 1
        beyond = np.hypot(*(self.way[:_WINDOW] - pose[:2]).T) > _LOOK_AHEAD
        off = bearing(pose, self.way[beyond.argmax() if beyond.any() else len(beyond) - 1])
        side = _SIDES[off > 0]
        if abs(off) > 5 * _TURN or (self.stuck > 2 and abs(off) > 2 * _TURN):
            return self.press(f"TURN_{side}")
        if self.stuck % 10 == 4:  # a second press would shut a door that is opening
            return self.press("MOVE_FORWARD", "USE")
        if self.stuck % 10 == 9:
            return self.press("MOVE_FORWARD", f"MOVE_{_SIDES[self.stuck // 10 % 2]}")
        return self.press(
            "MOVE_FORWARD", f"TURN_{side}" if abs(off) > _TURN * (1 + self._turning / 2) else ""
        )

    def fight(self, pose: np.ndarray, monster: np.ndarray, ammo: int) -> int:
        """At a distance it lets go between shots, since a held trigger scatters them."""
        self._since_shot, self._ammo = 0 if ammo < self._ammo else self._since_shot + 1, ammo
        off, distance = bearing(pose, monster), np.hypot(*(monster[:2] - pose[:2]))
        side = _SIDES[off > 0]
        fire = "ATTACK" if distance < 200 or self._since_shot > 2 else ""
        if abs(off) * distance < _WIDTH:
            return self.press(fire, "MOVE_BACKWARD" if distance < 64 else "")
        is_close = abs(off) * distance < 1.5 * _WIDTH
        if abs(off) > 0.6 * _TURN and self._can_turn:
            return self.face(off) or self.press(fire if is_close else "")
        return self.press(f"MOVE_{side}", fire if is_close else "")
