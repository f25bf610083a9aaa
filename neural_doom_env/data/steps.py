"""Recorded episodes as a mapped world's states, and the events that led from each to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.model.state import games as state
from neural_doom_env.model.state.games import ARRIVALS, FACING, KIND, PLACE, Events, Games
from neural_doom_env.objects import MISSILE, MONSTER, direction, group_of, pick, seen_along
from neural_doom_env.scenario import AMMO, COUNTERS, HEALTH, KILLS, POSE, Scenario

_SPLASH = 96  # blood appears this near to whoever was hit, at most
_MUZZLE, _STRAY = 96, 8  # a new object is another's if it lies ahead of it within these


class Sighting(NamedTuple):
    """An episode's objects, a row for each in each frame."""

    frame: np.ndarray
    name: np.ndarray
    group: np.ndarray
    numbers: np.ndarray  # id, x, y, z, angle, and whether it was wounded in the step before


class Steps(NamedTuple):
    games: Games  # before each step
    actions: Tensor
    events: Events
    drawn: Tensor  # False where the step ended the game, so that only its counters are known
    episode: Tensor  # which one. With the game's age, it names the frame before the step


def sight(episode: Episode) -> Sighting:
    actors, kinds = episode.actors(), episode.header.kinds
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
    names = np.array([each.name for each in kinds])[kind]
    return Sighting(*(x[group > 0] for x in (frame, names, group, numbers)))


def follow(episodes: Sequence[Episode], scenario: Scenario, names: list[str], slots: int) -> Steps:
    """All episodes go forward together, so the first rows are their first steps."""
    lengths = torch.tensor([episode.header.steps for episode in episodes])
    rows = (lengths + 1).cumsum(0) - lengths - 1
    columns = zip(*(_columns(episode, scenario, names, slots) for episode in episodes), strict=True)
    seen, poses, counters, actions, last_tics, rewards = (
        torch.from_numpy(np.concatenate(x)) for x in columns
    )
    poses[:, 2].deg2rad_()
    games = state.begin(counters[rows], poses[rows, :2], poses[rows, 2], _objects(seen[rows]))
    steps, numbers = [], torch.arange(len(episodes))
    while len(rows):
        change = (counters[rows + 1] - counters[rows]).float()
        moved = poses[rows + 1] - poses[rows]
        fates, new = _fates(games.objects, seen[rows + 1], last_tics[rows] == 0)
        events = Events(
            turn=(moved[:, 2] + torch.pi).remainder(2 * torch.pi) - torch.pi,
            stride=moved[:, :2],
            ammo=change[:, AMMO],
            harm=change[:, HEALTH].clamp(max=0),
            last_tics=last_tics[rows],
            kills=change[:, KILLS],
            healing=change[:, HEALTH].clamp(min=0),
            extras=torch.cat([change[:, len(COUNTERS) :], rewards[rows]], 1),
            **fates,
        )
        steps.append(Steps(games, actions[rows], events, last_tics[rows] == 0, numbers))
        games = state.after(games, actions[rows], events, new)._replace(counters=counters[rows + 1])
        going = lengths > len(steps)
        games = Games(*(x[going] for x in games))
        rows, lengths, numbers = rows[going] + 1, lengths[going], numbers[going]
    all_games, all_actions, all_events, drawn, owners = zip(*steps, strict=True)
    return Steps(
        Games(*map(torch.cat, zip(*all_games, strict=True))),
        torch.cat(all_actions),
        Events(*map(torch.cat, zip(*all_events, strict=True))),
        torch.cat(drawn),
        torch.cat(owners),
    )


def _columns(
    episode: Episode, scenario: Scenario, names: list[str], slots: int
) -> list[np.ndarray]:
    """Each with a row before every step, and one after the last."""
    header, (frame, name, _, numbers) = episode.header, sight(episode)
    seen = np.zeros((header.steps + 1, slots, 1 + numbers.shape[1]), np.float32)
    # A world can be shown a recording that has other kinds, or more objects, than it can hold.
    frame, name, numbers = (x[np.isin(name, names)] for x in (frame, name, numbers))
    slot = np.arange(len(frame)) - np.searchsorted(frame, frame)
    rows = np.c_[1 + np.searchsorted(names, name), numbers]
    seen[frame[slot < slots], slot[slot < slots]] = rows[slot < slots]
    last_tics = np.zeros(header.steps + 1, np.float32)
    if header.frames == header.steps:
        last_tics[-2] = episode.array("tics")[-1].clip(1, scenario.frame_skip)
    actions = np.append(episode.array("actions"), 0).astype(np.int64)
    counters = np.c_[episode.counters(scenario), episode.variables(scenario.further_counters)]
    rewards = np.pad(episode.array("rewards"), (0, 1))[:, None]
    learned = rewards[:, :0] if scenario.has_formula else rewards
    return [seen, episode.variables(POSE), counters.astype(np.int64), actions, last_tics, learned]


def _objects(seen: Tensor) -> Tensor:
    kind, ids, x, y, _, angle, _ = seen.unbind(-1)
    return state.new_objects(kind, ids, torch.stack([x, y], -1), direction(angle.deg2rad()))


def _fates(before: Tensor, seen: Tensor, drawn: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """The objects' part of the events, and the new ones [B, slots, FIELDS]."""
    now, present = _objects(seen), before[..., KIND] > 0
    same = (before[:, :, None, :2] == now[:, None, :, :2]).all(-1) & present[
        ..., None
    ]  # kind and id
    stays, index = same.max(2)
    itself = pick(now, index).where(stays[..., None], before)
    facing, place = itself[..., FACING], itself[..., PLACE]
    wounded = seen[..., -1].gather(1, index)
    fate = (state.WOUNDED * wounded).where(stays, state.ENDS) * (present & drawn[:, None])

    is_new = (now[..., KIND] > 0) & ~same.any(1)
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
