"""Recordings, led through the world's own kernels, so that training senses just what a dream does.

After each step, all that the engine showed is put right. Clocks and wounds stay the kernels' own.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neural_doom_env.data.telemetry import POSE, SEEN
from neural_doom_env.kernels.fields import BODY, KEPT, KIND, LONG_AGO, OBJECT, PLAYER, SECTOR
from neural_doom_env.kernels.launchers import move_all, put_down_all, sense_all, walk_all
from neural_doom_env.objects import MISSILE
from neural_doom_env.training.mapped.episode import JUMP, UNKNOWN, Episode, Labels
from neural_doom_env.worlds.mapped.dynamics import OBJECT_CHOICES, PLAYER_CHOICES, Tokens
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.state import Events, Games, Maps, blank_senses, joined, rows_of
from neural_doom_env.worlds.mapped.step import tokens_of

_SHOWN = [OBJECT.kind, OBJECT.id, OBJECT.x, OBJECT.y, OBJECT.z, OBJECT.angle]


class Truths(NamedTuple):
    player: np.ndarray  # [B, PLAYER_CHOICES] uint8
    objects: np.ndarray  # [N, OBJECT_CHOICES] uint8
    shifts: np.ndarray  # [M, 2], or NaN


class Replay:
    """Episodes side by side, the longest first. Its tables are [steps, games, ...]."""

    def __init__(
        self,
        episodes: Sequence[Episode],
        rules: Rules,
        buttons: np.ndarray,
        most_steps: int | None = None,
    ) -> None:
        self.episodes, self._rules = sorted(episodes, key=lambda x: -len(x.actions)), rules
        self._steps = min(len(self.episodes[0].actions), most_steps or LONG_AGO)
        self._maps = joined(
            [Maps(x.layout.lines[None], x.layout.lists[None]) for x in self.episodes]
        )
        self._start = joined([self._begin(x) for x in self.episodes])
        self._start.row[:] = np.arange(len(episodes))
        self._buttons = self._table([buttons[x.actions] for x in self.episodes])
        self._poses = self._table([x.poses for x in self.episodes])
        self._poses[..., POSE.angle] = np.radians(self._poses[..., POSE.angle])
        self._heights = self._table([x.heights for x in self.episodes])
        lengths = np.array([len(x.actions) for x in self.episodes])
        self._playing = (lengths > np.arange(self._steps)[:, None]).sum(1)

    def _table(self, tables: list[np.ndarray]) -> np.ndarray:
        shape = np.max([x.shape[1:] for x in tables], 0).astype(int)
        table = np.zeros((self._steps + 1, len(tables), *shape), tables[0].dtype)
        for game, own in enumerate(x[: self._steps + 1] for x in tables):
            table[:, game][tuple(map(slice, own.shape))] = own
        return table

    def _begin(self, x: Episode) -> Games:
        objects, (lines, index, sectors) = (
            np.zeros((x.kind.shape[1], len(OBJECT)), np.float32),
            x.layout,
        )
        objects[:, OBJECT.x : OBJECT.z] = x.objects[0, :, SEEN.x : SEEN.z]
        put_down_all(lines, index, sectors, objects)
        objects[:, OBJECT.ambush] = np.isin(
            x.places[0], [complex(y.x, y.y) for y in x.header.level.things if y.ambush]
        )
        player, kept = np.zeros(len(PLAYER), np.float32), np.zeros(KEPT, np.float32)
        player[PLAYER.now] = LONG_AGO
        parts = (
            np.int32(0),
            player,
            x.counters[0],
            kept,
            objects,
            sectors,
            np.zeros(len(lines), np.uint8),
        )
        return Games(*(np.array(part)[None] for part in parts))

    def _each_step(self) -> Iterator[tuple[int, Games]]:
        """With the player and the sectors as they really were before it."""
        whole = Games(*map(np.copy, self._start))
        whole.player[:, PLAYER.frozen] = self._rules.body[BODY.spawn_tics]
        for step, count in enumerate(self._playing):
            games = rows_of(whole, slice(count))
            games.player[:, : PLAYER.last_x] = self._poses[step, :count, : POSE.ammo]
            games.sectors[..., : SECTOR.rest_floor] = self._heights[step, :count]
            yield step, games

    def walk_error(self) -> float:
        """How far off its steps end. A blow or a teleporter counts no more than a wall."""
        total = 0.0
        for step, games in self._each_step():
            count = len(games.row)
            walk_all(self._maps, self._rules, games, self._buttons[step, :count])
            errors = abs(games.player[:, : POSE.ammo] - self._poses[step + 1, :count, : POSE.ammo])
            total += float(errors.sum(1).clip(max=2).sum())
            games.player[errors[:, : POSE.z].max(1) > JUMP, PLAYER.frozen] = self._rules.body[
                BODY.jump_tics
            ]
        return total

    def examples(
        self, labels: list[Labels], options: dict[str, np.ndarray]
    ) -> Iterator[tuple[Tokens, Truths]]:
        """For each step. `labels` are in the order of `episodes`."""
        own, theirs, sources = (self._table(list(x)) for x in zip(*labels, strict=True))
        counters = self._table([x.counters for x in self.episodes])
        shown = self._table([x.objects[..., : SEEN.vx] for x in self.episodes])
        shown[..., SEEN.kind] = self._table([x.kind for x in self.episodes])
        shown[..., SEEN.angle] = np.radians(shown[..., SEEN.angle])
        is_whole, all_senses = (
            self._table([x.is_whole for x in self.episodes]),
            blank_senses(len(labels)),
        )
        for step, games in self._each_step():
            count = len(games.row)
            senses, rows = rows_of(all_senses, slice(count)), np.arange(count)[:, None]
            games.counters[:] = counters[step, :count]
            self._show(games, shown[max(step - 1, 0) : step + 1, :count], sources[step - 1, :count])
            walk_all(self._maps, self._rules, games, self._buttons[step, :count])
            sense_all(self._maps, self._rules, games, senses)
            tokens, objects, movers = tokens_of(senses)
            chosen = theirs[step, rows, senses.focus]
            shifts = (
                self._heights[step + 1, rows, senses.movers]
                - self._heights[step, rows, senses.movers]
            )
            known = np.where(is_whole[step, :count, None, None], shifts, np.nan)
            yield tokens, Truths(own[step, :count], chosen[objects], known[movers])
            events = (
                _events(own[step, :count], PLAYER_CHOICES, options),
                np.pad(
                    _events(chosen, OBJECT_CHOICES, options), ((0, 0), (0, 0), (0, 1))
                ),  # no blame
            )
            move_all(self._maps, self._rules, games, senses, Events(*events, shifts))

    def _show(self, games: Games, shown: np.ndarray, sources: np.ndarray) -> None:
        """`shown` [1 or 2, B, slots, _SHOWN] are the objects a step ago, and now."""
        objects, kinds = games.objects, shown[..., SEEN.kind]
        is_new = (kinds[0] != kinds[-1]) & (kinds[-1] > 0)
        objects[is_new | (kinds[-1] == 0)] = 0
        objects[..., : len(_SHOWN)] = shown[-1]
        game, slot = np.nonzero(is_new)
        source = sources[game, slot]
        origin = np.where(
            source[:, None] > 0,
            objects[game, source - 1, OBJECT.x : OBJECT.angle],
            games.player[game, :3],
        )
        dx, dy, dz = (objects[game, slot, OBJECT.x : OBJECT.angle] - origin).T
        flies = self._rules.kinds[kinds[-1, game, slot].astype(int), KIND.group] == MISSILE
        slope = flies * (dz - self._rules.body[BODY.muzzle]) / np.hypot(dx, dy).clip(20)
        for column, value in (
            (OBJECT.born, 1),
            (OBJECT.born_at, games.player[game, PLAYER.now]),
            (OBJECT.foe, source * flies),
            (OBJECT.slope, slope),
        ):
            objects[game, slot, column] = value


def _events(
    labels: np.ndarray, names: dict[str, int], options: dict[str, np.ndarray]
) -> np.ndarray:
    """What is unknown comes of an ending, and is never read."""
    labels = labels * (labels != UNKNOWN)
    return np.concatenate([options[name][labels[..., n]] for n, name in enumerate(names)], -1)
