"""The state of a batch of games, what can happen in a step, and how one becomes the next.

Training builds its states with `after` too, so the network meets no other kind in a dream.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from neural_doom_env.objects import on_map, pick

# An object's numbers. Kind 0 is an empty slot.
KIND, ID, WOUNDS = 0, 1, 2
PLACE, FACING, HOME = slice(3, 5), slice(5, 7), slice(7, 9)
CLOCKS = slice(9, 15)  # steps since it came, moved, turned, was wounded, launched, and stood
MOVES = slice(15, 21)  # its last three, newest first
FIELDS = 21

GOES_ON, WOUNDED, ENDS = range(3)

PAST_ACTIONS, PAST_STEPS = 16, 32
ARRIVALS = 2  # objects that can appear from nowhere in one step

_LONG_AGO = 100  # steps


class Games(NamedTuple):
    counters: Tensor  # [B, 3], and then any further ones of a config
    place: Tensor  # [B, 2]
    angle: Tensor  # [B], in radians
    strides: Tensor  # [B, 2, 2]: the last two, newest first, as all that follows
    actions: Tensor  # [B, PAST_ACTIONS]: each plus 1, and 0 before the episode
    past: Tensor  # [B, PAST_STEPS, 4]: the changes to the counters, and arrivals or pickups
    age: Tensor  # [B], in steps
    next_id: Tensor  # [B]
    objects: Tensor  # [B, slots, FIELDS]
    latents: Tensor  # [B, 2, rows, columns, C]: the frame's and its sketch's. Or [B, 0], unseen
    # A level's. In an arena they have no columns.
    height: Tensor  # [B, 3]: the player's z, and its last two rises
    movers: (
        Tensor  # [B, M, 4]: a height, its last shift, steps since one, and the last that was one
    )
    taken: Tensor  # [B, kinds]: how many items of each the player has picked up


class Events(NamedTuple):
    """One step, in the order in which it is sampled."""

    turn: Tensor  # [B]
    stride: Tensor  # [B, 2]
    ammo: Tensor  # [B]
    harm: Tensor  # [B]: the change in health, if it falls
    last_tics: Tensor  # [B]: how long the step lasts if it ends the game, and otherwise 0
    fate: Tensor  # [B, slots]: GOES_ON, WOUNDED or ENDS
    kills: Tensor  # [B]
    healing: Tensor  # [B]: the change in health, if it rises
    facing: Tensor  # [B, slots, 2]
    move: Tensor  # [B, slots, 2]: ahead and left of that facing
    launch: Tensor  # [B, slots]: the kind of a new object that sets off along that facing, or 0
    reach: Tensor  # [B, slots]: how far it has come
    arrival: Tensor  # [B, ARRIVALS]: a kind, or 0
    arrival_place: Tensor  # [B, ARRIVALS, 2]
    arrival_facing: Tensor  # [B, ARRIVALS, 2]
    extras: Tensor  # [B, 0]; in a config's game, the further counters' changes, and the reward
    rise: Tensor  # [B, 1] in a level, and otherwise [B, 0]
    shifts: Tensor  # [B, M]: of the heights that move

    @property
    def changes(self) -> Tensor:
        return torch.stack([self.ammo, self.kills, self.harm + self.healing], 1).round().long()


def begin(counters: Tensor, place: Tensor, angle: Tensor, objects: Tensor) -> Games:
    """Games with no past, from `new_objects` [B, slots, FIELDS]."""
    count, zeros = len(place), place.new_zeros
    past = (zeros(count, 2, 2), zeros(count, PAST_ACTIONS).long(), zeros(count, PAST_STEPS, 4))
    next_id = objects[..., ID].amax(1) + 1
    empty = (zeros(count, 0) for _ in range(4))
    return Games(counters, place, angle, *past, zeros(count), next_id, objects, *empty)


def in_level(games: Games, z: Tensor, heights: Tensor, num_kinds: int) -> Games:
    """From `begin`, with the player's `z` [B] and the `heights` that move [B, M]."""
    movers = torch.nn.functional.pad(heights[..., None], (0, 3))
    movers[..., 2] = _LONG_AGO
    height = torch.nn.functional.pad(z[:, None], (0, 2))
    return games._replace(height=height, movers=movers, taken=z.new_zeros(len(z), num_kinds))


def new_objects(kind: Tensor, ids: Tensor, place: Tensor, facing: Tensor) -> Tensor:
    """[..., FIELDS]"""
    known = torch.cat([torch.stack([kind, ids, 0 * kind], -1), place, facing, place], -1)
    return torch.nn.functional.pad(known, (0, FIELDS - HOME.stop)) * (kind[..., None] > 0)


def newcomers(games: Games, events: Events) -> Tensor:
    """All that `events` launch or bring [B, slots + ARRIVALS, FIELDS]."""
    ahead = on_map(events.move, events.facing) + events.facing * events.reach[..., None]
    kind = torch.cat([events.launch, events.arrival], 1)
    return new_objects(
        kind,
        games.next_id[:, None] + (kind > 0).cumsum(1) - 1,
        torch.cat([games.objects[..., PLACE] + ahead, events.arrival_place], 1),
        torch.cat([events.facing, events.arrival_facing], 1),
    )


def after(
    games: Games, action: Tensor, events: Events, new: Tensor, taken: Tensor | None = None
) -> Games:
    """The next state, but for its counters and latents. `new` [B, N, FIELDS] take empty slots.

    In a level, `taken` [B, slots] are the items that the player picks up.
    """
    old, move = games.objects, on_map(events.move, events.facing)
    wounded, moved = events.fate == WOUNDED, events.move.abs().sum(-1) > 0.1
    restarts = [
        torch.zeros_like(wounded),
        moved,
        (events.facing - old[..., FACING]).abs().sum(-1) > 0.01,
        wounded,
        events.launch > 0,
        ~moved,
    ]
    parts = [
        old[..., :WOUNDS],
        old[..., WOUNDS, None] + wounded[..., None],
        old[..., PLACE] + move,
        events.facing,
        old[..., HOME],
        (old[..., CLOCKS] + 1) * ~torch.stack(restarts, -1),
        move,
        old[..., MOVES][..., :-2],
    ]
    stays = (old[..., KIND] > 0) & (events.fate != ENDS)
    noted = events.arrival > 0 if taken is None else taken
    step = torch.cat([events.changes, noted.sum(1, keepdim=True)], 1)
    return Games(
        games.counters,
        games.place + events.stride,
        (games.angle + events.turn).remainder(2 * torch.pi),
        _push(games.strides, events.stride),
        _push(games.actions, action + 1),
        _push(games.past, step.float()),
        games.age + 1,
        games.next_id.maximum(new[..., ID].amax(1) + 1),
        _admit(torch.cat(parts, -1), stays, new),
        games.latents,
        *(games[-3:] if taken is None else _level_after(games, events, taken)),
    )


def _level_after(games: Games, events: Events, taken: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    (height, _, waited, begun), shift = games.movers.unbind(-1), events.shifts
    movers = [height + shift, shift, (waited + 1) * (shift == 0), begun.where(shift == 0, shift)]
    return (
        torch.cat([games.height[:, :1] + events.rise, events.rise, games.height[:, 1:2]], 1),
        torch.stack(movers, -1),
        games.taken.scatter_add(1, games.objects[..., KIND].long(), taken.float()),
    )


def _push(past: Tensor, newest: Tensor) -> Tensor:
    return torch.cat([newest[:, None], past[:, :-1]], 1)


def _admit(objects: Tensor, stays: Tensor, new: Tensor) -> Tensor:
    """The nth empty slot takes the nth new object. With no slot left, one is lost."""
    index = torch.searchsorted((new[..., KIND] > 0).cumsum(1), (~stays).cumsum(1))
    padded = torch.nn.functional.pad(new, (0, 0, 0, 1))
    return objects.where(stays[..., None], pick(padded, index))
