"""What happened in each step of a recording, as the network's choices; and their options."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from neural_doom_env.data.telemetry import SEEN
from neural_doom_env.kernels.fields import (
    BODY,
    COUNTER,
    FACING,
    GOES,
    KIND,
    LAUNCHER,
    MOVES,
    SKILLS,
    SPEEDS,
    TICS,
    WEAPONS,
    WOUND,
)
from neural_doom_env.objects import ITEM, MISSILE, MONSTER, SCENERY
from neural_doom_env.training.mapped.episode import JUMP, UNKNOWN, Episode, Labels, commonest
from neural_doom_env.worlds.mapped.dynamics import OBJECT_CHOICES, PLAYER_CHOICES
from neural_doom_env.worlds.mapped.rules import Rules

_CHARGE = 15  # no blow gives such a speed
_LONGEST_REACH = 130
_ENDS = 1  # among the options of fate
# Of each column, where a choice has several: a kind or a yes matters more than a size.
_WEIGHTS = {"fate": [1e3, 1, 1e3], "move": [1, 1, 1, 1e3], "launch": [1e3, 1], "fired": [1e3, 1]}
_WEIGHTS |= {"shot": [10, 10, 10, 10, 1]}


class Outcomes:
    """The `values` of each choice: the player's [T, D], and the objects' [N, D].

    Those are at the steps and slots `where` anything changed. NaN is unknown.
    """

    def __init__(self, episode: Episode, rules: Sequence[Rules]) -> None:
        self._episode, self._rules = episode, rules[SKILLS[episode.header.skill]]
        changes = (episode.objects[1:] != episode.objects[:-1]).any(-1) & (episode.kind[:-1] > 0)
        self.values = self._player()
        self.sources, launches = self._launches()
        self.where = np.nonzero(changes | launches[:, 1:].any(-1))
        self.values |= {
            "fired": launches[:, 0],
            "launch": launches[:, 1:][self.where],
        } | self._objects()
        self.values["fired"][~episode.is_whole] = np.nan

    def _player(self) -> dict[str, np.ndarray]:
        x, gains = self._episode, self._rules.gains
        before, after = x.counters[:-1], x.counters[1:]
        step, slot = np.nonzero(x.ends)
        kind, expected = x.kind[step, slot], before.copy()
        for at, own, born in zip(step, kind, x.born[step, slot].astype(int), strict=True):
            expected[at] += np.minimum(gains[own, born], (gains[own, 2] - expected[at]).clip(0))
        lost = (expected - after).clip(0)
        harm, saved = lost[:, COUNTER.health] + lost[:, COUNTER.armor], lost[:, COUNTER.armor]
        goes = GOES.away * (abs(np.diff(x.walk)) > JUMP).astype(float)
        if x.header.ending == "exit":  # which may be a script's doing
            goes[-1] = np.nan if x.header.has_script else GOES.out
        share = np.where((harm >= 9) & (after[:, COUNTER.armor] > 0), saved / harm.clip(1), np.nan)
        values = {"goes": goes, "weapon": after[:, COUNTER.weapon], "harm": harm, "saved": share}
        spent = lost[:, COUNTER.bullets :]
        shots = np.c_[spent, x.shot_tics * spent.any(1)] if x.shots is None else x.shots
        return {name: y[:, None] for name, y in values.items()} | {"shot": shots}

    def _launches(self) -> tuple[np.ndarray, np.ndarray]:
        """Each newcomer's source [T, slots], and each source's kind and reach [T, 1 + slots, 2].

        The player is source 0. A missile comes from whoever is behind it, and an item from remains.
        """
        x = self._episode
        sources, launches = -x.scripted, np.zeros((len(x.presses), 1 + x.kind.shape[1], 2))
        places = np.c_[x.walk, x.places] if x.arrives.any() else x.walk
        for step, slot in zip(*np.nonzero(x.arrives & (sources == 0)), strict=True):
            offsets, group = places[step + 1, slot + 1] - places[step + 1], x.group[step + 1, slot]
            able = np.r_[False, x.born[step] & (x.group[step] == SCENERY)]
            if group == MISSILE:
                able = np.r_[True, x.group[step] == MONSTER]
                offsets = offsets * np.exp(-1j * np.radians(x.objects[step + 1, slot, SEEN.angle]))
            reach = offsets.real.clip(0, _LONGEST_REACH) * (group == MISSILE)
            costs = np.where(able, abs(offsets - reach) + 0.1 * reach, np.inf)
            if group in (ITEM, MISSILE) and costs.min() < _LONGEST_REACH:
                sources[step, slot] = source = costs.argmin()
                launches[step, source] = x.kind[step + 1, slot], (reach[source] / 20).round() * 20
        return sources, launches

    def _objects(self) -> dict[str, np.ndarray]:
        x, (step, slot) = self._episode, self.where
        before, after, kinds = (
            x.objects[step, slot],
            x.objects[step + 1, slot],
            self._rules.kinds[x.kind[step, slot]],
        )
        (start, end), (first, last) = (
            [y[:, column] + 1j * y[:, column + 1] for y in (before, after)]
            for column in (SEEN.x, SEEN.vx)
        )
        ends, group = x.ends[step, slot], kinds[:, KIND.group]

        # The engine tells no object's health, but a blow pushes it, and friction is known.
        is_aloft = (x.heights[step, :, 0] != before[:, SEEN.z, None]).all(1)
        friction = np.where(is_aloft, 1, self._rules.body[BODY.friction])
        left = first * friction**TICS
        share = ((last * left.conj()).real / (abs(left) ** 2 + 1e-9)).clip(0, 1)
        is_solid = (kinds[:, KIND.radius] > 0) & ~ends
        is_blow = is_solid & (abs(last - share * left) > 0.06) & (abs(last) < _CHARGE)
        blow = np.where(is_blow, last - left * (abs(first) < _CHARGE), 0)
        is_firing = (self.values["shot"].any(1) | (x.counters[1:, COUNTER.weapon] == 1))[step]
        is_firing |= (x.group[step] == MISSILE).any(1) & (
            x.counters[step, COUNTER.weapon] >= LAUNCHER
        )
        by_player = (
            is_blow & is_firing & (abs(np.angle(blow * (end - x.walk[step + 1]).conj())) < 0.5)
        )
        fate = np.c_[ends, WOUND * abs(blow), by_player]

        flies = (group == MISSILE) | (np.maximum(abs(first), abs(last)) >= _CHARGE)
        slide = first * sum(friction**tic for tic in range(TICS)) + blow * TICS / 2
        move, jumps = (
            np.where(flies | (group != MONSTER), 0, end - start - slide),
            abs(end - start) > JUMP,
        )
        ahead = abs(end - start) * (flies & (group <= MISSILE) & (group != ITEM))
        move = np.c_[np.c_[move.real, move.imag, ahead] * ~jumps[:, None], jumps]
        rise = (after[:, SEEN.z] - before[:, SEEN.z]) * kinds[:, KIND.floats] * (group == MONSTER)
        later = {"move": move, "facing": self._facing()[:, None], "rise": rise[:, None]}
        return {"fate": fate} | {
            name: np.where(ends[:, None], np.nan, y) for name, y in later.items()
        }

    def _facing(self) -> np.ndarray:
        x, (step, slot) = self._episode, self.where
        before, after = (x.objects[step + n, slot, SEEN.angle] for n in (0, 1))
        facing = np.where(after == before, FACING.same, (after / 45).round() % 8)
        aims = np.flatnonzero((after != before) & ((after + 0.01) % 45 > 0.02))
        step, slot, places = step[aims], slot[aims], np.c_[x.walk, x.places]
        ways = (places[step + n] - places[step + 1, slot + 1, None] for n in (0, 1))
        turn = np.exp(-1j * np.radians(after[aims, None]))
        offs = np.minimum(
            *(np.where(abs(way) > 16, abs(np.angle(way * turn)), np.pi) for way in ways)
        )
        to_others = offs[:, 1:].min(1, where=x.group[step] == MONSTER, initial=np.pi)
        is_at_player = offs[:, 0] < np.minimum(2 * to_others + 0.02, 0.25)
        facing[aims] = np.where(is_at_player, FACING.player, FACING.foe)
        return facing

    def labels(self, options: dict[str, np.ndarray]) -> Labels:
        x = self._episode
        player = np.stack(
            [_nearest(name, self.values[name], options[name]) for name in PLAYER_CHOICES], 1
        )
        objects = np.zeros((*x.ends.shape, len(OBJECT_CHOICES)), np.uint8)
        objects[..., list(OBJECT_CHOICES).index("facing")] = FACING.same
        for column, name in enumerate(OBJECT_CHOICES):
            objects[..., column][self.where] = _nearest(name, self.values[name], options[name])
        objects[~x.is_whole] = UNKNOWN
        objects[-1, x.ends[-1], 0] = _ENDS
        return Labels(player, objects, self.sources)


def _nearest(name: str, values: np.ndarray, options: np.ndarray) -> np.ndarray:
    scale = np.array(_WEIGHTS.get(name, [1]))
    index = cdist(np.nan_to_num(values) * scale, options[:, : len(scale)] * scale).argmin(1)
    return np.where(np.isnan(values).any(1), UNKNOWN, index).astype(np.uint8)


def _sizes(values: np.ndarray, ratio: float) -> np.ndarray:
    """The means of those that lie within `ratio` of each other, so that no total is biased."""
    bins = (np.log(values) // np.log(ratio)).astype(int)
    return np.array([values[bins == x].mean() for x in np.unique(bins)])


def find_options(outcomes: list[Outcomes], episodes: list[Episode]) -> dict[str, np.ndarray]:
    """[K, D] for each choice, and the sectors' "speeds". A table begins with no change."""

    def seen(name: str) -> np.ndarray:
        values = np.concatenate([x.values[name] for x in outcomes])
        return values[np.nan_to_num(values).any(1)]

    def usual(rows: np.ndarray, count: int) -> np.ndarray:
        return np.r_[np.zeros((1, rows.shape[1])), commonest(rows[rows.any(1)], count - 1)]

    wounds, moves = seen("fate")[:, 1], usual(seen("move").round(1), MOVES)
    fates = [
        (0, size, by) for by in (0, 1) for size in _sizes(wounds[wounds > 0].clip(max=99), 1.6)
    ]
    shifts = np.concatenate(
        [abs(y[y != 0]) for y in (np.diff(x.heights, axis=0) for x in episodes)]
    )
    options = {
        "goes": np.arange(len(GOES))[:, None],
        "weapon": np.arange(WEAPONS)[:, None],
        "shot": usual(seen("shot"), 28),
        "fired": usual(seen("fired"), 14),
        "harm": np.r_[0, _sizes(np.r_[seen("harm")[:, 0], 1].clip(max=250), 1.25).round()][:, None],
        "saved": np.arange(4)[:, None] / 6,
        "fate": np.array([(0, 0, 0), (1, 0, 0), *fates]),
        "move": np.c_[moves, np.arange(len(moves))],
        "facing": np.arange(len(FACING))[:, None],
        "launch": usual(seen("launch"), 32),
        "rise": usual((seen("rise") / 4).round() * 4, 7),
        "speeds": np.resize(commonest(np.r_[shifts, 1], SPEEDS), SPEEDS),
    }
    return {name: x.astype(np.float32) for name, x in options.items()}
