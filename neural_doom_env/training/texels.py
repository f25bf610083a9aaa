"""The sums that fit a texture and its light to the pixels that showed it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.kernels.level import LevelArt
from neural_doom_env.kernels.sketch import PAGE, SHADES, Art

_HEADROOM = 1.5  # a colour without its light is a guess, and may be over 1
_LIGHT_PRIOR = 1e-3  # of a row's evidence: a shade that was hardly seen follows its neighbours


class Tile(NamedTuple):
    texels: Tensor  # [height, width, 4], from 0 to 1
    left: int
    bottom: int
    light: int  # its row


def sums(index: Tensor, values: Tensor, size: int) -> Tensor:
    """Add `values` [N, C] up by `index` [N] -> [size, C]."""
    return torch.stack([torch.bincount(index, x, size) for x in values.T], 1).float()


def fit_light(shade: Tensor, unlit: Tensor, seen: Tensor) -> Tensor:
    """The gains [SHADES, 3] that best turn colours `unlit` into `seen` [N, 3]."""
    totals = sums(shade, torch.cat([unlit * seen, unlit**2], 1), SHADES)
    near = (-(torch.arange(SHADES)[:, None] - torch.arange(SHADES)).abs().float()).exp()
    totals = totals + _LIGHT_PRIOR * near @ totals + 1e-20
    return totals[:, :3] / totals[:, 3:]


def filled(totals: Tensor, weights: Tensor, trust: float) -> Tensor:
    """Means [..., C, H, W] of weighted `totals`. A gap takes the mean of ever wider squares.

    So does a texel in part, if its weight is not well above `trust`.
    """
    if max(totals.shape[-2:]) == 1:
        return totals / weights.clamp(min=1e-9)
    halves = [F.avg_pool2d(x, 2, ceil_mode=True, divisor_override=1) for x in (totals, weights)]
    coarse = F.interpolate(filled(halves[0], halves[1], trust), scale_factor=2, mode="bilinear")
    return (totals + trust * coarse[..., : totals.shape[-2], : totals.shape[-1]]) / (
        weights + trust
    )


def pack(lines: Tensor, room: Tensor, tiles: list[Tile], light: list[Tensor]) -> Art:
    table, texels = _laid_out(tiles)
    return Art(lines, room, table, (texels.clamp(0, 1) * 255).round().byte(), torch.stack(light))


def pack_level(like: LevelArt, tiles: Sequence[Tile | None], light: list[Tensor]) -> LevelArt:
    """With a palette, a level's texels take a quarter of the room."""
    blank = Tile(torch.zeros(1, 1, 4), 0, 0, 0)
    table, texels = _laid_out([blank, *(tile or blank for tile in tiles)])
    # Roots, because the eye is keener in the dark.
    shades, is_there = (texels[:, :3] / _HEADROOM).clamp(0, 1).sqrt(), texels[:, 3] > 0
    cells = (shades * 63.99).long() @ torch.tensor([64 * 64, 64, 1]).long()
    totals = sums(cells[is_there], F.pad(shades[is_there], (0, 1), value=1), 64**3)
    used = totals[:, 3].nonzero()[:, 0]
    colours, weights = totals[used, :3] / totals[used, 3:], totals[used, 3:].sqrt()
    rng = torch.Generator().manual_seed(0)
    palette = colours[weights[:, 0].multinomial(255, len(used) < 255, generator=rng)]
    for _ in range(20):  # k-means
        nearest = torch.cdist(colours, palette).argmin(1)
        totals = sums(nearest, F.pad(colours, (0, 1), value=1) * weights, 255)
        palette = (totals[:, :3] + 1e-6 * palette) / (totals[:, 3:] + 1e-6)
    index = torch.zeros(64**3, dtype=torch.uint8).index_put((used,), (1 + nearest).byte())
    return like._replace(
        tiles=table[1:],
        texels=index[cells] * is_there,
        palette=F.pad(palette**2 * 255, (0, 1, 1, 0)).round().byte(),
        light=_HEADROOM * torch.stack(light),
    )


def _laid_out(tiles: Sequence[Tile]) -> tuple[Tensor, Tensor]:
    """Their table, and all texels [N, 4]. Tiles that hold the same tensor share its texels."""
    starts: dict[int, int] = {}
    texels, rows, size = [], [], 0
    for tile in tiles:
        if id(tile.texels) not in starts:
            starts[id(tile.texels)], size = size, size + tile.texels[..., 0].numel()
            texels.append(tile.texels.reshape(-1, 4))
        height, width, _ = tile.texels.shape
        rows.append((starts[id(tile.texels)], width, height, *tile[1:]))
    return torch.tensor(rows), F.pad(torch.cat(texels), (0, 0, 0, -size % PAGE))
