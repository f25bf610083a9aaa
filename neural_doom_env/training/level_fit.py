"""Fit a level's textures and light to recorded frames.

Every surface first gets a canvas of its own, on which the pixels that showed it are summed.
`sharing` then finds which canvases repeat, and which show the same texture.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.views import Views
from neural_doom_env.kernels import level_cpu
from neural_doom_env.kernels import sketch as kernel
from neural_doom_env.kernels.level import MIDDLE, PARTS, LevelArt, borders_of
from neural_doom_env.kernels.rays import Plan
from neural_doom_env.kernels.sketch import SHADES, START, Screen
from neural_doom_env.kernels.sketch_op import arrays, fast_sketch
from neural_doom_env.training.sharing import Canvas, share
from neural_doom_env.training.texels import Tile, pack_level

_WALL, _FLAT, _SKY = (256, 128), (64, 64), (kernel.SKY_COLUMNS, 128)  # the largest canvases
_AT_ONCE = 64
_LEAST_PIXELS = 30
_GRATE_SHARE, _GRATE_TRIALS = 0.12, 4  # of a face that is wall where a floor was expected
_BEHIND_GRATE, _OUTLIER = 0.02, 0.12
_DIMMEST, _LIGHT_PRIOR = 0.06, 30.0


class Scenery(NamedTuple):
    art: LevelArt
    tiles: list[Tile | None]
    light: list[Tensor]  # each sector's own comes first


class Seen(NamedTuple):
    """Some frames' pixels [B, rows, W] above the status bar."""

    views: Views
    texel: Tensor
    light: Tensor  # SHADES times the surface, and the shade

    @property
    def surface(self) -> Tensor:
        return self.light // SHADES


class LevelFitter:
    def __init__(self, plan: Plan, views: Views) -> None:
        self.views, self.screen = views, Screen(*views.frames.shape[1:3])
        sectors, self.rng = views.heights.shape[1], torch.Generator().manual_seed(0)
        # The engine labels nothing in the status bar.
        self.rows = int((views.labels > 0).any(0).any(1).nonzero().max()) + 1
        self.owners = plan.sides[:, :2].flatten()
        self.is_open = (plan.sides[:, :2] >= 0).all(1).repeat_interleave(2)
        self.canvases = canvases = self._canvases(plan)
        view, blank = torch.tensor([self.rows / self.screen.height]), torch.zeros(1).byte()
        self.art = LevelArt(
            *plan,
            *borders_of(plan.sides, sectors),
            view,
            canvases.clone(),
            torch.ones(int(canvases[-1, START]) + 2**16).byte(),
            blank.expand(256, 4),
            torch.zeros(1, SHADES, 3),
        )
        self.middles = torch.arange(len(self.owners)) * PARTS + MIDDLE
        self.art.tiles[self.middles[self.is_open], START] = 0
        walls = self.owners.clamp(min=0).repeat_interleave(PARTS)
        self.sector = torch.cat([walls, torch.arange(sectors).repeat_interleave(2), walls[:2]])

    def _canvases(self, plan: Plan) -> Tensor:
        """As tiles [surfaces, 6], each with its own number for its light."""
        heights, others = self.views.heights, plan.sides[:, :2].flip(1).flatten()
        (low, low_ceiling), (high_floor, high) = (x.T for x in heights.aminmax(dim=0))
        near, far = self.owners.clamp(min=0), others.clamp(min=0)
        spans = torch.stack([high_floor[far] - low[near], high[near] - low_ceiling[far]], 1)
        spans = torch.cat([spans * self.is_open[:, None], (high - low)[near, None]], 1)
        spans = (spans * (self.owners[:, None] >= 0)).ceil().clamp(1, _WALL[1])
        bottoms = torch.stack([-spans[:, 0], 0 * near, low[near].floor()], 1)
        widths = (plan.lines[:, 2:] - plan.lines[:, :2]).norm(dim=1).ceil().clamp(1, _WALL[0])
        widths = widths.repeat_interleave(2 * PARTS).where(spans.flatten() > 1, 1)
        walls = torch.stack([widths, spans.flatten(), 0 * widths, bottoms.flatten()], 1).long()
        bar = (self.screen.width, max(self.screen.height - self.rows, 1))
        rest = F.pad(torch.tensor([_FLAT] * 2 * len(low) + [_SKY, bar]), (0, 2))
        table = torch.cat([walls, rest])
        sizes = table[:, :2].prod(1, keepdim=True)
        return torch.cat([1 + sizes.cumsum(0) - sizes, table, torch.arange(len(table))[:, None]], 1)

    def _survey(self, views: Views, grates: Tensor | None = None) -> Seen:
        """The faces `grates` are taken for solid."""
        tiles = self.art.tiles
        if grates is not None:
            tiles = tiles.index_copy(0, self.middles[grates], self.canvases[self.middles[grates]])
        out = torch.empty(len(views.frames), 2, *self.screen[:2], dtype=torch.int32)
        art = arrays(self.art._replace(tiles=tiles))
        level_cpu.survey(art, arrays(views.scene), np.array(self.screen), out.numpy())
        cut = views._replace(
            frames=views.frames[:, : self.rows], labels=views.labels[:, : self.rows]
        )
        return Seen(cut, *out[:, :, : self.rows].long().unbind(1))

    def _batches(self, most: int, size: int = _AT_ONCE) -> Iterator[Views]:
        for first in range(0, min(most, len(self.views.frames)), size):
            yield self.views.at(slice(first, first + size))

    def _count(self, index: Tensor, weights: Tensor) -> Tensor:
        return torch.bincount(index.flatten(), weights.flatten().float(), len(self.canvases))

    def fit(self) -> Scenery:
        count = len(self.views.frames)
        self._find_the_sky(count // 3)
        grates = self._find_grates(count // 4)
        curves = self._sector_light(count // 3)
        light = curves[self.sector]
        light[-2:] = 1

        # Tints and flashes would stain the art, so a rough fit first tells what to distrust.
        rough = self._sum(count // 3, light, grates, None)
        totals = self._sum(count, light, grates, rough[:, :3] / rough[:, 3:].clamp(min=1e-6))
        bar = self.views.frames[:512, self.rows :].median(0).values.flatten(0, 1) / 255
        totals[self.canvases[-1, START] :][: len(bar)] = F.pad(bar, (0, 1), value=1) * 1e3
        canvases = [
            Canvas(totals[start : start + wide * high].view(high, wide, 4), left, bottom)
            for start, wide, high, left, bottom, _ in self.canvases.tolist()
        ]
        is_there = self.art.tiles[:, START] > 0
        tiles, gains = share(canvases, is_there, self.art.first_flat, self.sector)
        rows = [x[:, None].expand(-1, 3) for x in curves]
        for surface, (tile, gain) in enumerate(zip(tiles, gains, strict=True)):
            if tile and gain is not None:
                tiles[surface] = tile._replace(light=len(rows))
                rows.append(light[surface, :, None] * gain)
            elif tile:
                tiles[surface] = tile._replace(light=int(self.sector[surface]))
        rows = self._refined(Scenery(pack_level(self.art, tiles, rows), tiles, rows), count // 2)
        self._cut_grates(Scenery(pack_level(self.art, tiles, rows), tiles, rows), grates, light)
        return Scenery(pack_level(self.art, tiles, rows), tiles, rows)

    def _find_the_sky(self, frames: int) -> None:
        """The engine labels it as a wall."""
        as_wall, pixels = torch.zeros(2, len(self.canvases))
        for seen in map(self._survey, self._batches(frames)):
            as_wall += self._count(seen.surface, seen.views.labels == 0)
            pixels += self._count(seen.surface, seen.views.labels <= 1)
        ceilings = torch.arange(self.art.first_flat + 1, self.art.sky, 2)
        is_sky = (as_wall > 0.8 * pixels)[ceilings] & (pixels[ceilings] > 0)
        self.art.tiles[ceilings[is_sky], START] = 0

    def _find_grates(self, frames: int) -> Tensor:
        """Open faces on which the engine often draws a wall where the floor beyond was expected."""
        grates = torch.zeros_like(self.is_open)
        for _ in range(2):  # the second time without what the clearest explain
            as_wall, pixels = torch.zeros(2, len(self.canvases))
            for views in self._batches(frames, 8):
                seen = self._survey(views, grates)
                is_flat = (seen.surface >= self.art.first_flat) & (seen.surface < self.art.sky)
                is_flat[:, 1:] &= is_flat[:, :-1].clone()  # an edge may be a pixel off
                is_flat[:, :-1] &= is_flat[:, 1:].clone()
                is_flat &= seen.views.labels <= 1
                tried = self.is_open & (
                    torch.rand(len(grates), generator=self.rng) < 1 / _GRATE_TRIALS
                )
                surface = self._survey(views, tried).surface[is_flat]
                as_wall += self._count(surface, seen.views.labels[is_flat] == 0)
                pixels += self._count(surface, torch.ones_like(surface))
            shares = (as_wall / (pixels + 3 * _LEAST_PIXELS))[self.middles] * self.is_open
            grates |= shares > _GRATE_SHARE * (1 if grates.any() else 2)
        return grates.view(-1, 2).any(1).repeat_interleave(2)

    def _sector_light(self, frames: int) -> Tensor:
        """[sectors, SHADES]. Each has a brightness, and all fade with distance at one rate."""
        totals, pixels = torch.zeros(2, len(self.canvases) * SHADES)
        for seen in map(self._survey, self._batches(frames)):
            bare = seen.views.labels <= 1
            totals += torch.bincount(
                seen.light[bare], seen.views.frames[bare].sum(1) / 765, len(totals)
            )
            pixels += torch.bincount(seen.light[bare], minlength=len(totals))
        means, weights = (
            (totals / pixels.clamp(min=1)).view(-1, SHADES),
            pixels.view(-1, SHADES).sqrt(),
        )
        levels, best = torch.linspace(-0.4, 1, 57), (torch.inf, torch.zeros(0))
        for rate in torch.linspace(0.008, 0.032, 13):
            curves = (levels[:, None] + rate * torch.arange(SHADES)).clamp(_DIMMEST, 1)
            errors = (weights * means**2).sum(1, keepdim=True) - (
                (weights * means) @ curves.T
            ) ** 2 / (weights @ curves.T**2 + 1e-9)
            errors = torch.zeros(self.views.heights.shape[1], len(levels)).index_add(
                0, self.sector, errors
            )
            least, level = (errors + 0.05 * (levels - 0.4) ** 2).min(1)
            best = min(best, (float(least.sum()), curves[level]), key=lambda x: x[0])
        return best[1]

    def _sum(self, frames: int, light: Tensor, grates: Tensor, guess: Tensor | None) -> Tensor:
        """[texels, 4]: weighted sums of unlit colours, and the weights."""
        totals, gains = torch.zeros(len(self.art.texels), 4), light.flatten()
        # A near pixel is surer of its texel than a far one, and a bright one of its colour.
        trust = (light * (1 + torch.arange(SHADES)) / 4).flatten()
        for views in self._batches(frames):
            seen = self._survey(views)
            is_flat = (seen.surface >= self.art.first_flat) & (seen.surface < self.art.sky)
            weight = trust[seen.light] * (seen.views.labels == is_flat)
            weight *= 1 - (1 - _BEHIND_GRATE) * (self._survey(views, grates).texel != seen.texel)
            colour, gain = seen.views.frames / 255, gains[seen.light][..., None]
            if guess is not None:
                error = colour - gain * guess[seen.texel]
                tint = (error * weight[..., None]).sum((1, 2)) / (weight.sum((1, 2))[:, None] + 1)
                weight /= 1 + (error.abs().amax(-1) / _OUTLIER) ** 2
                weight /= 1 + (tint.abs().amax(-1)[:, None, None] / 0.015) ** 4
            values = F.pad(colour / gain, (0, 1), value=1) * weight[..., None]
            totals.index_add_(0, seen.texel.flatten(), values.flatten(0, 2))
        return totals

    def _drawn(self, scenery: Scenery, views: Views) -> Tensor:
        return fast_sketch(scenery.art, views.scene, self.screen)[:, : self.rows]

    def _refined(self, scenery: Scenery, frames: int) -> list[Tensor]:
        """Correct each surface's light at the distances from which it was well seen."""
        totals = torch.zeros(len(self.canvases) * SHADES, 6)
        for views in self._batches(frames):
            seen, drawn = self._survey(views), self._drawn(scenery, views)
            colour, bare = seen.views.frames / 255, seen.views.labels[..., None] <= 1
            tint = ((colour - drawn) * bare).mean((1, 2), keepdim=True).abs().amax(-1, keepdim=True)
            values = torch.cat([colour, drawn], -1) * (bare / (1 + (tint / 0.015) ** 4))
            totals.index_add_(0, seen.light.flatten(), values.flatten(0, 2))
        totals = totals.view(-1, SHADES, 6)
        near = (-(torch.arange(SHADES)[:, None] - torch.arange(SHADES)).abs() / 1.5).exp()
        real, drawn = (near @ totals + _LIGHT_PRIOR / 10).split(3, -1)
        rows = list(scenery.light)
        for surface, tile in enumerate(scenery.tiles):
            if tile and tile.light >= self.views.heights.shape[1]:
                rows[tile.light] = rows[tile.light] * real[surface] / drawn[surface]
        return rows

    def _cut_grates(self, scenery: Scenery, grates: Tensor, light: Tensor) -> None:
        """A texel is there if one colour explains its pixels better than what lies beyond does."""
        totals = torch.zeros(len(self.art.texels), 6)
        is_grate = torch.zeros(len(self.canvases), dtype=torch.bool)
        is_grate[self.middles[grates]] = True
        for views in self._batches(len(self.views.frames) if grates.any() else 0):
            seen = self._survey(views, grates)
            shown = is_grate[seen.surface] & (seen.views.labels <= 1)
            rows = shown.flatten(1).sum(1) > 4 * _LEAST_PIXELS
            if not rows.any():
                continue
            shown, index = shown[rows], seen.light[rows][shown[rows]]
            colour, gain = seen.views.frames[rows][shown] / 255, light.flatten()[index, None]
            beyond = (
                (colour - self._drawn(scenery, views.at(rows))[shown]).square().sum(1, keepdim=True)
            )
            gained = beyond - colour.square().sum(1, keepdim=True)
            # Only a wall's label can be a grate's.
            gained -= 0.03 * seen.views.labels[rows][shown][:, None]
            values = torch.cat([colour * gain, gain**2, gained, torch.ones_like(gain)], 1)
            totals.index_add_(0, seen.texel[rows][shown], values * (1 + index[:, None] % SHADES))
        for surface in self.middles[grates].tolist():
            start, wide, high, left, bottom, _ = self.canvases[surface].tolist()
            own = totals[start : start + wide * high].view(high, wide, 6)
            own = F.avg_pool2d(own.permute(2, 0, 1), 3, 1, 1).permute(1, 2, 0) * 0.3 + own
            colour = own[..., :3] / own[..., 3:4].clamp(min=1e-6)
            gain = own[..., 4] + (colour * own[..., :3]).sum(-1)
            is_there = gain > 0.004 * (own[..., 5] + 3)
            if is_there.float().mean() > 0.03:
                texels = F.pad(colour, (0, 1), value=1) * is_there[..., None]
                scenery.tiles[surface] = Tile(texels, left, bottom, int(self.sector[surface]))
