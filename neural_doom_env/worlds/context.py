"""Real play that a user gives to start a world from, checked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from neural_doom_env.errors import UserError
from neural_doom_env.objects import COLUMNS, MOST_DETAILED
from neural_doom_env.scenario import COUNTERS, KILLS, MOST_COUNT, Scenario

_KEYS = ("frames", "actions", "variables", "kills", "poses", "objects")


class History(NamedTuple):
    frames: np.ndarray  # [T, H, W, 3]
    actions: np.ndarray  # [T - 1]
    counters: np.ndarray  # [T, 3 or more]
    poses: np.ndarray | None  # [T, 3]
    objects: np.ndarray | None  # [T, MOST_DETAILED, COLUMNS]


def checked_history(
    context: Mapping[str, Any], scenario: Scenario, at_start: list[int], reads: bool = True
) -> History:
    """Unless a world always `reads` the frames, the poses and the objects may stand for them."""
    draws = reads or not isinstance(context, Mapping) or "objects" not in context
    needed = _KEYS[:3] if draws else (*_KEYS[1:3], *_KEYS[4:])
    if not isinstance(context, Mapping) or not set(needed) <= set(context) <= set(_KEYS):
        *others, last = (key for key in _KEYS if key not in needed)
        raise UserError(
            f"context must be a dict of {', '.join(needed)} and, optionally, "
            f"{', '.join(others)} and {last}"
        )
    frames, actions, variables = (np.asarray(context.get(key, ())) for key in _KEYS[:3])
    screen = (scenario.height, scenario.width, 3)
    if draws and (frames.dtype != np.uint8 or frames.shape[1:] != screen or not len(frames)):
        raise UserError(
            f"context frames must be one or more uint8 screens of shape {screen}, "
            f"not {frames.dtype} of shape {frames.shape}"
        )
    count = len(frames) if draws else actions.size + 1
    if actions.shape != (count - 1,) or not np.isin(actions, range(len(scenario.actions))).all():
        raise UserError(
            f"context actions must be the {count - 1} valid actions between its {count} frames"
        )
    kills = np.asarray(context.get("kills", np.zeros(count)))
    poses = np.asarray(context.get("poses", np.zeros((count, 3))))
    rows = (count, MOST_DETAILED, len(COLUMNS))
    objects = np.asarray(context.get("objects", np.zeros(rows, np.int8)))
    for name, values, shape in (
        ("variables", variables, (count, len(scenario.variables))),
        ("kills", kills, (count,)),
        ("poses", poses, (count, 3)),
        ("objects", objects, rows),
    ):
        if values.shape != shape or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            raise UserError(
                f"context {name} must be numbers of shape {shape}, a row for each frame"
            )
    carried = np.tile(np.array([*at_start, 0, 0, 0], float), (count, 1))  # for the unobserved
    carried[:, KILLS] = kills
    carried[:, scenario.observed_counters] = variables
    counters, usual = carried[:, : len(at_start)], carried[:, : len(COUNTERS)]
    if scenario.is_doom and ((usual < 0).any() or (usual > MOST_COUNT).any()):
        raise UserError(f"context variables and kills cannot be negative, or over {MOST_COUNT:,}")
    if "objects" in context and "poses" not in context:
        raise UserError("context objects need the poses too")
    details = (
        x if name in context else None for name, x in (("poses", poses), ("objects", objects))
    )
    return History(frames, actions, counters.round() if scenario.is_doom else counters, *details)
