"""The sketch of a level, whose rays go from sector to sector.

As in Doom, an object is hidden by a nearer line's floor or ceiling, and never by its own.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.objects import direction, on_map, seen_along
from neural_doom_env.worlds.legacy.mapped import sketch as room
from neural_doom_env.worlds.legacy.mapped.sketch import LIGHT, SHADES, Screen, shade_at, texel_of

MOST_CROSSINGS = 96  # of one ray
PARTS = 3  # of a face
LOWER, UPPER, MIDDLE = range(PARTS)


class LevelArt(NamedTuple):
    """Its tiles are those of each face's PARTS, of each sector's floor and ceiling, of the sky and
    of the status bar, and then objects' looks. A tile that starts at texel 0 is not there: such a
    ceiling shows the sky, and such a middle what lies beyond."""

    lines: Tensor  # [L, 4], and
    sides: Tensor  # [L, 3], as in `Plan`
    borders: Tensor  # [2 L] int64: the faces, in the order of their sectors
    firsts: Tensor  # [sectors + 1] int64: where each sector's begin among them
    view: Tensor  # [1]: the share of the screen above the status bar
    tiles: Tensor  # [T, 6] int64
    texels: Tensor  # [N] uint8: places in the palette, and 0 where a tile is clear
    palette: Tensor  # [256, 4] uint8
    light: Tensor  # [R, SHADES, 3]

    @property
    def first_flat(self) -> int:
        return PARTS * len(self.borders)

    @property
    def sky(self) -> int:
        return self.first_flat + 2 * (len(self.firsts) - 1)


class LevelScene(NamedTuple):
    camera: Tensor  # [B, 4]: x, y, z and angle
    objects: Tensor  # [B, S, 5]: x, y, z, a tile or 0, and a row of light
    heights: Tensor  # [B, sectors, 2]


def borders_of(sides: Tensor, sectors: int) -> tuple[Tensor, Tensor]:
    owners, borders = sides[:, :2].flatten().sort(stable=True)
    return borders, torch.searchsorted(owners, torch.arange(sectors + 1, device=sides.device))


def _is_none(mask: Tensor) -> bool:
    """Only a CPU can skip work without waiting to know."""
    return mask.is_cpu and not mask.any()


def sketch(art: LevelArt, scene: LevelScene, screen: Screen) -> Tensor:
    """-> [B, H, W, 3], on a scale of 0 to 1."""
    camera, objects, heights = scene
    place, eye, angle = camera[:, None, :2], camera[:, 2, None, None], camera[:, 3, None]
    left, up = screen.slopes(room.WALL_X, room.WALL_Y, camera.device, art.view)
    flat_left, flat_up = screen.slopes(room.FLAT_X, room.FLAT_Y, camera.device, art.view)
    up, flat_up = up[:, None], flat_up[:, None]

    def rays(left: Tensor) -> Tensor:
        return on_map(torch.stack([torch.ones_like(left), left], -1), direction(angle))

    along, (x, y) = art.lines[:, 2:] - art.lines[:, :2], rays(left)[..., None, :].unbind(-1)
    to_x, to_y = (art.lines[:, :2] - place)[:, None].unbind(-1)
    slant = x * along[:, 1] - y * along[:, 0]
    depths, shares = (
        (to_x * along[:, 1] - to_y * along[:, 0]) / slant,
        (to_x * y - to_y * x) / slant,
    )
    depths = depths.where((depths > 0) & ((shares - 0.5).abs() <= 0.5001), torch.inf)
    depths, lines = depths.topk(min(MOST_CROSSINGS, len(along)), largest=False)
    faces = 2 * lines + (slant.gather(2, lines) > 0)
    us = (shares.where(slant < 0, 1 - shares) * along.norm(dim=1)).gather(2, lines)

    front = torch.full((len(camera), len(up), len(left)), torch.inf, device=camera.device)
    texel, light, is_open = (
        torch.zeros_like(front).long(),
        torch.zeros_like(front).long(),
        front > 0,
    )
    sky_u = (angle + left.atan())[:, None] * (room.SKY_COLUMNS / (2 * torch.pi))
    sky_v, owners = flat_up * (room.FOCAL_Y * room.SKY_ROWS), art.sides[:, :2].flatten()

    def put(
        where: Tensor, tile: Tensor, u: Tensor, v: Tensor, shade: Tensor, depth: Tensor
    ) -> None:
        if _is_none(where):
            return
        own = texel_of(tile, *(x.nan_to_num(0, 0, 0).floor().long() for x in (u, v)))
        where = where & (depth < front) & (art.texels[own] > 0)
        texel.copy_(own.where(where, texel))
        light.copy_((tile[..., LIGHT] * SHADES + shade).where(where, light))
        front.copy_(depth.where(where, front))

    for depth, face, u in zip(*(x[:, None].unbind(-1) for x in (depths, faces, us)), strict=True):
        if _is_none(is_open & depth.isfinite()):
            break
        near, far = owners[face], owners[face ^ 1]
        floor, ceiling, sill, lintel = (
            heights[..., side].gather(1, sector[:, 0].clamp(min=0))[:, None]
            for sector in (near, far)
            for side in (0, 1)
        )
        z, shade = eye + up * depth, shade_at(depth)
        is_open = is_open & (near >= 0)
        flats, other = (art.first_flat + 2 * sector for sector in (near, far))
        is_sky, both_sky = (art.tiles[x + 1, room.START] == 0 for x in (flats, other))
        both_sky = both_sky & is_sky & (far >= 0)
        is_sky = is_sky & (z > ceiling) | both_sky & (z > lintel.maximum(floor))
        put(is_open & is_sky, art.tiles[art.sky], sky_u, sky_v, 0 * shade, depth)
        for side, height, shows in ((1, ceiling, z > ceiling), (0, floor, z <= floor)):
            reach = (height - eye) / flat_up
            flat_u, flat_v = (place[:, None] + reach[..., None] * rays(flat_left)[:, None]).unbind(
                -1
            )
            put(is_open & shows, art.tiles[flats + side], flat_u, flat_v, shade_at(reach), depth)
        is_open = is_open & (z <= ceiling) & (z > floor)
        for part, base, shows in ((UPPER, lintel, z > lintel), (LOWER, sill, z <= sill)):
            shows = shows & (far >= 0)
            put(is_open & shows, art.tiles[PARTS * face + part], u, z - base, shade, depth)
            is_open = is_open & ~shows
        middle = art.tiles[PARTS * face + MIDDLE]
        put(is_open & (middle[..., room.START] > 0), middle, u, z, shade, depth)
        is_open = is_open & (far >= 0)

    left, up = screen.slopes(room.OBJECT_X, room.OBJECT_Y, camera.device, art.view)
    places = seen_along(objects[..., :2] - place, direction(angle))
    farthest = front.amax((1, 2), keepdim=True)
    for slot in range(objects.shape[1]):
        z, look, row = objects[:, slot, None, None, 2:].unbind(-1)
        ahead, beside = places[:, slot, None, None].unbind(-1)
        if _is_none((look > 0) & (ahead > room.NEAREST) & (ahead < farthest)):
            continue
        tile = torch.cat([art.tiles[look.long(), :LIGHT], row[..., None].long()], -1)
        u, v = beside - left * ahead, eye - z + up[:, None] * ahead
        _, width, height, first_u, first_v, _ = tile.unbind(-1)
        inside = (u >= first_u) & (u < first_u + width) & (v >= first_v) & (v < first_v + height)
        put(inside & (look > 0) & (ahead > room.NEAREST), tile, u, v, shade_at(ahead), ahead)

    rows, columns = (torch.arange(0, n, screen.stride, device=camera.device) for n in screen[:2])
    bar, shown = art.tiles[art.sky + 1], (art.view * screen.height).round()
    down = (rows[:, None] - shown) * bar[room.HEIGHT] / (screen.height - shown).clamp(min=1)
    across = columns * bar[room.WIDTH] / screen.width
    put(down >= 0, bar, across, down, 0 * light, front.new_zeros(()))

    pixels = art.palette[:, :3][art.texels[texel].long()] * (art.light.flatten(0, 1) / 255)[light]
    return F.avg_pool2d(pixels.permute(0, 3, 1, 2), screen.shrink).permute(0, 2, 3, 1)
