"""A script at play: how its episodes start, and what it adds to each step of the base."""

from typing import NamedTuple

import numpy as np
import torch

from neural_doom_env.kernels.fields import KIND, OBJECT, PLAYER, columns
from neural_doom_env.kernels.launchers import put_down_all
from neural_doom_env.kernels.scripts.arrivals import TIMER, Arrivals
from neural_doom_env.kernels.scripts.launchers import SCRATCH_ROWS
from neural_doom_env.kernels.scripts.referee import Ruling
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.scripts.referee import Referee
from neural_doom_env.worlds.mapped.state import Games, Maps, rows_of

THING = columns("kind x y z angle ambush")  # in whole units and degrees


class Starts(NamedTuple):
    """N first states of real episodes. Many may share one of the U lists of things."""

    things: np.ndarray  # [U, most, THING] int16
    lists: np.ndarray  # [N] int32
    poses: np.ndarray  # [N, 4]: x, y, z and the angle in radians
    counters: np.ndarray  # [N, COUNTER]
    tallies: np.ndarray  # [N, variables]


class Script(NamedTuple):
    variables: tuple[str, ...]  # ViZDoom's names for its tallies, but the reward
    slots: int
    cast: np.ndarray  # [K] int32: the kinds that play a part
    starts: Starts
    arrivals: Arrivals
    referee: Referee
    box: torch.Tensor

    def first_states(self, empty: Games, maps: Maps, rules: Rules) -> Games:
        """A batch of all its starts, from a game of its map with nothing on it."""
        things, starts = self.starts.things.astype(np.float32), self.starts
        things[..., THING.angle] *= np.pi / 180
        objects = np.zeros((len(things), self.slots, len(OBJECT)), np.float32)
        own = objects[:, : things.shape[1]]
        own[..., [OBJECT.kind, OBJECT.x, OBJECT.y, OBJECT.z, OBJECT.angle, OBJECT.ambush]] = things
        own[..., OBJECT.home_kind : OBJECT.lives] = things[..., [0, THING.x, THING.y, THING.angle]]
        own[..., OBJECT.id] = np.arange(things.shape[1])
        ground = maps.lines[empty.row[0]], maps.lists[empty.row[0]], empty.sectors[0]
        put_down_all(*ground, objects.reshape(-1, len(OBJECT)))
        traits = rules.kinds[self.starts.things[..., THING.kind]]
        is_aloft = traits[..., KIND.floats] + traits[..., KIND.hangs] > 0  # the rest will fall
        own[..., OBJECT.z] = np.where(is_aloft, things[..., THING.z], own[..., OBJECT.z])

        games = rows_of(empty, np.zeros(count := len(starts.lists), int))
        games.player[:, : PLAYER.vx], games.player[:, PLAYER.next_id] = starts.poses, self.slots
        return games._replace(
            counters=starts.counters,
            objects=objects[starts.lists],
            solids=np.zeros((count, self.slots, 3), np.float32),
            timers=np.zeros((count, len(self.arrivals.kinds), len(TIMER)), np.float32),
            tallies=starts.tallies,
        )

    def tables(self, games: int) -> tuple[Ruling, Arrivals, np.ndarray]:
        """As `script_all` takes them, with scratch for so many games."""
        ruling = self.referee.ruling(self.cast, self.box)
        widest = max(max(x.shape) for x in ruling.layers)
        return ruling, self.arrivals, np.zeros((games, SCRATCH_ROWS, widest), np.float32)
