"""Where each object in view goes in a step, or whether it is gone: killed, hidden or out of view.

A move is sampled, like every other event. Left to a small denoiser, a monster whose next place is
unsure fades, splits or changes its kind.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen import boxes
from neural_doom_env.worlds.legacy.screen.bearings import FULL_TURN, compass_waves
from neural_doom_env.worlds.legacy.screen.boxes import GROWTH, KIND, SHIFT, STATUS
from neural_doom_env.worlds.legacy.screen.conditioning import CounterEmbedding, SlotEmbedding
from neural_doom_env.worlds.legacy.screen.event_head import pick
from neural_doom_env.worlds.legacy.screen.layout import soft_bins

NUMBERS_PER_OBJECT = 4  # random ones: a choice of mode, and the box's three sides

_MODES = 6
_CODES = 12
_PAIR_WIDTH = 8
_OCTAVES = 7  # of an object's direction on the map: monsters walk along the compass
_AGES = 48  # every episode opens in much the same way


class Happening(NamedTuple):
    """What is known of a step by the time that its objects move."""

    actions: Tensor  # [B, A]
    turns: Tensor  # [B, 2]: the last step's, and this one's
    changes: Tensor  # [B, 3]
    heading: Tensor  # [B], before the step
    age: Tensor  # [B]: the episode's steps so far
    stride: Tensor | None = None  # [B, 2]: the player's, in cells ahead and to the left


class Forecast(NamedTuple):
    """For each object, a mixture of logistic distributions over its next box."""

    logits: Tensor  # [B, N, modes + 1]; the last is "gone"
    means: Tensor  # [B, N, modes, 3]
    scales: Tensor  # [B, N, modes, 3]


class Mover(nn.Module):
    def __init__(
        self,
        screen: tuple[int, int],
        kinds: int,
        num_actions: int,
        actions: int,
        width: int,
        strides: bool = False,
    ) -> None:
        super().__init__()
        self.height, self.width = screen
        self.labels = SlotEmbedding(2, max(kinds + 1, 3), width)
        self.actions = SlotEmbedding(actions, num_actions + 1, width)
        self.changes = CounterEmbedding(width)
        self.pair = nn.Linear(4, _PAIR_WIDTH)
        self.own = nn.Linear(3 * _CODES + 11 + 2 * _OCTAVES + _PAIR_WIDTH, width)
        self.stride = nn.Linear(4, width) if strides else None
        self.age = nn.Embedding(_AGES, width)
        nn.init.normal_(self.age.weight, std=0.1)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.out = nn.Linear(width, 7 * _MODES + 1)
        with torch.no_grad():
            self.out.weight.mul_(0.1)

    def forward(self, objects: Tensor, step: Happening) -> Forecast:
        """For `objects` [B, N, FIELDS], arriving ones included."""
        dtype, known = self.out.weight.dtype, objects.float()
        middle, wide, tall = known[..., boxes.BOX].clamp(min=1).unbind(2)
        status, unit = objects[..., STATUS], 0.5 + tall / 12  # near objects move further
        turned = self._turned(middle, step.turns[:, 1:] * (status != boxes.ARRIVING))
        walked = middle - self._turned(middle - known[..., SHIFT], step.turns[:, :1])
        walked = walked * (status == boxes.FOLLOWED)
        aim = (middle - self.width) / (wide + 4)
        here = objects[..., KIND] > 0
        figures = [
            tall.log() - 3,
            (wide / tall).log() + 0.7,
            (walked / unit).asinh(),
            (2 * known[..., GROWTH] / unit).asinh(),
            aim.asinh(),
            (-4 * aim.abs()).masked_fill(~here, -1e4).softmax(1),  # who would take a shot
            middle / self.width - 1,
            turned / self.width - 1,
            ((self.width - (middle - self.width).abs() - wide) / unit).asinh() / 2,  # to the edge
            ((self.width - (turned - self.width).abs() + wide) / unit).asinh() / 2,  # to leaving
            step.turns[:, 1:].expand_as(tall) * (32 / FULL_TURN),
        ]
        ahead = (step.heading + step.turns[:, 1])[:, None]
        bearing = ahead - (turned / self.width - 1).atan() * (FULL_TURN / math.tau)
        codes = [
            compass_waves(bearing, _OCTAVES),
            soft_bins(tall.log(), 1.6, 4.8, _CODES),
            soft_bins((wide / tall).log(), -2.0, 0.2, _CODES),
            soft_bins(turned / self.width, -0.1, 2.1, _CODES),
            torch.stack(figures, 2),
        ]
        others = self._others(turned, wide, tall, here)
        x = self.own(2 * torch.cat([*(code.to(dtype) for code in codes), others], 2))
        x = x + self.labels(torch.stack([objects[..., KIND], status], 2))
        if self.stride and step.stride is not None:
            # A step ahead pushes an object outwards, the more the further out it is.
            stride = step.stride[:, None].expand(-1, objects.shape[1], -1)
            outwards = stride * (turned / self.width - 1)[..., None]
            x = x + self.stride(2 * torch.cat([stride, outwards], 2).to(dtype))
        shared = self.actions(step.actions) / 2 + self.changes(step.changes)
        x = x + (shared + self.age(step.age.clamp(max=_AGES - 1)))[:, None]
        for layer in self.layers:
            x = x + layer(F.gelu(x))
        logits, shapes = self.out(F.gelu(x)).float().split([_MODES + 1, 6 * _MODES], 2)
        offsets, spreads = shapes.unflatten(2, (_MODES, 6)).chunk(2, 3)
        unit = unit[..., None, None]
        means = torch.stack([turned, wide, tall], 2)[:, :, None] + unit * offsets
        return Forecast(logits, means, 0.05 + unit * spreads.clamp(max=4).exp())

    def sample(self, forecast: Forecast, uniform: Tensor, temperature: float) -> Tensor:
        """With `uniform` [B, N, NUMBERS_PER_OBJECT] -> boxes [B, N, 3]; zeros for those gone."""
        mode = pick(forecast.logits, uniform[..., 0], temperature)
        index = mode.clamp(max=_MODES - 1)[..., None, None].expand(-1, -1, 1, 3)
        mean, scale = (x.gather(2, index)[:, :, 0] for x in forecast[1:])
        box = (mean + temperature * scale * uniform[..., 1:].logit()).round().long().clamp(min=1)
        return box.minimum(self._limits(box)) * (mode < _MODES)[..., None]

    def _turned(self, middle: Tensor, turn: Tensor) -> Tensor:
        """Where a direction ends up on the screen when the view turns: a guess to learn from."""
        angle = (middle / self.width - 1).atan() + turn * (math.tau / FULL_TURN)
        return (angle.clamp(-1.3, 1.3).tan() + 1) * self.width

    def _limits(self, box: Tensor) -> Tensor:
        """The largest middle, width and height. A box cannot reach past the screen's edge."""
        room = (self.width - (box[..., 0] - self.width).abs()).clamp(min=1)
        same = torch.ones_like(room)
        return torch.stack([same * (2 * self.width - 1), room, same * self.height], 2)

    def _others(self, middle: Tensor, wide: Tensor, tall: Tensor, here: Tensor) -> Tensor:
        """[B, N, D]: the objects that could hide each one."""
        apart = (middle[..., None] - middle[:, None]) / (wide[..., None] + wide[:, None])
        nearer = (tall[:, None] / tall[..., None]).log()
        pairs = torch.stack([apart, apart.abs(), nearer, nearer.sign()], 3)
        other = ~torch.eye(here.shape[1], dtype=torch.bool, device=here.device)
        close = here[:, None] & other & (apart.abs() < 1.5)
        return (F.relu(self.pair(pairs.to(self.pair.weight.dtype))) * close[..., None]).sum(2)
