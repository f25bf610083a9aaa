"""Frames of a level from as many different places as possible, for its art."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.kernels.level import LevelScene
from neural_doom_env.scenario import HEALTH, Scenario

_CAMERA = ("POSITION_X", "POSITION_Y", "CAMERA_POSITION_Z", "ANGLE")
_ALIKE = (96, 96, 64, 30)  # cameras this near each other see about the same
_CALM = 10  # steps after a change in a counter, in which a tint or a flash may show


class Views(NamedTuple):
    cameras: Tensor  # [N, 4]
    heights: Tensor  # [N, sectors, 2]
    frames: Tensor  # [N, H, W, 3] uint8
    labels: Tensor  # [N, H, W] uint8: 0 on a wall, 1 on a floor or ceiling, and more on an object

    def at(self, rows: Tensor | slice) -> "Views":
        return Views(*(x[rows] for x in self))

    @property
    def scene(self) -> LevelScene:
        return LevelScene(self.cameras, torch.zeros(len(self.cameras), 0, 5), self.heights)


def varied_views(episodes: Sequence[Episode], scenario: Scenario, most: int) -> Views:
    """Every place and direction gives one frame, a calm one if it can, before any gives two."""
    rng = np.random.default_rng(0)
    cameras = [x.variables(_CAMERA)[: x.header.frames] for x in episodes]
    changes = [np.diff(x.counters(scenario), axis=0, prepend=0) for x in episodes]
    unrest = np.concatenate(
        [
            np.convolve((change != 0) @ (1 + 9 * np.eye(3)[HEALTH]), np.ones(_CALM))[: len(camera)]
            for change, camera in zip(changes, cameras, strict=True)
        ]
    )
    spot = np.unique(np.concatenate(cameras) // _ALIKE, axis=0, return_inverse=True)[1].ravel()
    order = np.lexsort((rng.random(len(spot)), unrest, spot))
    turn = np.arange(len(order)) - np.searchsorted(spot[order], spot[order])
    chosen = order[np.argsort(turn + rng.random(len(order)))[:most]]

    screen, sectors = (scenario.height, scenario.width), episodes[0].heights().shape[1]
    views = Views(
        torch.from_numpy(np.concatenate(cameras)[chosen]),
        torch.empty(len(chosen), sectors, 2),
        torch.empty(len(chosen), *screen, 3, dtype=torch.uint8),
        torch.empty(len(chosen), *screen, dtype=torch.uint8),
    )
    views.cameras[:, 3].deg2rad_()
    for episode in episodes:
        own = np.flatnonzero((chosen >= 0) & (chosen < episode.header.frames))
        for table, read in zip(
            views[1:], (episode.heights, episode.frames, episode.labels), strict=True
        ):
            table[own] = torch.from_numpy(read()[chosen[own]])
        chosen = chosen - episode.header.frames
    return views
