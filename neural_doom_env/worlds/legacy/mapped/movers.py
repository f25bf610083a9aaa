"""Doors and lifts. What sets each one off is counted in the recording; how it moves is learned.

A door is opened a few dozen times in a whole recording, which is too seldom for a gradient.
"""

import torch
from torch import Tensor, nn

from neural_doom_env.worlds.choices import Choices
from neural_doom_env.worlds.legacy.mapped.games import Games
from neural_doom_env.worlds.legacy.mapped.senses import within

_WAITS, _SIGNS = 44, 12  # steps of standing that are told apart; and numbers that are given
_WIDTH = 64


class Movers(nn.Module):
    limits: Tensor  # [2, M]: the least and the most height of each
    places: Tensor  # [M, 2, 2]: the middle of its sector, and half of its size
    by_use: Tensor  # [faces + 1, M + 1]: how often USE on a face set it off, or ended the game
    by_crossing: Tensor  # [lines, M]
    needs: Tensor  # [M] int64: a kind without which USE never worked, or 0
    options: Tensor  # [K, 1]
    ranges: Tensor

    def __init__(self, movers: int, lines: int, options: int) -> None:
        super().__init__()
        for name, shape in (
            ("limits", (2, movers)),
            ("places", (movers, 2, 2)),
            ("by_use", (2 * lines + 1, movers + 1)),
            ("by_crossing", (lines, movers)),
            ("options", (options, 1)),
        ):
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("needs", torch.zeros(movers, dtype=torch.int64))
        self.register_buffer("ranges", torch.tensor([24.0, 48, 96]))
        self.own = nn.Parameter(0.1 * torch.randn(movers, _WIDTH))
        self.read = nn.Linear(_WAITS + _SIGNS + 6, _WIDTH)
        self.out = nn.Sequential(
            nn.GELU(), nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, options)
        )

    def used(self, games: Games, face: Tensor) -> Tensor:
        """USE on a face [B], or -1 -> its chance to work, on each and on the exit [B, M + 1]."""
        has = (games.taken.index_select(1, self.needs) > 0) | (self.needs == 0)
        return torch.embedding(self.by_use, face + 1) * nn.functional.pad(
            has.float(), (0, 1), value=1.0
        )

    def forward(
        self, games: Games, choices: Choices, causes: list[Tensor], monsters: Tensor
    ) -> Tensor:
        """Five `causes` [B, M], and the places of `monsters` [B, N, 2] -> shifts [B, M]."""
        height, shift, waited, begun = games.movers.unbind(-1)
        (least, most), (middle, half) = self.limits, self.places.unbind(1)
        places = torch.cat([games.place[:, None], monsters], 1)
        gaps = ((places[:, None] - middle[:, None]).abs() - half[:, None]).amax(-1).clamp(min=0)
        signs = [
            *(4 * x for x in causes),
            *(((x - height).abs() / 4).tanh() for x in (least, most)),
            shift.sign(),
            shift / 8,
            shift.abs() / 8,
            begun.sign(),
            begun / 8,
        ]
        waits = torch.arange(_WAITS, device=height.device) < waited[..., None]
        near = [within(x, self.ranges) for x in (gaps[..., 0], gaps[..., 1:].amin(-1))]
        logits = self.out(
            self.read(torch.cat([torch.stack(signs, -1), waits, *near], -1)) + self.own
        )
        options = self.options.maximum((least - height)[..., None, None])
        return choices.among(
            "shifts", 2 * logits, options.minimum((most - height)[..., None, None])
        )[1][..., 0]
