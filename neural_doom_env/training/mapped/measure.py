"""What is counted in recordings: the player's speeds, each kind's size, and what its end brings."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from neural_doom_env.data.telemetry import POSE, SEEN
from neural_doom_env.kernels.fields import (
    BODY,
    BUTTONS,
    COUNTER,
    KEPT,
    KIND,
    KINDS,
    THRUST,
    TICS,
    WEAPONS,
)
from neural_doom_env.objects import ITEM, MISSILE, MONSTER, SCENERY
from neural_doom_env.training.mapped.episode import Episode, groups_of
from neural_doom_env.training.mapped.replay import Replay
from neural_doom_env.worlds.mapped.rules import Rules

_LASTING = ("Key", "Weapon", "Powerup", "Armor")  # the engine's categories

# These decide where a walk ends, so they are sought one by one, from the first of each range.
_SOUGHT = {
    "radius": np.arange(4, 41),
    "step": np.arange(0, 65, 2),
    "height": np.arange(16, 97, 2),
    "gravity": np.arange(0, 3, 0.25),
    "air": np.r_[2.0 ** -np.arange(12), 0],
    "slow_tics": np.arange(12),
    "spawn_tics": np.arange(24),
    "jump_tics": np.arange(32),
}
_WALKS, _WALK_STEPS = 192, 160


def measure_rules(
    episodes: list[Episode], kinds: list[tuple[str, str]], buttons: np.ndarray
) -> Rules:
    body, thrusts = _speeds(episodes, buttons)
    ends = _ends(episodes)
    table = _kinds(episodes, kinds, ends)
    rules = Rules(
        body, thrusts, table, _gains(ends, table), _ammo(episodes), episodes[0].counters[0]
    )
    walks = sorted(episodes, key=lambda x: -(abs(np.diff(x.walk[:_WALK_STEPS])) > 8).sum())
    _seek_body(rules, Replay(walks[:_WALKS], rules, buttons, _WALK_STEPS))
    table[:, KIND.radius] = _radii(episodes, table, body[BODY.radius])
    body[BODY.muzzle] = _median(_each(episodes, _heights_of_missiles))
    return rules


def _heights_of_missiles(x: Episode) -> np.ndarray:
    """Over the player's feet, as they set off. Most who shoot stand on its floor."""
    step, slot = np.nonzero(x.arrives & (x.group[1:] == MISSILE))
    return x.objects[step + 1, slot, SEEN.z] - x.poses[step + 1, POSE.z]


def _each(episodes: Sequence[Episode], part: Callable[[Episode], np.ndarray]) -> np.ndarray:
    return np.concatenate([part(episode) for episode in episodes])


def _median(values: np.ndarray) -> float:
    return float(np.median(values)) if len(values) else 0.0


def commonest(rows: np.ndarray, count: int) -> np.ndarray:
    values, counts = np.unique(rows, axis=0, return_counts=True)
    return values[np.argsort(-counts, kind="stable")[:count]]


def _speeds(episodes: list[Episode], buttons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Medians, so that walls and blows do not count."""
    before, after = _each(episodes, lambda x: x.poses[:-1]), _each(episodes, lambda x: x.poses[1:])
    held = [np.roll(_each(episodes, lambda x: buttons[x.actions]), ago) for ago in range(3)]
    facing = np.exp(1j * np.radians(before[:, POSE.angle]))
    first, last = ((x[:, POSE.vx] + 1j * x[:, POSE.vy]) / facing for x in (before, after))
    coasts = (held[0] == 0) & (abs(first) > 1)
    body, thrusts = (
        np.zeros(len(BODY), np.float32),
        np.zeros((len(BUTTONS), len(THRUST)), np.float32),
    )
    body[BODY.friction] = friction = _median(abs(last[coasts] / first[coasts])) ** (1 / TICS)
    push = (last - friction**TICS * first) / max(sum(friction ** np.arange(1, TICS + 1)), 1e-6)
    turn = np.radians((after[:, POSE.angle] - before[:, POSE.angle] + 180) % 360 - 180) / TICS
    for button in range(len(BUTTONS)):
        alone = held[0] == 1 << button
        usual = commonest(
            np.r_[push[alone & (abs(last) > 1)].round(2), 0], 1
        )  # walls give odd ones
        free = push[alone & (abs(push - usual) < 0.01)]
        thrusts[button, : THRUST.turn] = _median(free.real), _median(free.imag)
        thrusts[button, THRUST.turn] = _median(
            turn[alone & (held[1] == held[0]) & (held[2] == held[0])]
        )
    thrusts *= abs(thrusts) > 1e-3
    begins = (turn != 0) & np.r_[False, turn[:-1] == 0]
    body[BODY.slow_turn] = _median(abs(turn[begins])) / max(
        abs(thrusts[:, THRUST.turn]).max(), 1e-6
    )
    harm = -_each(
        episodes, lambda x: np.diff(x.counters[:, [COUNTER.health, COUNTER.armor]].sum(1))
    )
    carried = np.hypot(*(after - before)[:, : POSE.z].T) * (1 - friction) + abs(last)
    is_hit = (harm > 0) & (first == 0) & (last != 0) & (held[0] == 0)
    body[BODY.kick] = _median(carried[is_hit] / harm[is_hit])
    return body, thrusts


def _seek_body(rules: Rules, replay: Replay) -> None:
    for name, values in _SOUGHT.items():
        rules.body[getattr(BODY, name)] = values[0]
    for name, values in itertools.chain(_SOUGHT.items(), [*_SOUGHT.items()][:3]):
        errors = []
        for rules.body[getattr(BODY, name)] in values:
            errors.append(replay.walk_error())
        rules.body[getattr(BODY, name)] = values[np.argmin(errors)]


def _ends(episodes: list[Episode]) -> np.ndarray:
    """A row for each: kind, what it became, born, alone of its group, counters before and after."""

    def rows(x: Episode) -> np.ndarray:
        step, slot = np.nonzero(x.ends)
        alike = (x.ends[step] & (x.group[step] == x.group[step, slot, None])).sum(1)
        own = x.kind[step, slot], x.kind[step + 1, slot], x.born[step, slot], alike == 1
        return np.c_[*own, x.counters[step], x.counters[step + 1]]

    return _each(episodes, rows)


def _kinds(episodes: list[Episode], kinds: list[tuple[str, str]], ends: np.ndarray) -> np.ndarray:
    def moves(x: Episode) -> np.ndarray:
        length, is_missile = abs(np.diff(x.places, axis=0)), x.group[:-1] == MISSILE
        is_pushed = (x.velocities[:-1] != 0) | (x.velocities[1:] != 0)
        step, slot = np.nonzero(x.stays & (length > 1) & (is_missile | ~is_pushed))
        is_aloft = (x.heights[step, :, 0] != x.objects[step, slot, SEEN.z, None]).all(1)
        return np.c_[x.kind[step, slot], length[step, slot].round(), is_aloft]

    table, moved = np.zeros((KINDS, len(KIND)), np.float32), _each(episodes, moves)
    births = np.bincount(
        _each(episodes, lambda x: x.kind[1:][x.kind[1:] != x.kind[:-1]]), minlength=KINDS
    )
    table[: len(kinds) + 1, KIND.group] = groups_of(kinds)
    lasting = [n for n, (_, category) in enumerate(kinds, 1) if category in _LASTING][: KEPT - 1]
    table[lasting, KIND.kept] = np.arange(len(lasting)) + 1
    for kind, row in enumerate(table[: len(kinds) + 1]):
        if len(became := ends[ends[:, 0] == kind, 1]):
            row[KIND.remains] = commonest(became, 1)[0]
            row[KIND.fragile] = len(became) > max(births[kind] / 2, 2)  # a door can crush anything
        if len(own := moved[moved[:, 0] == kind]) and row[KIND.group] in (MONSTER, MISSILE):
            row[KIND.stride], row[KIND.floats] = (
                np.quantile(own[:, 1], 0.9),
                own[:, 2].mean() > 0.03,
            )
    return table


def _gains(ends: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """For each counter, the gain and the top that explain most ends of a kind."""
    gains, (before, after) = (
        np.zeros((KINDS, 3, len(COUNTER)), np.float32),
        np.split(ends[:, 4:], 2, 1),
    )
    carried = [x for x in COUNTER if x not in (COUNTER.kills, COUNTER.weapon)]
    for kind in np.unique(ends[ends[:, 3] > 0, 0]).astype(int):
        own = (ends[:, 0] == kind) & (ends[:, 3] > 0)
        if kinds[kind, KIND.group] == MONSTER:
            kills = _median((after - before)[own, COUNTER.kills])
            gains[kind, :, COUNTER.kills] = kills, kills, 2**20
        for counter in carried if kinds[kind, KIND.group] == ITEM else ():
            tops = np.r_[after[:, counter].max(), commonest(after[own, counter], 8)]
            for born in np.unique(ends[own, 2]).astype(int):  # the map's own settle the top
                old, new = (x[own & (ends[:, 2] == born), counter] for x in (before, after))
                steps = np.r_[0, tops, commonest((new - old).clip(0), 8)]
                right = (
                    np.minimum(old + steps[:, None], np.maximum(old, tops[:, None, None])) == new
                )
                top, step = np.unravel_index(right.sum(-1).argmax(), right.shape[:2])
                gains[kind, born:2, counter], gains[kind, 2, counter] = steps[step], tops[top]
                tops = tops[[top]]
    return gains


def _ammo(episodes: list[Episode]) -> np.ndarray:
    counters, shown = (
        _each(episodes, lambda x: x.counters),
        _each(episodes, lambda x: x.poses[:, POSE.ammo]),
    )
    ammo = np.zeros(WEAPONS, np.float32)
    for weapon in np.unique(counters[shown > 0, COUNTER.weapon]).astype(int):
        own = counters[:, COUNTER.weapon] == weapon
        ammo[weapon] = (
            COUNTER.bullets + (counters[own, COUNTER.bullets :] == shown[own, None]).sum(0).argmax()
        )
    return ammo


def _radii(episodes: list[Episode], kinds: np.ndarray, own: float) -> np.ndarray:
    """From how near the player comes to each. What it passes through has none."""

    def nearest(x: Episode) -> np.ndarray:
        gaps = abs(x.objects[..., SEEN.x : SEEN.angle] - x.poses[:, None, : POSE.angle])
        is_near = (gaps[..., :2].max(-1) < 4 * own) & (gaps[..., 2] < 8) & (x.kind > 0)
        least = np.full(KINDS, np.inf)
        np.minimum.at(least, x.kind[is_near], gaps[..., :2].max(-1)[is_near].astype(float))
        return least[None]

    radii = np.zeros(KINDS, np.float32)
    for kind, least in enumerate(_each(episodes, nearest).T):
        if kinds[kind, KIND.group] in (MONSTER, SCENERY) and (least < np.inf).any():
            radii[kind] = np.floor(np.quantile(least[least < np.inf], 0.05) - own + 0.01)
    return radii * (radii > own / 2)
