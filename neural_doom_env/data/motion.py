"""How the player turned and moved in an episode. Used in training only."""

import numpy as np

from neural_doom_env.data.episode import Episode
from neural_doom_env.model.legacy.bearings import from_degrees


def headings(episode: Episode, on_map: bool = False) -> np.ndarray:
    """[steps + 1]: the player's direction on the map, or the turn since the first frame."""
    angle = episode.variables(("ANGLE",))[:, 0].astype(np.float64)
    return from_degrees(angle if on_map else angle - angle[0])


def at_home(episode: Episode) -> np.ndarray:
    """[steps + 1] bool: whether the player stands where the episode began."""
    position = episode.variables(("POSITION_X", "POSITION_Y"))
    return (np.abs(position - position[0]) < 0.5).all(1)
