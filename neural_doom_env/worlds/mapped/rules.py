"""The numbers that are measured on recordings, and the names that a world knows."""

from typing import NamedTuple

import numpy as np

from neural_doom_env.support.storage import Record


class Rules(NamedTuple):
    """Those of one skill."""

    body: np.ndarray  # [BODY]: the player's. Its height and its step serve for monsters too
    thrusts: np.ndarray  # [MODES, BUTTON, THRUST]
    kinds: np.ndarray  # [KINDS, KIND]
    gains: np.ndarray  # [KINDS, 3, COUNTER], as `kernels.moves.gain` reads them
    ammo: np.ndarray  # [WEAPONS]: the counter that each one uses, or 0
    counters: np.ndarray  # [COUNTER], at the start


class Vocabulary(Record, frozen=True):
    """All that its recordings held. A map with anything else is refused."""

    kinds: tuple[str, ...]  # the engine's names. Kind 0 is an empty slot
    line_specials: tuple[int, ...]
    sector_specials: tuple[int, ...]
    skills: tuple[int, ...]
