"""What is counted in recordings: each kind's size and speed, and what its end brings."""

import numpy as np

from neural_doom_env.data.telemetry import POSE, SEEN
from neural_doom_env.kernels.fields import (
    BODY,
    COUNTER,
    KEPT,
    KIND,
    KINDS,
    OBJECT,
    SKILLS,
    WEAPONS,
)
from neural_doom_env.objects import ITEM, MISSILE, MONSTER, SCENERY
from neural_doom_env.training.mapped.body import measure_speeds, seek_body
from neural_doom_env.training.mapped.episode import (
    JUMP,
    Episode,
    commonest,
    each,
    groups_of,
    median,
)
from neural_doom_env.worlds.mapped.rules import Rules

_SOME = 5  # cases, to tell one skill's number from another's
_LASTING = ("Key", "Weapon", "Powerup", "Armor")  # the engine's categories


def measure_rules(episodes: list[Episode], kinds: list[tuple[str, str]]) -> tuple[Rules, ...]:
    """For each of SKILLS' sets of rules. What was not seen in one is as in the usual one."""
    sets = [[x for x in episodes if SKILLS[x.header.skill] == own] for own in range(3)]
    table, ends = _kinds(episodes, kinds, ends_of(episodes)), ends_of(sets[0])
    table[:, KIND.stride] = _strides(sets[0], table)
    gains, ammo = gains_of(ends, table), _ammo(episodes)
    usual = Rules(*measure_speeds(sets[0]), table, gains, ammo, episodes[0].counters[0])
    seek_body(usual, episodes)
    table[:, KIND.radius] = _radii(episodes, table, usual.body[BODY.radius])
    usual.body[BODY.muzzle] = median(each(episodes, _heights_of_missiles))
    return usual, *(_varied(usual, skill, sets[skill]) for skill in (1, 2))


def _varied(usual: Rules, skill: int, episodes: list[Episode]) -> Rules:
    """Items may give more, monsters and missiles may be faster, and the dead may return."""
    rules = Rules(*map(np.copy, usual))
    rules.body[BODY.skill] = skill
    if not episodes:
        return rules
    rules.kinds[:, KIND.stride], ends = _strides(episodes, usual.kinds), ends_of(episodes)
    expected = usual.gains[ends[:, 0].astype(int), ends[:, 2].astype(int)]
    for counter, gained in enumerate(np.subtract(*np.split(ends[:, 4:], 2, 1)[::-1]).T):
        if (own := (expected[:, counter] > 0) & (gained > 0) & (ends[:, 3] > 0)).sum() >= _SOME:
            rules.gains[:, :2, counter] *= commonest(gained[own] / expected[own, counter], 1)[0]
    ages, returns = each(episodes, _lives_of_corpses).T
    if returns.sum() >= _SOME:
        rules.body[BODY.return_steps] = least = ages[returns > 0].min()
        rules.body[BODY.return_chance] = returns.sum() / (ages - least + 1).clip(0).sum()
    return rules


def _lives_of_corpses(x: Episode) -> np.ndarray:
    """A row for each: how many steps it lay, and whether its monster came back then."""
    rows = []
    for died, slot in zip(*np.nonzero(x.ends & (x.group[:-1] == MONSTER)), strict=True):
        last = died + 1 + np.r_[x.ends[died + 1 :, slot], True].argmax()
        come = x.kind[last + 1, x.arrives[last]] if last < len(x.ends) else ()
        rows.append((last - died, x.kind[died, slot] in come))
    return np.reshape(rows, (-1, 2))


def _heights_of_missiles(x: Episode) -> np.ndarray:
    """Over the player's feet, as they set off. Most who shoot stand on its floor."""
    step, slot = np.nonzero(x.arrives & (x.group[1:] == MISSILE))
    return x.objects[step + 1, slot, SEEN.z] - x.poses[step + 1, POSE.z]


def ends_of(episodes: list[Episode]) -> np.ndarray:
    """A row for each: kind, what it became, born, alone of its group, counters before and after."""

    def rows(x: Episode) -> np.ndarray:
        step, slot = np.nonzero(x.ends)
        alike = (x.ends[step] & (x.group[step] == x.group[step, slot, None])).sum(1)
        own = x.kind[step, slot], x.kind[step + 1, slot], x.born[step, slot], alike == 1
        return np.c_[*own, x.counters[step], x.counters[step + 1]]

    return each(episodes, rows)


def _moves(x: Episode) -> np.ndarray:
    """A row for each that was the object's own: its kind, its length, and whether it was aloft."""
    length, is_missile = abs(np.diff(x.places, axis=0)), x.group[:-1] == MISSILE
    is_pushed = (x.velocities[:-1] != 0) | (x.velocities[1:] != 0)
    step, slot = np.nonzero(x.stays & (length > 1) & (length < JUMP) & (is_missile | ~is_pushed))
    is_aloft = (x.heights[step, :, 0] != x.objects[step, slot, SEEN.z, None]).all(1)
    return np.c_[x.kind[step, slot], length[step, slot].round(), is_aloft]


def _strides(episodes: list[Episode], kinds: np.ndarray) -> np.ndarray:
    strides, moved = kinds[:, KIND.stride].copy(), each(episodes, _moves)
    for kind in np.flatnonzero(np.isin(kinds[:, KIND.group], (MONSTER, MISSILE))):
        if len(own := moved[moved[:, 0] == kind, 1]) >= _SOME:
            strides[kind] = np.quantile(own, 0.9)
    return strides


def _hangings(x: Episode) -> np.ndarray:
    """A row for each object at the start: its kind, and how low it hangs, if it does."""
    below, z = x.first_objects, x.objects[0, :, SEEN.z]
    ceilings = x.heights[0, below[:, OBJECT.sector].astype(int), 1]
    return np.c_[x.kind[0], (ceilings - z) * (z != below[:, OBJECT.z])]


def _kinds(episodes: list[Episode], kinds: list[tuple[str, str]], ends: np.ndarray) -> np.ndarray:
    table = np.zeros((KINDS, len(KIND)), np.float32)
    moved, hung = each(episodes, _moves), each(episodes, _hangings)
    births = np.bincount(
        each(episodes, lambda x: x.kind[1:][x.kind[1:] != x.kind[:-1]]), minlength=KINDS
    )
    table[: len(kinds) + 1, KIND.group] = groups_of(kinds)
    lasting = [n for n, (_, category) in enumerate(kinds, 1) if category in _LASTING][: KEPT - 1]
    table[lasting, KIND.kept] = np.arange(len(lasting)) + 1
    for kind, row in enumerate(table[: len(kinds) + 1]):
        if len(became := ends[ends[:, 0] == kind, 1]):
            row[KIND.remains] = commonest(became, 1)[0]
            row[KIND.fragile] = len(became) > max(births[kind] / 2, 2)  # a door can crush anything
        if len(own := moved[moved[:, 0] == kind]) and row[KIND.group] in (MONSTER, MISSILE):
            row[KIND.floats] = own[:, 2].mean() > 0.03
        if row[KIND.group] == SCENERY:
            row[KIND.hangs] = max(median(hung[hung[:, 0] == kind, 1]), 0)
    return table


def gains_of(ends: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """For each counter, the gain and the top that explain most ends of a kind."""
    gains, (before, after) = (
        np.zeros((KINDS, 3, len(COUNTER)), np.float32),
        np.split(ends[:, 4:], 2, 1),
    )
    carried = [x for x in COUNTER if x not in (COUNTER.kills, COUNTER.weapon)]
    usual_tops = [commonest(np.sort(x)[-len(x) // 500 - 1 :], 1) for x in after.T]
    for kind in np.unique(ends[ends[:, 3] > 0, 0]).astype(int):
        own = (ends[:, 0] == kind) & (ends[:, 3] > 0)
        if kinds[kind, KIND.group] == MONSTER:
            kills = median((after - before)[own, COUNTER.kills])
            gains[kind, :, COUNTER.kills] = kills, kills, 2**20
        for counter in carried if kinds[kind, KIND.group] == ITEM else ():
            tops = np.r_[usual_tops[counter], commonest(after[own, counter], 8)]
            for born in np.unique(ends[own, 2]).astype(int):  # the map's own settle the top
                old, new = (x[own & (ends[:, 2] == born), counter] for x in (before, after))
                steps = np.r_[0, tops, commonest(new - old, 8)]
                right = (
                    np.minimum(old + steps[:, None], np.maximum(old, tops[:, None, None])) == new
                )
                top, step = np.unravel_index(right.sum(-1).argmax(), right.shape[:2])
                gains[kind, born:2, counter], gains[kind, 2, counter] = steps[step], tops[top]
                tops = tops[[top]]
    return gains


def _ammo(episodes: list[Episode]) -> np.ndarray:
    counters, shown = (
        each(episodes, lambda x: x.counters),
        each(episodes, lambda x: x.poses[:, POSE.ammo]),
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
        is_near = (gaps[..., :2].max(-1) < 4 * own) & (gaps[..., 2] < 24) & (x.kind > 0)
        least = np.full(KINDS, np.inf)
        np.minimum.at(least, x.kind[is_near], gaps[..., :2].max(-1)[is_near].astype(float))
        return least[None]

    radii = np.zeros(KINDS, np.float32)
    for kind, least in enumerate(each(episodes, nearest).T):
        if kinds[kind, KIND.group] in (MONSTER, SCENERY) and (least < np.inf).any():
            gaps = np.floor(least[least < np.inf] - own + 0.01)
            radius = np.floor(np.quantile(gaps, 0.05))
            radii[kind] = radius * ((gaps == radius).sum() > 1)  # once may be chance
    return radii * (radii > own / 2)
