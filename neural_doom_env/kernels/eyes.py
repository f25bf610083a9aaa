"""The height of Doom's camera, which bobs with the pace and sags after a step or a fall.

Only pictures depend on it. PLAYER.eye is how far it is over its usual height.
"""

import math
from typing import Any

from neural_doom_env.kernels.cache import inner
from neural_doom_env.kernels.fields import LONG_AGO, PLAYER, TICS

EYE = 41
MOST_BOB = 16
_PERIOD = 20  # tics
_HARD_LANDING = -8


@inner
def bob_eyes(player: Any, tic: int) -> None:
    """Before the move of this tic of the step."""
    sag, rise = player[PLAYER.sag] + player[PLAYER.rise], player[PLAYER.rise]
    if sag < -EYE / 2:
        sag, rise = -EYE / 2, max(rise, 1e-3)
    player[PLAYER.sag], player[PLAYER.rise] = min(sag, 0), (rise + 0.25) * (sag < 0)
    player[PLAYER.bob] = min((player[PLAYER.vx] ** 2 + player[PLAYER.vy] ** 2) / 4, MOST_BOB)
    time = TICS * (player[PLAYER.now] - LONG_AGO - 1) + tic + 1 + player[PLAYER.lag]
    bob = player[PLAYER.bob] / 2 * math.sin(2 * math.pi * time / _PERIOD)
    player[PLAYER.eye] = player[PLAYER.sag] + bob


@inner
def jolt_eyes(player: Any, z: float, vz: float) -> None:
    """After it, given where the player was and how fast it fell. The camera is a tic behind."""
    player[PLAYER.eye] -= player[PLAYER.z] - z
    if player[PLAYER.z] > z:
        player[PLAYER.sag] -= player[PLAYER.z] - z
        player[PLAYER.rise] = -player[PLAYER.sag] / 8
    elif vz < _HARD_LANDING and player[PLAYER.vz] == 0:
        player[PLAYER.rise] = vz / 8
