"""Real moments in mid-game, for `start="recorded"`. They are kept beside a game's agents."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from neural_doom_env.errors import UserError
from neural_doom_env.kernels.fields import COUNTER, WEAPONS
from neural_doom_env.objects import COLUMNS, MOST_DETAILED, X
from neural_doom_env.support.storage import write_bytes

MOMENTS_FILE = "moments.safetensors"

_VERSION, _MOST = {"format_version": "1"}, 1024


class Moments(NamedTuple):
    """As `info` has them with details, in float32."""

    poses: np.ndarray  # [N, 3]
    counters: np.ndarray  # [N, COUNTER]
    objects: np.ndarray  # [N, MOST_DETAILED or fewer, COLUMNS]

    def save(self, folder: Path) -> None:
        write_bytes(folder / MOMENTS_FILE, safetensors.numpy.save(self._asdict(), _VERSION))


def load_moments(folder: Path) -> Moments | None:
    if not (path := folder / MOMENTS_FILE).exists():
        return None
    try:
        with safe_open(path, "numpy") as file:
            count, rows, _ = file.get_slice("objects").get_shape()
            shapes = [file.get_slice(x).get_shape() for x in Moments._fields]
            wanted = [[count, 3], [count, len(COUNTER)], [count, rows, len(COLUMNS)]]
            if file.metadata() != _VERSION:
                raise ValueError("it has another format, which a newer release may know")
            if shapes != wanted or not 0 < count <= _MOST or rows > MOST_DETAILED:
                raise ValueError("its tables have other shapes")
            own = Moments(*(file.get_tensor(x).astype(np.float32) for x in Moments._fields))
        places = np.r_[own.poses.ravel(), own.objects[..., X:].ravel()]
        fits = (own.counters >= 0) & (own.counters < 2**24), abs(places) < 2**15
        if not all(x.all() for x in fits) or own.counters[:, COUNTER.weapon].max() >= WEAPONS:
            raise ValueError("its numbers are out of range")
    except (SafetensorError, TypeError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}") from None
    return own
