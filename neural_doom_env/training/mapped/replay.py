"""Recordings, led through the world's own kernels, so that training senses just what a dream does.

After each step, all that the engine showed is put right. Clocks and wounds stay the kernels' own.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neural_doom_env.data.telemetry import POSE, SEEN
from neural_doom_env.kernels.fields import (
    BODY,
    FAR,
    FLOOR_TARGETS,
    KIND,
    LONG_AGO,
    OBJECT,
    PLAYER,
    PLAYER_EVENT,
    SECTOR,
)
from neural_doom_env.kernels.launchers import move_all, sense_all, walk_all
from neural_doom_env.kernels.moves import keep
from neural_doom_env.objects import MISSILE
from neural_doom_env.support.jobs import shares
from neural_doom_env.training.mapped.episode import JUMP, UNKNOWN, Episode, Labels
from neural_doom_env.worlds.mapped.dynamics import (
    OBJECT_CHOICES,
    PLAYER_CHOICES,
    BaseDynamics,
    Tokens,
)
from neural_doom_env.worlds.mapped.rules import Rules
from neural_doom_env.worlds.mapped.state import (
    Events,
    Games,
    Maps,
    blank_events,
    blank_senses,
    joined,
    one_game,
    rows_of,
)
from neural_doom_env.worlds.mapped.step import Base, Dice, tokens_of
from neural_doom_env.worlds.mapped.step import step as dream

_SHARE = 128  # episodes that are replayed side by side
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
        most_steps: int | None = None,
    ) -> None:
        self.episodes, self._rules = sorted(episodes, key=lambda x: -len(x.presses)), rules
        self._steps = min(len(self.episodes[0].presses), most_steps or LONG_AGO)
        self.maps = joined(
            [Maps(x.layout.lines[None], x.layout.lists[None]) for x in self.episodes]
        )
        self._start = joined(
            [one_game(x.layout, rules, x.first_objects, x.header.late_tics) for x in self.episodes]
        )
        self._late_tics = np.array([x.header.late_tics for x in self.episodes])
        self._start.row[:] = np.arange(len(episodes))
        self._buttons = self._table([x.presses for x in self.episodes])
        self._poses = self._table([x.poses for x in self.episodes])
        self._poses[..., [POSE.angle, POSE.pitch]] *= np.pi / 180
        self._heights = self._table([x.heights for x in self.episodes])
        self._is_still = (self._heights[1:] == self._heights[:-1]).all((2, 3))
        lengths = np.array([len(x.presses) for x in self.episodes])
        self._playing = (lengths > np.arange(self._steps)[:, None]).sum(1)

    def _table(self, tables: list[np.ndarray]) -> np.ndarray:
        shape = np.max([x.shape[1:] for x in tables], 0).astype(int)
        table = np.zeros((self._steps + 1, len(tables), *shape), tables[0].dtype)
        for game, own in enumerate(x[: self._steps + 1] for x in tables):
            table[:, game][tuple(map(slice, own.shape))] = own
        return table

    def _each_step(self) -> Iterator[tuple[int, Games]]:
        """With the player and the sectors as they really were before it."""
        whole = Games(*map(np.copy, self._start))
        whole.player[:, PLAYER.frozen] = self._rules.body[BODY.spawn_tics] - self._late_tics
        for step, count in enumerate(self._playing):
            games = rows_of(whole, slice(count))
            games.player[:, : PLAYER.last_x] = self._poses[step, :count, : POSE.ammo]
            games.sectors[..., : SECTOR.rest_floor] = self._heights[step, :count]
            yield step, games

    def walk_error(self) -> float:
        """How far off its steps end. A blow or a teleporter counts no more than a wall, and a step
        in which a sector moves not at all: the walk meets it as it was."""
        total = 0.0
        for step, games in self._each_step():
            count = len(games.row)
            walk_all(self.maps, self._rules, games, self._buttons[step, :count])
            errors = abs(games.player[:, : POSE.ammo] - self._poses[step + 1, :count, : POSE.ammo])
            total += float(errors[self._is_still[step, :count]].sum(1).clip(max=2).sum())
            games.player[errors[:, : POSE.z].max(1) > JUMP, PLAYER.frozen] = self._rules.body[
                BODY.jump_tics
            ]
        return total

    def shots(self, dynamics: BaseDynamics) -> np.ndarray:
        """The ammo that each step most likely took, and in which tic [games, steps, 5]."""
        counters = self._table([x.counters for x in self.episodes])
        shots = np.zeros((len(self.episodes), self._steps, PLAYER_CHOICES["shot"]), np.float32)
        for now, games in self._each_step():
            rows, zeros = slice(len(games.row)), np.zeros(len(games.row), np.int64)
            games.counters[:] = counters[now, rows]
            senses, events = blank_senses(len(zeros)), blank_events(len(zeros))
            own = self._buttons[now, rows], Dice(zeros, zeros, zeros.astype(np.float32))
            dream(dynamics, self._rules, self.maps, games, *own, senses, events)
            shots[rows, now] = events.player[:, 0, PLAYER_EVENT.bullets : PLAYER_EVENT.launch]
        return shots

    def examples(
        self, labels: list[Labels], options: dict[str, np.ndarray]
    ) -> Iterator[tuple[Games, Tokens, Truths]]:
        """For each step, with the games before it. `labels` are in the order of `episodes`."""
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
            before = Games(*map(np.copy, games))
            walk_all(self.maps, self._rules, games, self._buttons[step, :count])
            sense_all(self.maps, self._rules, games, senses)
            tokens, objects, movers = tokens_of(senses)
            chosen = theirs[step, rows, senses.focus]
            shifts = (
                self._heights[step + 1, rows, senses.movers]
                - self._heights[step, rows, senses.movers]
            )
            known = np.where(is_whole[step, :count, None, None], shifts, np.nan)
            yield before, tokens, Truths(own[step, :count], chosen[objects], known[movers])
            events = (
                _events(own[step, :count, None], PLAYER_CHOICES, options),
                np.pad(
                    _events(chosen, OBJECT_CHOICES, options), ((0, 0), (0, 0), (0, 1))
                ),  # no blame
            )
            senses.mover_numbers[..., [0, FLOOR_TARGETS]] = shifts  # as targets, reached at once
            targets = np.where(shifts[..., :1], 1, 1 + FLOOR_TARGETS)
            reached = np.concatenate([targets, 0 * targets + FAR], -1, dtype=np.float32)
            move_all(self.maps, self._rules, games, senses, Events(*events, reached))

    def _show(self, games: Games, shown: np.ndarray, sources: np.ndarray) -> None:
        """`shown` [1 or 2, B, slots, _SHOWN] are the objects a step ago, and now."""
        objects, kinds = games.objects, shown[..., SEEN.kind]
        # A blow can push the player on to an item that was not in focus.
        items = self._rules.kinds[objects[..., OBJECT.kind].astype(int), KIND.kept].astype(int)
        for game, slot in np.argwhere((items > 0) & (objects[..., OBJECT.kind] != kinds[-1])):
            keep(games.player[game], games.kept[game], items[game, slot])
        is_new = (kinds[0] != kinds[-1]) & (kinds[-1] > 0)
        objects[is_new], objects[..., OBJECT.kind] = 0, 0  # a burst keeps its place
        objects[..., OBJECT.was] = np.where(is_new, kinds[0], objects[..., OBJECT.was])
        np.copyto(objects[..., : len(_SHOWN)], shown[-1], where=kinds[-1, ..., None] > 0)
        objects[..., OBJECT.lives] += is_new * (-1 - sources).clip(0)
        game, slot = np.nonzero(is_new & (sources >= 0))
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


def note_shots(base: Base, episodes: Sequence[Episode]) -> None:
    """Where ammo refills, its counter hides the shots. But the base knows when a weapon fires."""
    for own in shares(sorted(episodes, key=lambda x: len(x.presses)), _SHARE):
        replay = Replay(own, base.rules_at(own[0].header.skill))
        for episode, shots in zip(replay.episodes, replay.shots(base.dynamics), strict=True):
            episode.shots = shots[: len(episode.presses)]


def _events(
    labels: np.ndarray, names: dict[str, int], options: dict[str, np.ndarray]
) -> np.ndarray:
    """What is unknown comes of an ending, and is never read."""
    labels = labels * (labels != UNKNOWN)
    return np.concatenate([options[name][labels[..., n]] for n, name in enumerate(names)], -1)
