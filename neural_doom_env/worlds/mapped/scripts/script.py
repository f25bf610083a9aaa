"""A script at play: how its episodes start, and what it adds to each step of the base."""

from typing import NamedTuple

import numpy as np
import torch

from neural_doom_env.kernels.fields import (
    COUNTER,
    GOES,
    KIND,
    KINDS,
    LONG_AGO,
    OBJECT,
    PLAYER,
    PLAYER_EVENT,
    columns,
)
from neural_doom_env.kernels.launchers import choose_all, put_down_all
from neural_doom_env.kernels.scripts.arrivals import TIMER, Arrivals, arrive_all, count_all
from neural_doom_env.worlds.mapped.dynamics import NEVER
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.scripts.referee import Moments, Referee
from neural_doom_env.worlds.mapped.state import Events, Games, Maps, rows_of
from neural_doom_env.worlds.mapped.step import Dice

THING = columns("kind x y z angle ambush")  # in whole units and degrees
_PLACE = 2**19  # of the referee's luck: past the dynamics', and before the frames'
_FAINTEST = -4.6  # log chance. A script is mostly sure, so less is the referee's own doubt
_MOTION = [PLAYER.x, PLAYER.y, PLAYER.vx, PLAYER.vy]


class Starts(NamedTuple):
    """N first states of real episodes. Many may share one of the U lists of things."""

    things: np.ndarray  # [U, most, THING] int16
    lists: np.ndarray  # [N] int32
    poses: np.ndarray  # [N, 4]: x, y, z and the angle in radians
    counters: np.ndarray  # [N, COUNTER]
    tallies: np.ndarray  # [N, variables]


def standing(games: Games) -> torch.Tensor:
    return torch.from_numpy(np.concatenate([games.player[:, _MOTION], games.counters], 1))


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

    @torch.inference_mode()
    def step(
        self,
        maps: Maps,
        rules: Rules,
        games: Games,
        before: torch.Tensor,
        dice: Dice,
        events: Events,
    ) -> tuple[np.ndarray, np.ndarray]:
        """After the base's moves, given the `standing` before them -> its reward, and the chance
        that it had of an ending [B]. An ending of its own is an exit among the `events`."""
        count, roles = len(games.row), np.full(KINDS, -1, np.int32)
        roles[self.cast], counts = range(len(self.cast)), np.zeros((2, count, len(self.cast)), "f")
        count_all(games, roles, *counts)
        now = games.player[:, PLAYER.now]
        clocks = np.stack([now - LONG_AGO, now - games.player[:, PLAYER.shot_at]], 1)
        moments = Moments(before, standing(games), *map(torch.from_numpy, (clocks, *counts)))

        logits = self.referee(moments, self.box).log_softmax(1)
        options = self.referee.options.numpy()
        # Still logs here: `choose_all` makes chances of them in place.
        chances = logits.where(logits > _FAINTEST, NEVER).numpy()
        outcomes = np.zeros((count, 1, options.shape[1]), np.float32)
        where = np.stack([np.arange(count), np.zeros(count, int), np.full(count, _PLACE)], 1)
        choose_all(chances, options, where, dice, outcomes, 0, np.empty(count, np.int64))
        goes = events.player[:, 0, PLAYER_EVENT.goes]
        is_alive = games.counters[:, COUNTER.health] > 0
        goes[outcomes[:, 0, 0] > 0] = GOES.out
        outcomes[:, 0, 0] = is_alive & (goes == GOES.out)
        changes = self.referee.changes(moments, torch.from_numpy(outcomes[:, 0])).numpy()
        games.tallies[:] += changes[:, 1:]
        arrive_all(maps, rules, games, self.arrivals, dice)
        return changes[:, 0], chances @ options[:, 0]
