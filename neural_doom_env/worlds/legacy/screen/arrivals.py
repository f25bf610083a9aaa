"""Which objects come into view in a step, and where.

They are drawn one after another: a slot or "no more", then a kind and size. Drawn independently
for each slot, a remembered monster would often come back twice, or not at all.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.boxes import MOST_ARRIVALS
from neural_doom_env.worlds.legacy.screen.conditioning import look_up
from neural_doom_env.worlds.legacy.screen.event_head import pick


class Arrivals(nn.Module):
    """Its methods take `features` [B, slots, width]. Choice number `slots` is "no more"."""

    def __init__(self, slots: int, classes: int, width: int) -> None:
        super().__init__()
        self.slots = slots
        self.place = nn.Linear(width, 2)  # a slot's odds, and how much taking it ends the drawing
        self.kind = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, classes - 1))
        self.stop = nn.Parameter(torch.tensor(5.0))
        self.crowding = nn.Parameter(-3 / (1 + torch.arange(slots) / 2))  # by distance

    def sample(self, features: Tensor, uniform: Tensor, temperature: float) -> Tensor:
        """With `uniform` [B, 2 * MOST_ARRIVALS] -> each slot's class, or 0 [B, slots]."""
        odds, ends = self._odds(features)
        choices: list[Tensor] = []
        for number in range(MOST_ARRIVALS):
            odds = self._after(odds, ends, choices[-1]) if choices else odds
            choices.append(pick(odds, uniform[:, number], temperature))
        chosen = torch.stack(choices, 1)
        kinds = pick(self._kind_logits(features, chosen), uniform[:, MOST_ARRIVALS:], temperature)
        return chosen.new_zeros(len(chosen), self.slots + 1).scatter_(1, chosen, 1 + kinds)[:, :-1]

    def _odds(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [B, slots + 1], and what each choice adds to that of "no more".

        A sure arrival at an unsure place makes several slots likely. One of them must settle all.
        """
        odds, ends = self.place(features).float().unbind(2)
        odds = odds - self.stop
        return F.pad(odds, (0, 1)), F.pad(ends + F.softplus(odds), (0, 1))

    def _after(self, odds: Tensor, ends: Tensor, choice: Tensor) -> Tensor:
        """An arrival takes its slot and discourages those near it; "no more" closes them all."""
        choice = choice[:, None]
        distance = (torch.arange(self.slots, device=odds.device) - choice).abs()
        slots = odds[:, :-1] + 2 * look_up(self.crowding, distance.clamp(max=self.slots - 1))
        slots = slots.masked_fill((distance == 0) | (choice == self.slots), -torch.inf)
        return torch.cat([slots, odds[:, -1:] + ends.gather(1, choice)], 1)

    def _kind_logits(self, features: Tensor, chosen: Tensor) -> Tensor:
        index = chosen.clamp(max=self.slots - 1)[..., None].expand(-1, -1, features.shape[2])
        return self.kind(features.gather(1, index))
