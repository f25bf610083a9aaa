"""Recorded episodes as a mapped world's states, and the events that led from each to the next."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode, SpriteKind
from neural_doom_env.objects import ITEM, MISSILE, MONSTER, direction, group_of, pick, seen_along
from neural_doom_env.scenario import AMMO, COUNTERS, HEALTH, KILLS, POSE, Scenario
from neural_doom_env.worlds.legacy.mapped import games as state
from neural_doom_env.worlds.legacy.mapped.games import ARRIVALS, FACING, KIND, PLACE, Events, Games
from neural_doom_env.worlds.legacy.mapped.terrain import Terrain

_SPLASH = 96  # blood appears this near to whoever was hit, at most
_MUZZLE, _STRAY = 96, 8  # a new object is another's if it lies ahead of it within these
_MOST_NEW = 16  # objects in one step


class Sighting(NamedTuple):
    """An episode's objects, a row for each in each frame."""

    frame: np.ndarray
    kind: np.ndarray  # among `names`
    group: np.ndarray
    numbers: np.ndarray  # id, x, y, z, angle, and whether it was wounded in the step before
    names: list[str]


class Moments(NamedTuple):
    """What the engine says of some games, before a step or after it."""

    seen: Tensor  # [B, slots, 7]: a kind, and then a `Sighting`'s numbers
    poses: Tensor  # [B, 3], in degrees
    counters: Tensor
    heights: Tensor  # in a level: the player's z, and the heights that move


class Steps(NamedTuple):
    games: Games  # before each step
    actions: Tensor
    events: Events
    drawn: Tensor  # False where the step ended the game, so that only its counters are known
    episode: Tensor  # which one. With the game's age, it names the frame before the step


def sight(episode: Episode) -> Sighting:
    return sight_of(episode.actors(), episode.header.kinds)


def sight_of(actors: dict[str, np.ndarray], kinds: Sequence[SpriteKind]) -> Sighting:
    frame, kind, ids = (actors[name].astype(int) for name in ("frame", "kind", "id"))
    table = np.array([[group_of(each.category, speed) for speed in (0, 1)] for each in kinds])
    group, place = table[kind, (actors["speed"] > 0) * 1], np.stack([actors["x"], actors["y"]], 1)
    wounded, firsts = np.zeros(len(frame)), np.unique(ids, return_index=True)[1]
    for row in firsts[np.array([each.category == "Gibs" for each in kinds])[kind[firsts]]]:
        monsters = np.flatnonzero((frame == frame[row] - 1) & (group == MONSTER))
        distance = np.linalg.norm(place[monsters] - place[row], axis=1)
        if (distance < _SPLASH).any():
            wounded[(frame == frame[row]) & (ids == ids[monsters[distance.argmin()]])] = 1
    # A missile that hits stays, wounded, while it bursts, so that the sketch can show that.
    bursts = np.flatnonzero(np.isin(ids, ids[group == MISSILE]) & (group != MISSILE))
    group[bursts], wounded[bursts[np.unique(ids[bursts], return_index=True)[1]]] = MISSILE, 1
    numbers = np.stack([ids, *place.T, actors["z"], actors["angle"], wounded], 1).astype(np.float32)
    frame, kind, group, numbers = (x[group > 0] for x in (frame, kind, group, numbers))
    return Sighting(frame, kind, group, numbers, [each.name for each in kinds])


def follow(
    episodes: Sequence[Episode],
    scenario: Scenario,
    names: list[str],
    slots: int,
    terrain: Terrain | None = None,
    keep: Callable[[Steps], Steps] = lambda steps: steps,
) -> Steps:
    """All episodes go forward together, so the first rows are their first steps.

    A level needs its `terrain`. `keep` may cut each step down to what is needed of it.
    """
    lengths = torch.tensor([episode.header.steps for episode in episodes])
    rows = (lengths + 1).cumsum(0) - lengths - 1
    columns = (_columns(episode, scenario, names, slots, terrain) for episode in episodes)
    *tables, actions, last_tics, rewards = (
        torch.from_numpy(np.concatenate(x)) for x in zip(*columns, strict=True)
    )
    items = {x.name for e in episodes for x in e.header.kinds if group_of(x.category, 0) == ITEM}
    is_item = torch.tensor([name in items for name in ("", *names)])
    games = first_games(Moments(*(x[rows] for x in tables)), len(is_item))
    steps, numbers = [], torch.arange(len(episodes))
    while len(rows):
        before, after = (Moments(*(x[at] for x in tables)) for at in (rows, rows + 1))
        step = actions[rows], last_tics[rows], rewards[rows]
        events, following = observe(games, before, after, *step, is_item)
        steps.append(keep(Steps(games, actions[rows], events, last_tics[rows] == 0, numbers)))
        going = lengths > len(steps)
        games = Games(*(x[going] for x in following))
        rows, lengths, numbers = rows[going] + 1, lengths[going], numbers[going]
    return joined(steps)


def first_games(moments: Moments, num_kinds: int) -> Games:
    seen, poses, counters, heights = moments
    games = state.begin(counters, poses[:, :2], poses[:, 2].deg2rad(), _objects(seen))
    return (
        state.in_level(games, heights[:, 0], heights[:, 1:], num_kinds)
        if heights.numel()
        else games
    )


def observe(
    games: Games,
    before: Moments,
    after: Moments,
    actions: Tensor,
    last_tics: Tensor,
    rewards: Tensor,
    is_item: Tensor,
) -> tuple[Events, Games]:
    """The events of a real step, and the games after it."""
    moved, change, risen = (
        (new - old).float() for old, new in zip(before[1:], after[1:], strict=True)
    )
    fates, new = _fates(games.objects, after.seen, last_tics == 0)
    events = Events(
        turn=((moved[:, 2] + 180).remainder(360) - 180).deg2rad(),
        stride=moved[:, :2],
        ammo=change[:, AMMO],
        harm=change[:, HEALTH].clamp(max=0),
        last_tics=last_tics,
        kills=change[:, KILLS],
        healing=change[:, HEALTH].clamp(min=0),
        extras=torch.cat([change[:, len(COUNTERS) :], rewards], 1),
        rise=risen[:, :1],
        shifts=risen[:, 1:],
        **fates,
    )
    taken = is_item[games.objects[..., KIND].long()] & (events.fate == state.ENDS)
    games = state.after(games, actions, events, new, taken if risen.numel() else None)
    return events, games._replace(counters=after.counters)


def joined(steps: Sequence[Steps]) -> Steps:
    all_games, all_actions, all_events, drawn, owners = zip(*steps, strict=True)
    return Steps(
        Games(*map(torch.cat, zip(*all_games, strict=True))),
        torch.cat(all_actions),
        Events(*map(torch.cat, zip(*all_events, strict=True))),
        torch.cat(drawn),
        torch.cat(owners),
    )


def _columns(
    episode: Episode, scenario: Scenario, names: list[str], slots: int, terrain: Terrain | None
) -> list[np.ndarray]:
    """Each with a row before every step, and one after the last."""
    header = episode.header
    seen = in_slots(sight(episode), header.steps + 1, names, slots)
    last_tics = np.zeros(header.steps + 1, np.float32)
    if header.frames == header.steps:
        last_tics[-2] = episode.array("tics")[-1].clip(1, scenario.frame_skip)
    actions = np.append(episode.array("actions"), 0).astype(np.int64)
    counters = np.c_[episode.counters(scenario), episode.variables(scenario.carried_counters)]
    rewards = np.pad(episode.array("rewards"), (0, 1))[:, None]
    heights = rewards[:, :0]  # the player's, and those that move
    if terrain:
        moving = episode.heights().reshape(len(rewards), -1)[:, terrain.moving.cpu().numpy()]
        heights = np.c_[episode.variables(("POSITION_Z",)), moving]
    elif scenario.has_formula:
        rewards = rewards[:, :0]
    poses = episode.variables(POSE)
    return [seen, poses, counters.astype(np.int64), heights, actions, last_tics, rewards]


def in_slots(sighting: Sighting, frames: int, names: list[str], slots: int) -> np.ndarray:
    """As `Moments.seen`. A world may be shown other kinds, or more objects, than it can hold."""
    frame, kind, _, numbers, own_names = sighting
    seen = np.zeros((frames, slots, 1 + numbers.shape[1]), np.float32)
    kind = np.array([names.index(x) + 1 if x in names else 0 for x in own_names], int)[kind]
    frame, kind, numbers = (x[kind > 0] for x in (frame, kind, numbers))
    slot, rows = np.arange(len(frame)) - np.searchsorted(frame, frame), np.c_[kind, numbers]
    seen[frame[slot < slots], slot[slot < slots]] = rows[slot < slots]
    return seen


def _objects(seen: Tensor) -> Tensor:
    kind, ids, x, y, _, angle, _ = seen.unbind(-1)
    return state.new_objects(kind, ids, torch.stack([x, y], -1), direction(angle.deg2rad()))


def _fates(before: Tensor, seen: Tensor, drawn: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """The objects' part of the events, and the new ones [B, N, FIELDS]."""
    now, present = _objects(seen), before[..., KIND] > 0
    # An object that becomes another kind, as a monster does a corpse, ends and is new.
    old_keys, keys = (x[..., state.ID].long() * 2**16 + x[..., KIND].long() for x in (before, now))
    ordered, order = keys.sort()
    index = order.gather(1, torch.searchsorted(ordered, old_keys).clamp(max=keys.shape[1] - 1))
    stays = (keys.gather(1, index) == old_keys) & present
    is_new = (now[..., KIND] > 0) & (
        torch.zeros_like(keys).scatter_add(1, index, stays.long()) == 0
    )
    itself = pick(now, index).where(stays[..., None], before)
    facing, place = itself[..., FACING], itself[..., PLACE]
    wounded = seen[..., -1].gather(1, index)
    fate = (state.WOUNDED * wounded).where(stays, state.ENDS) * (present & drawn[:, None])

    newest = (~is_new).byte().argsort(dim=1, stable=True)[:, :_MOST_NEW]
    now, is_new = pick(now, newest), pick(is_new, newest)
    ahead, left = seen_along(now[:, None, :, PLACE] - place[:, :, None], facing[:, :, None]).unbind(
        -1
    )
    aligned = facing @ now[..., FACING].mT > 0.999
    parent = aligned & (ahead > 0) & (ahead < _MUZZLE) & (left.abs() < _STRAY)
    parent &= stays[..., None] & is_new[:, None]
    launches, child = parent.max(2)
    strangers = now * (is_new & ~parent.any(1))[..., None]
    arrivals = pick(strangers, strangers[..., KIND].sign().topk(ARRIVALS).indices)
    return {
        "fate": fate,
        "facing": facing,
        "move": seen_along(place - before[..., PLACE], facing),
        "launch": now[..., KIND].gather(1, child) * launches,
        "reach": ahead.gather(2, child[..., None])[..., 0] * launches,
        "arrival": arrivals[..., KIND],
        "arrival_place": arrivals[..., PLACE],
        "arrival_facing": arrivals[..., FACING],
    }, now * is_new[..., None]
