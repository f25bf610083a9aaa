"""A state as the network reads it: each object as the player would measure it, and as it would.

Doom's rules are thresholds on distances, so distances come through a few soft ones.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.objects import direction, seen_along
from neural_doom_env.worlds.legacy.mapped.games import (
    CLOCKS,
    FACING,
    HOME,
    KIND,
    MOVES,
    PAST_ACTIONS,
    PAST_STEPS,
    PLACE,
    WOUNDS,
    Games,
)

_TABLES = {
    "ranges": (28, 40, 56, 76, 100, 150, 250, 450, 800),
    "boxes": (22, 30, 36, 46, 60),  # Doom's bodies are squares
    "widths": (8, 16, 24, 34, 50, 90),  # beside the line of fire
    "spans": (1, 3, 8, 24, 128),  # of steps
    "periods": (2, 3, 4, 5, 7, 8),
    "pauses": tuple(range(10)),
    "shares": (0, 0.25, 0.5, 0.75, 1),  # of a step: a shot can leave on any of its tics
}


def within(x: Tensor, limits: Tensor) -> Tensor:
    return (8 - x[..., None] * (8 / limits)).clamp(min=-12).sigmoid()  # a CPU is slow near zero


class Senses(nn.Module):
    OBJECT_SIZE, ENCOUNTER_SIZE, TURNED_SIZE = 98, 74, 8

    ranges: Tensor
    boxes: Tensor
    widths: Tensor
    spans: Tensor
    periods: Tensor
    pauses: Tensor
    shares: Tensor
    lines: Tensor  # [L, 4]: an arena's walls
    bounds: Tensor  # [2, 2]: the map's corner and its size
    most_counters: Tensor

    def __init__(self, num_actions: int, lines: int) -> None:
        super().__init__()
        self.num_actions = num_actions
        self.player_size = (PAST_ACTIONS + 1) * (num_actions + 1) + 7 * PAST_STEPS + 40
        for name, values in _TABLES.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        for name, shape in (("lines", (lines, 4)), ("bounds", (2, 2)), ("most_counters", (3,))):
            self.register_buffer(name, torch.ones(shape))

    def motion(self, games: Games, action: Tensor) -> Tensor:
        """[B, 4 + 3 (actions + 1)]: all that a free stride depends on, and about linearly."""
        strides = seen_along(games.strides, direction(games.angle)[:, None]).flatten(1) / 16
        return torch.cat([strides, self._pressed(games, action)[:, :3].flatten(1)], 1)

    def player(self, games: Games, action: Tensor) -> Tensor:
        """[B, player_size]"""
        facing, counters = direction(games.angle), games.counters[:, :3].float()
        parts = [
            self._pressed(games, action),
            (games.past / 4).tanh(),
            games.past[..., :3].sign(),
            (counters[..., None] / self.spans[1:]).tanh(),
            ((self.most_counters - counters) / 16).tanh(),
            (games.age[:, None] / self.spans).tanh(),
            direction(2 * torch.pi * games.age[:, None] / self.periods),
            seen_along(games.strides, facing[:, None]) / 16,
            self._on_map(games.place),
            facing,
        ]
        return torch.cat([part.flatten(1) for part in parts], 1)

    def objects(self, games: Games, wall: Tensor) -> tuple[Tensor, Tensor]:
        """[B, slots, OBJECT_SIZE], and the way to each one's nearest neighbour [B, slots, 2]."""
        objects = games.objects
        place, facing, clocks = objects[..., PLACE], objects[..., FACING], objects[..., CLOCKS]
        offset = place - games.place[:, None]
        to_player, neighbour = seen_along(-offset, facing), self._neighbours(objects)
        moves = seen_along(objects[..., MOVES].unflatten(-1, (-1, 2)), facing[:, :, None])
        parts = [
            self._nearness(offset),
            F.normalize(seen_along(offset, direction(games.angle)[:, None]), dim=-1),
            F.normalize(to_player, dim=-1),
            (to_player / 48).tanh(),
            (moves / 24).tanh().flatten(2),
            (objects[..., MOVES][..., :2] / 24).tanh(),
            facing,
            (8 * torch.atan2(facing[..., 1:], facing[..., :1])).cos(),  # on a compass point?
            (clocks[..., None] / self.spans).tanh().flatten(2),
            clocks[..., 1, None] == self.pauses,
            direction(2 * torch.pi * clocks[..., :1] / self.periods[:2]).flatten(2),
            (objects[..., WOUNDS, None] / self.spans[:2]).tanh(),
            self._on_map(place),
            self._on_map(objects[..., HOME]),
            within(wall.clamp(max=1e4), self.ranges[:4]),
            (seen_along(neighbour, facing) / 48).tanh(),
            within(neighbour.norm(dim=-1), self.ranges),
        ]
        return torch.cat(parts, -1), neighbour

    def encounters(self, games: Games, turn: Tensor, stride: Tensor) -> Tensor:
        """[B, slots, ENCOUNTER_SIZE]: where each object lies while the player makes this step."""
        place, last_move = games.objects[..., PLACE], games.objects[..., MOVES][..., :2]
        path = games.place[:, None] + self.shares[:, None] * stride[:, None]
        gaze = direction(games.angle[:, None] + self.shares * turn[:, None])
        ahead, left = seen_along(place[:, :, None] - path[:, None], gaze[:, None]).unbind(-1)
        aim = torch.cat([within(left.abs(), self.widths), (left[..., None] / 32).tanh()], -1)
        offset = place - path[:, -1:]
        drift = seen_along(last_move, gaze[:, -1:])
        parts = [
            (aim * (ahead[..., None] > 0)).flatten(2),
            self._nearness(offset),
            self._nearness(offset + last_move),
            within((offset + last_move / 2).abs().amax(-1), self.boxes),
            (drift / 24).tanh(),
        ]
        return torch.cat(parts, -1)

    def turned(self, games: Games, facing: Tensor) -> Tensor:
        """[B, slots, TURNED_SIZE]: what an object has before it once it has this `facing`."""
        objects = games.objects
        parts = [
            seen_along(objects[..., FACING], facing),
            F.normalize(seen_along(games.place[:, None] - objects[..., PLACE], facing), dim=-1),
            (seen_along(objects[..., MOVES][..., :2], facing) / 24).tanh(),
            facing,
        ]
        return torch.cat(parts, -1)

    def _pressed(self, games: Games, action: Tensor) -> Tensor:
        actions = torch.cat([action[:, None] + 1, games.actions], 1)
        return (
            actions[..., None] == torch.arange(self.num_actions + 1, device=action.device)
        ).float()

    def _nearness(self, offset: Tensor) -> Tensor:
        circle, square = offset.norm(dim=-1), offset.abs().amax(-1)
        return torch.cat(
            [within(circle, self.ranges), within(square, self.boxes), (offset / 64).tanh()], -1
        )

    def _on_map(self, place: Tensor) -> Tensor:
        return 2 * (place - self.bounds[0]) / self.bounds[1] - 1

    @staticmethod
    def _neighbours(objects: Tensor) -> Tensor:
        place = objects[..., PLACE] + 1e4 * (objects[..., KIND, None] == 0)  # none is near
        x, y = (place[:, None, :, axis] - place[:, :, None, axis] for axis in (0, 1))
        itself = torch.eye(place.shape[1], device=place.device)
        index = (x * x + y * y + 1e12 * itself).argmin(-1)
        return place.gather(1, index[..., None].expand_as(place)) - place
