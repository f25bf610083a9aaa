"""The dynamics think only about the objects that can matter in a step. The others stay as they are.

In an arena those are all that ever act, and the nearest few that only lie there.
"""

import torch
from torch import Tensor

from neural_doom_env.objects import look_up, pick
from neural_doom_env.worlds.legacy.mapped.games import FACING, KIND, PLACE, Events, Games

OBJECTS_OWN = ("fate", "facing", "move", "launch", "reach")

_FAR = 1e5  # beyond any distance on a map


def in_focus(games: Games, still: Tensor, count: int) -> Tensor:
    """Slots [B, count], the empty ones last. `still` [kinds] is 1 for a kind that never acts."""
    kind = games.objects[..., KIND].long()
    distance = (games.objects[..., PLACE] - games.place[:, None]).norm(dim=-1)
    rank = (distance + _FAR * look_up(still, kind)).where(kind > 0, 2 * _FAR)
    return rank.argsort(dim=1, stable=True)[:, :count]


def narrow(games: Games, slots: Tensor) -> Games:
    return games._replace(objects=pick(games.objects, slots))


def narrow_events(events: Events, slots: Tensor) -> Events:
    return events._replace(**{name: pick(getattr(events, name), slots) for name in OBJECTS_OWN})


def widen_events(events: Events, slots: Tensor, games: Games) -> Events:
    """The inverse of `narrow_events`, with nothing happening in the other slots."""
    facing, wide = games.objects[..., FACING], {}
    for name in OBJECTS_OWN:
        part = getattr(events, name)
        rest = torch.zeros_like(facing if part.ndim > 2 else facing[..., 0])
        index = slots[..., None].expand_as(part) if part.ndim > 2 else slots
        wide[name] = (facing if name == "facing" else rest).scatter(1, index, part)
    return events._replace(**wide)
