"""An env's action space: its scenario's actions, or its buttons as ViZDoom's env has them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from neural_doom_env.buttons import DELTAS, actions_of, buttons_of, presses
from neural_doom_env.envs.extras import Extras
from neural_doom_env.errors import UserError
from neural_doom_env.scenario import Scenario

_FLOAT, _MOST_DELTA = np.finfo(np.float32), 2**15


def on_host(values: Any) -> np.ndarray:
    on_device = hasattr(values, "__cuda_array_interface__") or hasattr(values, "cpu")
    try:
        return np.asarray(values.tolist() if on_device else values)
    except ValueError:  # ragged
        return np.asarray(None)


class Controls:
    """Unless it `is_discrete`, a checked action is a row of numbers: its deltas, and then its
    binary buttons or the number of their combination. Such a row is itself an action."""

    space: Any

    def __init__(self, scenario: Scenario, most: int | None, extras: Extras) -> None:
        buttons = buttons_of(scenario.actions)
        is_continuous = most == 0 if extras.is_continuous is None else extras.is_continuous
        self.deltas = [x for x in buttons if x in DELTAS]
        self.keys = [x for x in buttons if x not in DELTAS]
        self.is_discrete = most != 0 and not (is_continuous and self.deltas)
        self.space, self._combinations = spaces.Discrete(len(scenario.actions)), None
        if self.is_discrete:
            return
        if self.deltas and not is_continuous:
            raise UserError("with max_buttons_pressed=0, deltas are continuous")
        count = len(self.keys)
        keys: Any = (
            spaces.MultiBinary(count or 1)
            if extras.is_multi_binary
            else spaces.MultiDiscrete([2] * count)
        )
        if most != 0 and count:
            self._combinations = np.array(presses(self.keys, actions_of(self.keys, most or 1)))
            keys = spaces.Discrete(len(self._combinations))
        deltas = spaces.Box(_FLOAT.min, _FLOAT.max, (len(self.deltas),))
        both = spaces.Dict(binary=keys, continuous=deltas)
        self.space = both if self.deltas and count else keys if count else deltas

    def check(self, actions: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
        if self.is_discrete:
            array, count = on_host(actions), int(self.space.n)
            if (
                array.shape != shape
                or array.dtype.kind not in "iu"
                or ((array < 0) | (array >= count)).any()
            ):
                wanted = (
                    f"actions must be integers of shape {shape}"
                    if shape
                    else "action must be an integer"
                )
                raise UserError(f"{wanted} from 0 to {count - 1}, not {actions!r}")
            return array.astype(np.int64)
        rows, first = self._rows(actions, shape), len(self.deltas)
        has_numbers = self._combinations is not None
        width = first + (1 if has_numbers else len(self.keys))
        options = 2 if self._combinations is None else len(self._combinations)
        if (
            rows.shape != (*shape, width)
            or rows.dtype.kind not in "biuf"
            or not np.isfinite(rows).all()
            or ((keys := rows[..., first:] / 1) != keys.round() % options).any()
        ):
            each = f"each of {shape[0]} actions" if shape else "action"
            raise UserError(f"{each} must be in {self.space}, and these are not: {actions!r}")
        return rows.astype(float).clip(-_MOST_DELTA, _MOST_DELTA).astype(np.float32)

    def _rows(self, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
        if not (isinstance(actions, Mapping) and set(actions) == {"binary", "continuous"}):
            return on_host(actions)
        deltas, keys = (on_host(actions[x]) for x in ("continuous", "binary"))
        keys = keys if self._combinations is None else keys[..., None]
        fits = deltas.shape == (*shape, len(self.deltas)) and keys.shape[:-1] == shape and keys.ndim
        return np.concatenate([deltas, keys], -1) if fits else np.asarray(None)

    def in_space(self, checked: np.ndarray) -> Any:
        """As Gymnasium would split a batch."""
        if not isinstance(self.space, spaces.Dict):
            return checked
        deltas, keys = np.split(checked, [len(self.deltas)], -1)
        return {
            "continuous": deltas,
            "binary": keys if self._combinations is None else keys[..., 0],
        }

    def presses(self, checked: np.ndarray, buttons: Sequence[str]) -> np.ndarray:
        """The value of each of those buttons [..., buttons]."""
        deltas, keys = np.split(checked, [len(self.deltas)], -1)
        if self._combinations is not None:
            keys = self._combinations[keys[..., 0].astype(int)]
        values = np.zeros((*checked.shape[:-1], len(buttons)), np.float32)
        values[..., [*map(buttons.index, self.deltas + self.keys)]] = np.concatenate(
            [deltas, keys], -1
        )
        return values
