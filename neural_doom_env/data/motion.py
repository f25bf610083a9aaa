"""How the player turned and moved in an episode. Used in training only."""

import numpy as np

from neural_doom_env.data.episode import Episode
from neural_doom_env.model.bearings import FULL_TURN


def headings(episode: Episode) -> np.ndarray:
    """[steps + 1]: how far the player has turned since the first frame."""
    angle = episode.variables(("ANGLE",))[:, 0].astype(np.float64)
    return np.round((angle - angle[0]) / 360 * FULL_TURN).astype(np.int64) % FULL_TURN


def at_home(episode: Episode) -> np.ndarray:
    """[steps + 1] bool: whether the player stands where the episode began."""
    position = episode.variables(("POSITION_X", "POSITION_Y"))
    return (np.abs(position - position[0]) < 0.5).all(1)
