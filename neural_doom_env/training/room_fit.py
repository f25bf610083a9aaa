"""Fit the room's textures and light to recorded frames, by alternating least squares.

Nothing says how often a texture repeats, or whether the ceiling is sky. Each candidate is fitted
to half of the frames, and the one that best predicts the other half wins.
"""

import itertools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.album import Album
from neural_doom_env.kernels.sketch import SHADES, Art, Scene, Screen, sketch, survey
from neural_doom_env.training.texels import Tile, filled, fit_light, pack, sums

_WIDTHS, _HEIGHTS, _SKY_WIDTHS = (64, 128, 256), (64, 72, 96, 128), (256, 512, 1024)
_MOST_PIXELS, _TRIAL_PIXELS = 3_000_000, 600_000  # of a surface
_LARGER_MUST_GAIN = 0.97
_ALIKE = 0.6  # walls whose textures correlate this well share one
_FAINT_TINT = 0.02
_AT_ONCE = 64


class Pixels(NamedTuple):
    u: Tensor
    v: Tensor
    shade: Tensor
    half: Tensor  # of the frames
    colour: Tensor  # [N, 3]

    def at(self, rows: Tensor | slice) -> "Pixels":
        return Pixels(*(x[rows] for x in self))


class Room(NamedTuple):
    heights: Tensor  # as `Art.room`
    tiles: list[Tile]
    light: list[Tensor]


def fit_room(album: Album, lines: Tensor, floor: float, ceiling: float, frames: int) -> Room:
    """Flashes and tints would stain the art, so a first rough fit finds the frames without."""
    order = torch.randperm(album.first_validation, generator=torch.Generator().manual_seed(0))
    rooms = [torch.tensor([floor, ceiling, sky]) for sky in (0, 1)]
    errors = [
        _best_size(_pixels(album, order[:256], lines, room)[-1], _sizes(room, True))[1]
        for room in rooms
    ]
    heights = rooms[errors[1] < errors[0]]
    rough = _fit(album, order[: max(frames // 8, 2)], lines, heights)
    some = order[: 4 * frames]
    gain, glow = tints(album, some, pack(lines, *rough))
    usual = gain.quantile(0.75), glow.quantile(0.25, dim=0)
    strength = (gain - usual[0]).abs() / 4 + (glow - usual[1]).abs().amax(1)
    plain = some[strength <= strength.quantile(0.25).clamp(min=_FAINT_TINT)]
    return _fit(album, plain[:frames], lines, heights)


def tints(album: Album, rows: Tensor, art: Art) -> tuple[Tensor, Tensor]:
    """A gain [N] and a glow [N, 3] such that each frame's room is gain * sketch + glow."""
    screen, parts = Screen(*album.frames.shape[1:3])._replace(stride=4), []
    for part in rows.split(16 * _AT_ONCE):
        scene = Scene(cameras(album, part), torch.zeros(len(part), 0, 4))
        parts.append(tint(album, part, sketch(art, scene, screen)))
    gains, glows = zip(*parts, strict=True)
    return torch.cat(gains), torch.cat(glows)


def tint(album: Album, rows: Tensor, drawn: Tensor) -> tuple[Tensor, Tensor]:
    """From every fourth pixel of the sketches, or of their top."""
    seen = album.frames[rows, : 4 * drawn.shape[1] : 4, ::4] / 255
    weight = (album.labels[rows, : 4 * drawn.shape[1] : 4, ::4, None] <= 1) + 1e-9
    weight = weight / weight.sum((1, 2), keepdim=True)
    drawn_mean, seen_mean = ((weight * x).sum((1, 2), keepdim=True) for x in (drawn, seen))
    spread = weight * (drawn - drawn_mean)
    gain = ((spread * seen).sum((1, 2, 3)) + 1e-6) / ((spread * drawn).sum((1, 2, 3)) + 1e-6)
    return gain, (seen_mean - gain[:, None, None, None] * drawn_mean)[:, 0, 0]


def cameras(album: Album, rows: Tensor) -> Tensor:
    games = album.games
    return torch.stack([*games.place.T, album.eye, games.angle], 1)[rows]


def _pixels(album: Album, rows: Tensor, lines: Tensor, heights: Tensor) -> list[Pixels]:
    """Those of each surface that nothing covers."""
    parts, screen = [], Screen(*album.frames.shape[1:3])
    for part in rows.split(_AT_ONCE):
        surface, u, v, shade, _ = survey(lines, heights, cameras(album, part), screen)
        half = (torch.arange(len(part)) % 2)[:, None, None].expand_as(u)
        numbers = torch.stack([surface, u, v, shade, half], -1).short()
        bare = album.labels[part] <= 1
        parts.append(torch.cat([numbers, album.frames[part]], -1)[bare])
    table = torch.cat(parts)
    owner, surfaces = table[:, 0].contiguous(), []
    for number in range(len(lines) + 2):
        own = (owner == number).nonzero()[:, 0]
        own = table[own[:: 1 + len(own) // _MOST_PIXELS]]
        u, v, shade, half = own[:, 1:5].T.long().contiguous()
        surfaces.append(Pixels(u, v, shade, half, own[:, 5:] / 255))
    return surfaces


def _sizes(heights: Tensor, is_ceiling: bool) -> list[tuple[int, int]]:
    if is_ceiling and heights[2]:
        return [(128, width) for width in _SKY_WIDTHS]
    return [(side, side) for side in _WIDTHS]


def _fit(album: Album, rows: Tensor, lines: Tensor, heights: Tensor) -> Room:
    *walls, floor, ceiling = surfaces = _pixels(album, rows, lines, heights)
    wall_sizes = sorted(itertools.product(_HEIGHTS, _WIDTHS), key=lambda x: x[0] * x[1])
    groups = _share(walls, [_best_size(pixels, wall_sizes)[0] for pixels in walls])
    for number, pixels in enumerate((floor, ceiling)):
        groups.append(
            (_best_size(pixels, _sizes(heights, number == 1))[0], {len(walls) + number: 0})
        )

    tiles, light = {}, {}
    for size, members in groups:
        parts = [surfaces[x]._replace(u=surfaces[x].u - left) for x, left in members.items()]
        texture, rows_of_light = _texture(parts, size)
        texels = F.pad(texture, (0, 1), value=1)
        for (surface, left), row in zip(members.items(), rows_of_light, strict=True):
            tiles[surface], light[surface] = Tile(texels, left, 0, surface), row
    order = range(len(surfaces))
    return Room(heights, [tiles[x] for x in order], [light[x] for x in order])


def _texture(
    parts: list[Pixels], size: tuple[int, int], rounds: int = 3
) -> tuple[Tensor, list[Tensor]]:
    """One texture [height, width, 3] for all `parts`, and the light of each."""
    height, width = size
    index = [part.v % height * width + part.u % width for part in parts]
    light = [fit_light(x.shade, torch.full_like(x.colour, 0.3), x.colour) for x in parts]
    for remaining in reversed(range(rounds)):
        totals = torch.zeros(height * width, 6)
        for part, where, row in zip(parts, index, light, strict=True):
            gain = row[part.shade]
            # A near pixel is surer of its texel than a far one.
            weight = gain * (1 + part.shade[:, None] / SHADES * 8)
            totals += sums(where, torch.cat([weight * part.colour, weight * gain], 1), len(totals))
        maps = totals.T.reshape(2, 1, 3, height, width)
        texture = filled(maps[0], maps[1], 0.2 * float(torch.stack(light).mean()) ** 2 + 1e-9)
        texture = texture[0].permute(1, 2, 0) / texture.amax((0, 2, 3)).clamp(min=1e-3)
        if remaining or rounds > 1:
            unlit = [texture.reshape(-1, 3)[where] for where in index]
            light = [fit_light(x.shade, y, x.colour) for x, y in zip(parts, unlit, strict=True)]
    return texture, light


def _best_size(pixels: Pixels, sizes: list[tuple[int, int]]) -> tuple[tuple[int, int], float]:
    """The smallest of `sizes` that no larger one clearly beats, and its error."""
    pixels = pixels.at(slice(None, None, 1 + len(pixels.u) // _TRIAL_PIXELS))
    grey = pixels.colour.mean(1, keepdim=True)
    usual = sums(pixels.shade, F.pad(grey, (0, 1), value=1), SHADES)
    contrast = grey[:, 0] / (usual[:, 0] / usual[:, 1].clamp(min=1) + 1e-3)[pixels.shade] - 1
    best, least = sizes[0], torch.inf
    for height, width in sizes:
        texel, size = pixels.v % height * width + pixels.u % width, height * width
        total, count = (
            torch.bincount(2 * texel + pixels.half, x, 2 * size) for x in (contrast, None)
        )
        guess = (total / (count + 0.5))[2 * texel + 1 - pixels.half]
        if (error := float((guess - contrast).square().mean())) < _LARGER_MUST_GAIN * least:
            best, least = (height, width), error
    return best, least


def _share(
    walls: list[Pixels], sizes: list[tuple[int, int]]
) -> list[tuple[tuple[int, int], dict[int, int]]]:
    """Groups of walls that look alike: a size, and how far each member's texture is shifted."""
    groups: list[tuple[tuple[int, int], dict[int, int]]] = []

    def pattern(wall: int, size: tuple[int, int]) -> Tensor:
        grey = _texture([walls[wall]], size, rounds=1)[0].mean(-1)
        return F.normalize((grey - grey.mean()).flatten(), dim=0).view(size)

    patterns: list[Tensor] = []
    for wall in sorted(range(len(walls)), key=lambda x: -len(walls[x].u)):  # best seen first
        for (size, members), known in zip(groups, patterns, strict=True):
            spectrum = torch.fft.rfft(pattern(wall, size)) * torch.fft.rfft(known).conj()
            match, shift = torch.fft.irfft(spectrum, size[1]).sum(0).max(0)
            if match > _ALIKE or not len(walls[wall].u):
                members[wall] = int(shift)
                break
        else:
            groups.append((sizes[wall], {wall: 0}))
            patterns.append(pattern(wall, sizes[wall]))
    return groups
