"""A pixels world's state: its last latents, actions and events, and what it keeps for longer."""

from typing import NamedTuple

import torch
from torch import Tensor

from neural_doom_env.objects import look_up

HISTORY = 16  # steps of events that are kept, and at least as many of actions
EVENTS = 4  # the changes to the three counters, and the reward
STRIDE_UNIT = 1 / 64  # of a pixel. Strides are whole numbers, so that no precision rounds them

_SIZES, _SPANS = (4, 16, 64), (1, 4, 16, 64, 256, 1024)


class Past(NamedTuple):
    """A batch of games."""

    counters: Tensor  # [B, 3]
    latents: Tensor  # [B, K, C, rows, columns], oldest first. An episode's first frame pads them
    actions: Tensor  # [B, A], newest first: each plus 1, and 0 before the episode
    events: Tensor  # [B, HISTORY, EVENTS], newest first
    age: Tensor  # [B], in steps
    memory: Tensor  # [B, M]: the reward head's
    slid: Tensor  # [B]: pixels by which the picture has slid to the left since the start

    def acting(self, action: Tensor) -> "Past":
        """As the reward head reads it: with the coming step's `action` [B]."""
        return self._replace(actions=torch.cat([action[:, None] + 1, self.actions[:, :-1]], 1))

    def told(self, events: Tensor, counters: Tensor, slid: Tensor) -> "Past":
        """As the denoiser reads it: all of the step is known but its picture."""
        events = torch.cat([events[:, None], self.events[:, :-1]], 1)
        return self._replace(counters=counters, events=events, age=self.age + 1, slid=slid)

    def slid_on(self, strides: Tensor) -> Tensor:
        """It is `acting` -> its `slid` after that step."""
        return self.slid + _stride(strides, self.actions)


class Log(NamedTuple):
    """Episodes end to end, a row for each frame, with the step that follows that frame."""

    counters: Tensor  # [N, 3]
    actions: Tensor  # [N]
    events: Tensor  # [N, EVENTS]
    age: Tensor  # [N]
    slid: Tensor  # [N]

    def sliding(self, strides: Tensor) -> "Log":
        """With its `slid` summed from those."""
        rows, back = torch.arange(len(self.age)), torch.arange(strides.ndim)
        taken = (self.actions[(rows[:, None] - back).clamp(min=0)] + 1) * (
            back <= self.age[:, None]
        )
        steps = _stride(strides.cpu(), taken).double()
        sums = steps.cumsum(0) - steps
        return self._replace(slid=(sums - sums[rows - self.age]).float())

    def at(self, rows: Tensor, latents: Tensor, actions: int) -> Past:
        """The states before the steps `rows` [B], with so many `actions`, and no memory."""
        age, back = self.age[rows], torch.arange(1, actions + 1, device=rows.device)
        earlier, known = (rows[:, None] - back).clamp(min=0), back <= age[:, None]
        events = self.events[earlier[:, :HISTORY]] * known[:, :HISTORY, None]
        taken, memory = (self.actions[earlier] + 1) * known, events[:, 0, :0]
        return Past(
            self.counters[rows], latents, taken, events, age.float(), memory, self.slid[rows]
        )


def _stride(strides: Tensor, actions: Tensor) -> Tensor:
    """`strides` has an axis for each of the last few `actions`, or none if nothing slides."""
    index = actions.new_zeros(len(actions))
    for axis, size in enumerate(strides.shape):
        index = index * size + actions[:, axis]
    return look_up(strides.flatten(), index) * STRIDE_UNIT


def one_hot(actions: Tensor, num_actions: int) -> Tensor:
    """[B, A] -> [B, A * (num_actions + 1)]"""
    choices = torch.arange(num_actions + 1, device=actions.device)
    return (actions[..., None] == choices).flatten(1).float()


def feel(past: Past, steps: int) -> Tensor:
    """The counters, the age and the last `steps` of events -> [B, felt_size(steps)].

    All of it saturates, since an agent may well outlive and outscore the recording.
    """
    events = past.events[:, :steps].flatten(1)
    parts = [events.sign(), (events / 16).tanh(), past.counters.sign()]
    parts += [(past.counters / size).tanh() for size in _SIZES]
    parts += [(past.age[:, None] / span).tanh() for span in _SPANS]
    return torch.cat(parts, 1)


def felt_size(steps: int) -> int:
    return 2 * EVENTS * steps + 3 * (1 + len(_SIZES)) + len(_SPANS)


def to_columns(latents: Tensor) -> Tensor:
    """[B, ..., columns] -> [B, columns, D]"""
    return latents.flatten(1, -2).transpose(1, 2).contiguous()


def push(context: Tensor, latent: Tensor, hold: Tensor) -> None:
    """Slide `latent` [B, C, H, W] into `context` [B, K, C, H, W], except where `hold` [B]."""
    slid = torch.cat([context[:, 1:], latent[:, None]], 1)
    torch.where(hold.view(-1, 1, 1, 1, 1), context, slid, out=context)
