"""The diffusion model, its one-step student, and the decoder of their latents.

They draw all that the sketch lacks: the weapon, the status bar's numbers and face, blood, puffs,
flashes, flickers and tints. A latent has a row for each cell of 8 by 8 pixels, and a last one for
the whole frame. Most cells need no paint, so a gate picks those that might. The rest are free.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.kernels.drawing.fields import (
    BAR_CELLS,
    CELL,
    CELLS,
    CUE_CODES,
    CUE_FLAGS,
    CUE_SCALES,
    DIGITS,
    DOUBTFUL,
    GATE_UNIT,
    MARK,
    NUMERALS,
    PATCH,
    USUAL_CELLS,
)
from neural_doom_env.worlds.mapped.dynamics import Block, Reader

_SCENE = dict(list(CUE_CODES.items())[:-DIGITS])
_POWERS = 4  # of the signal's weight, which tell the time
_CERTAIN = 99  # as a gate's logit


class Cues(NamedTuple):
    """Kernels fill them as arrays, and networks read them as tensors."""

    codes: Any  # [B, CUE_CODES] int32
    numbers: Any  # [B, CUE_SCALES + CUE_FLAGS]
    marks: Any  # [B, CELLS, MARK]


class Reading(NamedTuple):
    """What all denoising steps share. The rows of a latent are these N cells, and then B wholes."""

    gates: Tensor  # [B, CELLS]
    games: Tensor  # [N], in order
    cells: Tensor  # [N]
    parts: Tensor  # [N, width]
    wholes: Tensor  # [B, wide]
    picked: Tensor  # [N]: false for those that only fill its room

    def places(self) -> tuple[Tensor, Tensor]:
        """Each row's game and cell [N + B]."""
        games = torch.arange(len(self.wholes), device=self.games.device)
        return torch.cat([self.games, games]), torch.cat(
            [self.cells, torch.full_like(games, CELLS)]
        )

    def sums(self, rows: Tensor) -> Tensor:
        """Of each game's picked cells [B, width]. On a GPU, `index_add` has no fixed order."""
        cells, games = (torch.arange(len(x), device=rows.device) for x in (rows, self.wholes))
        firsts, weights = torch.searchsorted(self.games, games), self.picked.to(rows.dtype)
        return F.embedding_bag(cells, rows, firsts, mode="sum", per_sample_weights=weights)


class Core(nn.Module):
    """Cells see each other only through their whole, which is how they agree on a pose."""

    def __init__(self, channels: int, width: int, wide: int) -> None:
        super().__init__()
        self.part_in, self.whole_in = (nn.Linear(channels + _POWERS, x) for x in (width, wide))
        self.gather, self.tell = nn.Linear(width, wide), nn.Linear(wide, width)
        self.first, self.whole, self.last = Block(width), Block(wide), Block(width)
        self.part_out, self.whole_out = (nn.Linear(x, 2 * channels) for x in (width, wide))

    def forward(self, noisy: Tensor, time: Tensor, reading: Reading) -> Tensor:
        """Rows [N + B, C] at their times [N + B] -> the clean ones."""
        signal, count = (torch.pi / 2 * time).cos()[:, None], len(reading.games)
        told = torch.cat([noisy, signal ** torch.arange(1, _POWERS + 1, device=time.device)], 1)
        parts = self.first(reading.parts + self.part_in(told[:count]))
        sums = reading.sums(parts) / USUAL_CELLS
        wholes = self.whole(reading.wholes + self.whole_in(told[count:]) + self.gather(sums))
        parts = self.last(parts + self.tell(wholes).index_select(0, reading.games))
        drawn, kept = torch.cat([self.part_out(parts), self.whole_out(wholes)]).float().chunk(2, 1)
        return torch.addcmul(drawn, kept * signal, noisy)  # what is nearly clean is best left


class MapDenoiser(ModelMixin, ConfigMixin):
    config_name = "config.json"
    prediction, noise_shift = "latent", 1.0

    @register_to_config
    def __init__(self, channels: int, width: int, wide: int, local: int, paint: int) -> None:
        """A cell's vector has the `width`, and a frame's is `wide`. That says so many `local`
        numbers to each cell alone."""
        super().__init__()
        self.cues = Reader(_SCENE, [*CUE_SCALES.values()], CUE_FLAGS, wide)
        # Only the status bar is told the digits. By them, the rest could learn its films by heart.
        self.digits = nn.EmbeddingBag(NUMERALS * DIGITS, BAR_CELLS * local, mode="sum")
        nn.init.zeros_(self.digits.weight)
        self.before, self.frame = nn.Linear(channels, wide), Block(wide)
        self.layout = nn.Parameter(torch.randn(wide, CELLS * local) / wide)
        self.position = nn.Parameter(0.5 * torch.randn(CELLS, width))
        self.gates, self.marked = (nn.Parameter(torch.zeros(x)) for x in ((wide, CELLS), len(MARK)))
        self.cell = nn.Linear(local + len(MARK) + channels, width)
        self.everywhere = nn.Linear(wide, width)
        self.core, self.student = (Core(channels, width, wide) for _ in range(2))
        self.decoder = nn.Sequential(
            *(nn.Linear(channels, width), nn.ReLU(True), nn.Linear(width, paint), nn.ReLU(True)),
            *(nn.Linear(paint, PATCH), nn.Unflatten(1, (CELL, CELL, 4))),
        )

    def read(
        self, cues: Cues, last: Tensor, room: int | None = None, needed: Tensor | bool = False
    ) -> Reading:
        """`last` [B, CELLS + 1, C] is the last frame's latent. It picks the likely cells, and any
        that are `needed`. To count them, a GPU would wait, so it fills a `room` with the likeliest.
        """
        scene, digits = cues.codes.split([len(_SCENE), DIGITS], 1)
        wholes = self.frame(self.cues(scene, cues.numbers) + self.before(last[:, CELLS]))
        firsts = NUMERALS * torch.arange(DIGITS, device=digits.device)
        bar = self.digits(digits + firsts).unflatten(1, (BAR_CELLS, -1))
        gates = GATE_UNIT * ((wholes @ self.gates + cues.marks @ self.marked).float() - 1)
        gates[:, -BAR_CELLS:] += GATE_UNIT * bar[..., 0]
        odds = (gates.detach() + _CERTAIN * needed).flatten()
        picked = odds > DOUBTFUL
        if room is None:
            rows = picked.nonzero()[:, 0]
        else:
            rows = odds.topk(min(room, len(odds)), sorted=False).indices.sort().values
        games, cells = rows // CELLS, rows % CELLS
        local = (wholes @ self.layout).unflatten(1, (CELLS, -1))
        local[:, -BAR_CELLS:] += bar
        tables = (local, rows), (cues.marks, rows), (last, rows + games)
        own = torch.cat([x.flatten(0, 1).index_select(0, places) for x, places in tables], 1)
        parts = self.cell(own) + self.position.index_select(0, cells).to(local.dtype)
        parts += self.everywhere(wholes).index_select(0, games)
        return Reading(gates, games, cells, parts, wholes, picked[rows])

    def forward(self, noisy: Tensor, time: Tensor, reading: Reading) -> Tensor:
        return self.core(noisy, time, reading)

    def at_once(self, noise: Tensor, reading: Reading) -> Tensor:
        """The student's sample: what many steps would make of the same noise."""
        return self.student(noise, noise.new_ones(len(noise)), reading)
