"""The noise that a latent is sampled from."""

from typing import Any

import numpy as np
from numba import uint64

from neural_doom_env.kernels.cache import inlined, whole
from neural_doom_env.kernels.luck import luck

NORMALS = np.random.RandomState(0).randn(2**16).astype(np.float32)
_FIRST_PLACE = 2**20  # of the frames' luck: past all that the dynamics use


@inlined
def fill_noise(normals: Any, dice: Any, game: int, cell: int, noise: Any) -> None:
    """A cell's `noise` [C] is a run of the fixed `normals`, chosen by its game's luck."""
    uniform = luck(dice.seeds[game], dice.draws[game], _FIRST_PLACE + cell)
    own = normals[whole(uniform * (len(normals) - len(noise))) :]
    for channel in range(uint64(len(noise))):
        noise[channel] = own[channel] * dice.temperatures[game]
