"""The diffusion network: it draws the next latent from noise, given the past and the events.

Doom draws its picture column by column, and turning slides those columns sideways. So a token
here is a whole column of the latent, and the actions decide how the columns mix. The past is read
once a step; only a few blocks run again for each denoising step.
"""

from typing import Annotated, Literal, NamedTuple

import msgspec
import torch
import torch.nn.functional as F
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.boxes import SIZES
from neural_doom_env.worlds.legacy.screen.conditioning import (
    SLOTS_PER_COLUMN,
    Context,
    CounterEmbedding,
    Events,
    SlotEmbedding,
    to_columns,
    without_kills,
)
from neural_doom_env.worlds.legacy.screen.floor_plan import own_stride
from neural_doom_env.worlds.legacy.screen.hud import HudEmbedding
from neural_doom_env.worlds.legacy.screen.layout import LayoutEmbedding

Prediction = Literal["latent", "v"]

_MOTIONS = 6  # learned ways to move the picture, which the actions blend
_HEADS = 8
_TIME_FEATURES = 8


class Reading(NamedTuple):
    """What the denoiser makes of the past and the events."""

    tokens: Tensor  # [B, W, width]
    condition: Tensor  # [B, condition width]
    warped: Tensor  # [B, C, H, W]: the last latent, moved as the actions move it
    sketch: Tensor | None = None  # [B, C, H, W]: a level's scenery and the HUD's digits


class Warp(nn.Module):
    """One linear map for every row of the latent, chosen by the actions. It learns turning."""

    def __init__(self, row_size: int, condition_width: int) -> None:
        super().__init__()
        self.motions = nn.Parameter(0.01 * torch.randn(row_size, _MOTIONS * row_size))
        self.gates = nn.Linear(condition_width, _MOTIONS + 1)

    def forward(self, latent: Tensor, condition: Tensor) -> Tensor:
        batch, channels, rows, columns = latent.shape
        x = latent.transpose(1, 2).reshape(batch, rows, channels * columns)
        stay, gates = self.gates(condition).split([1, _MOTIONS], 1)
        # Blending the maps first takes a quarter of the arithmetic of applying each one.
        motions = self.motions.unflatten(1, (_MOTIONS, -1)).transpose(0, 1).flatten(1)
        motion = (gates @ motions).view(batch, channels * columns, -1)
        x = torch.addcmul(x @ motion, x, 0.5 + stay[:, :, None])
        return x.view(batch, rows, channels, columns).transpose(1, 2).contiguous()


class ColumnBlock(nn.Module):
    """Mixes columns, as attention would if the condition gave its weights; then an MLP."""

    def __init__(self, columns: int, width: int, condition_width: int) -> None:
        super().__init__()
        # Each head starts out looking at one neighbour.
        offsets = torch.arange(columns)[:, None] - torch.arange(columns)
        looks = torch.tensor([-3, -2, -1, -1, 1, 1, 2, 3])[:, None, None]
        self.mixing = nn.Parameter((offsets == looks).float())
        self.motions = nn.Parameter(0.03 * torch.randn(_HEADS, _MOTIONS, columns * columns))
        self.control = nn.Linear(condition_width, _HEADS * _MOTIONS + 2 * width)
        self.value = nn.Linear(width, width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width, bias=False)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        batch, columns, width = x.shape
        gates, scale, shift = self.control(condition).split([_HEADS * _MOTIONS, width, width], 1)
        gates = gates.unflatten(1, (_HEADS, _MOTIONS)).transpose(0, 1)
        mixing = torch.baddbmm(self.mixing.view(_HEADS, 1, -1), gates, self.motions)
        values = self.value(F.layer_norm(x, (width,))).unflatten(2, (_HEADS, -1))
        mixed = mixing.view(_HEADS, batch, columns, columns) @ values.permute(2, 0, 1, 3)
        x = x + self.merge(mixed.permute(1, 2, 0, 3).flatten(2))
        hidden = torch.addcmul(shift[:, None], F.layer_norm(x, (width,)), 1 + scale[:, None])
        return x + self.down(F.gelu(self.up(hidden)))


class Denoiser(ModelMixin, ConfigMixin):
    config_name = "config.json"

    @register_to_config
    def __init__(
        self,
        latent_shape: tuple[int, int, int],
        num_actions: int,
        context_frames: int,
        context_actions: int,
        arrival_classes: int,
        noise_buckets: int,
        prediction: Prediction,
        noise_shift: Annotated[float, msgspec.Meta(gt=0)],
        width: int,
        condition_width: int,
        reading_blocks: int,
        drawing_blocks: int,
        layout_width: int = 0,  # format 1 worlds have none, and are told of arrivals only
        hud: bool = False,
        scenery: bool = False,
    ) -> None:
        super().__init__()
        if prediction not in ("latent", "v"):
            raise ValueError(f"prediction must be 'latent' or 'v', not {prediction!r}")
        channels, rows, columns = latent_shape
        self.prediction, self.noise_shift = prediction, noise_shift

        self.actions = SlotEmbedding(context_actions, num_actions + 1, condition_width)
        self.noise_bucket = nn.Embedding(noise_buckets, condition_width)
        nn.init.zeros_(self.noise_bucket.weight)
        self.counters = CounterEmbedding(condition_width)
        self.changes = CounterEmbedding(condition_width)
        self.condition = nn.Sequential(
            nn.Linear(condition_width, 2 * condition_width),
            nn.GELU(),
            nn.Linear(2 * condition_width, condition_width),
        )
        self.time = nn.Linear(_TIME_FEATURES, condition_width)

        def blocks(count: int) -> nn.ModuleList:
            return nn.ModuleList(ColumnBlock(columns, width, condition_width) for _ in range(count))

        self.warp = Warp(channels * columns, condition_width)
        self.past_in = nn.Linear((context_frames + 1 + scenery) * channels * rows, width)
        self.layout: LayoutEmbedding | None = None
        if layout_width:
            self.layout = LayoutEmbedding(arrival_classes // SIZES, columns, layout_width, width)
        else:
            self.arrivals = SlotEmbedding(SLOTS_PER_COLUMN, arrival_classes, width)
        self.cell_skips = nn.Linear(width, 2 * rows) if layout_width or hud else None
        for parameter in self.cell_skips.parameters() if self.cell_skips else ():
            nn.init.zeros_(parameter)
        self.digits = HudEmbedding(latent_shape, 2 * condition_width) if hud else None
        self.stride = nn.Linear(3, condition_width) if scenery else None
        self.position = nn.Parameter(0.2 * torch.randn(columns, width))
        self.reading = blocks(reading_blocks)

        self.noisy_in = nn.Linear(channels * rows, width)
        self.drawing = blocks(drawing_blocks)
        self.latent_out = nn.Linear(width, channels * rows)
        self.skips = nn.Linear(condition_width, 2 * channels)
        for parameter in (*self.latent_out.parameters(), *self.skips.parameters()):
            nn.init.zeros_(parameter)

    def read(
        self, context: Context, events: Events, noise_bucket: Tensor, chance: Tensor | None = None
    ) -> Reading:
        """`noise_bucket` [B] says how much noise was added to the context's latents.

        `chance` [B, W, width] is a student's noise.
        """
        latents = context.latents.to(self.position.dtype)
        condition = (
            self.actions(context.actions)
            + self.noise_bucket(noise_bucket)
            + self.counters(without_kills(context.counters))
            + self.changes(events.changes)
        )
        sketch, guides = None, []
        if self.digits:
            sketch = self.digits(context.counters + events.changes)
        if self.stride:
            stride = own_stride(events.place, context.heading)
            moves = (4 * stride.norm(dim=1, keepdim=True)).tanh()  # a wall can stop any action
            condition = condition + self.stride(torch.cat([stride, 2 * moves], 1).to(latents.dtype))
            guides.append(events.scenery.to(latents.dtype)[:, None])
            sketch = guides[0][:, 0] + (0 if sketch is None else sketch)
        condition = self.condition(condition)
        condition = F.layer_norm(condition, condition.shape[1:])
        warped = self.warp(latents[:, -1], condition)
        x = self.past_in(to_columns(torch.cat([latents, warped[:, None], *guides], 1)))
        x = x + self.position
        if self.layout:
            x = x + self.layout(events.objects)
        else:
            x = x + self.arrivals(events.arrivals.unflatten(1, (-1, SLOTS_PER_COLUMN)))
        if chance is not None:
            x = x + chance
        return Reading(self._run(self.reading, x, condition), condition, warped, sketch)

    def forward(self, noisy: Tensor | None, time: Tensor, reading: Reading) -> Tensor:
        """A noisy latent [B, C, H, W] at `time` [B] (1 is pure noise) -> the clean one, or v.

        None stands for a latent of zeros, and saves the work on it.
        """
        dtype = self.position.dtype
        waves = torch.arange(1, _TIME_FEATURES + 1, device=time.device) * (torch.pi / 2)
        condition = reading.condition + self.time((time[:, None] * waves).cos().to(dtype))
        if noisy is None:
            x = reading.tokens + self.noisy_in.bias
        else:  # pure noise says nothing about the answer, so it fades out instead of distracting
            heard = (1 - time).to(dtype)[:, None, None, None] * noisy.to(dtype)
            x = reading.tokens + self.noisy_in(to_columns(2 * heard))
        x = self._run(self.drawing, x, condition)
        drawn = self.latent_out(x).mT.contiguous().view_as(reading.warped)
        keep_past, keep_noisy = self.skips(condition)[..., None, None].chunk(2, 1)
        if self.cell_skips:  # where a monster has left, the past must be wiped out
            cells = self.cell_skips(F.layer_norm(x, x.shape[2:])).mT.contiguous()
            cell_past, cell_noisy = cells[:, None].chunk(2, 2)
            kept = (keep_past + cell_past).sigmoid()
            drawn = drawn.addcmul(kept, reading.warped, value=2)
            if reading.sketch is not None:
                drawn = drawn.addcmul(1 - kept, reading.sketch)
        else:
            drawn, cell_noisy = drawn.addcmul(1 + keep_past, reading.warped), 0
        return drawn if noisy is None else drawn + (keep_noisy + cell_noisy / 4) * noisy.to(dtype)

    def _run(self, blocks: nn.ModuleList, x: Tensor, condition: Tensor) -> Tensor:
        for block in blocks:
            x = block(x, condition)
        return x
