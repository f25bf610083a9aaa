"""Find the objects in a latent, so that a world can go on from real frames without labels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.worlds.legacy.screen.autoencoder import PATCH
from neural_doom_env.worlds.legacy.screen.boxes import BOX, FIELDS, KIND
from neural_doom_env.worlds.legacy.screen.conditioning import SLOTS_PER_COLUMN, to_columns

_SLOT = 2 * PATCH // SLOTS_PER_COLUMN  # its width in half pixels, the unit of a box's middle


class Spotter(nn.Module):
    """Each slot says whether it lies in the middle of an object, and guesses that object's box."""

    def __init__(self, latent_shape: tuple[int, int, int], kinds: int, width: int) -> None:
        super().__init__()
        self.column = nn.Linear(latent_shape[0] * latent_shape[1], width)
        self.layers = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(3))
        self.out = nn.Linear(width, SLOTS_PER_COLUMN * (1 + kinds + 3))

    def forward(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """[B, C, H, W] -> logits of the kinds [B, slots, 1 + kinds], boxes [B, slots, 3]."""
        x = self.column(to_columns(latents.to(self.out.weight.dtype)))
        for reach, layer in zip((1, 1, 2), self.layers, strict=True):
            padded = F.pad(F.gelu(x), (0, 0, reach, reach))
            around = [padded[:, i * reach :][:, : x.shape[1]] for i in range(3)]
            x = x + layer(torch.cat(around, 2))
        out = self.out(F.gelu(x)).float().unflatten(2, (SLOTS_PER_COLUMN, -1)).flatten(1, 2)
        middle = _middles(out) + _SLOT * out[..., -3]
        sizes = 16 * (out[..., -2:] / 2).clamp(-4, 3).exp()
        return out[..., :-3], torch.cat([middle[..., None], sizes], 2)

    def find(self, latents: Tensor, count: int) -> Tensor:
        """[B, count, FIELDS]: the surest objects. Each silences other guesses at the same place."""
        logits, guesses = self(latents)
        chance, games = 1 - logits.softmax(2)[..., 0], torch.arange(len(latents))
        objects = latents.new_zeros(len(latents), count, FIELDS, dtype=torch.int64)
        for found in objects.unbind(1):
            best, slot = chance.max(1)
            box = guesses[games, slot]
            found[:, KIND], found[:, BOX] = (
                1 + logits[games, slot, 1:].argmax(1),
                box.round().clamp(min=1),
            )
            found *= (best > 0.4)[:, None]
            narrower = guesses[..., 1].minimum(box[:, 1:2]).clamp(min=_SLOT)
            chance = chance * ((guesses[..., 0] - box[:, :1]).abs() > narrower)
        return objects


def _middles(per_slot: Tensor) -> Tensor:
    return _SLOT * (torch.arange(per_slot.shape[1], device=per_slot.device) + 0.5)
