"""Rays over a room's walls, and objects projected among them.

The camera is Doom's: 90 degrees wide, with pixels 1.2 times as tall as they are wide. The engine
samples walls, floors and objects at different points inside a pixel, and a texture only comes out
sharp if we do the same.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.objects import direction, on_map, seen_along

FOCAL_X, FOCAL_Y = 0.5, 0.8  # in widths and in heights of the screen
WALL_X, WALL_Y, FLAT_X, FLAT_Y, OBJECT_X, OBJECT_Y = 0.0, 1.0, 1.0, 0.5, 0.5, 1.0
SKY_COLUMNS, SKY_ROWS = 1024, 120  # texels in a full turn, and down the screen
SHADES, SHADE_DEPTH = 32, 2560.0  # light goes by SHADE_DEPTH / depth
PAGE = 1024  # texels are counted in these
MOST_OBJECTS = 256
NEAREST = 4.0  # a nearer object is not drawn

# A tile's numbers. It covers WIDTH by HEIGHT map units, and has a texel for each.
TILE_SIZE = 6
START, WIDTH, HEIGHT, LEFT, BOTTOM, LIGHT = range(TILE_SIZE)


class Art(NamedTuple):
    lines: Tensor  # [L, 4]
    room: Tensor  # [3]: the floor's height, the ceiling's, and 1 if that is sky
    tiles: Tensor  # [T, 6] int64: each wall's, the floor's, the ceiling's, and then objects' looks
    texels: Tensor  # [N, 4] uint8: RGB, and whether it is there
    light: Tensor  # [R, SHADES, 3]: gains


class Scene(NamedTuple):
    camera: Tensor  # [B, 4]: x, y, z and angle
    objects: Tensor  # [B, S, 4]: x, y, z, and a tile, or 0 for none


class Screen(NamedTuple):
    height: int
    width: int
    stride: int = 1  # only every nth row and column is drawn
    shrink: int = 1  # and then squares of this side are averaged

    @property
    def drawn(self) -> tuple[int, int]:
        """Its rows and columns, after both of those."""
        return self.height // self.stride // self.shrink, self.width // self.stride // self.shrink

    def slopes(
        self, x: float, y: float, device: torch.device, view: Tensor | float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """How far left [W] and up [H] each pixel's point (x, y) lies, one unit ahead.

        `view` is the share of the screen above a status bar.
        """
        rows, columns = (torch.arange(0, n, self.stride, device=device) for n in self[:2])
        return (
            (self.width / 2 - x - columns) / (FOCAL_X * self.width),
            ((view * self.height + 0.5) // 1 / 2 - y - rows) / (FOCAL_Y * self.height),
        )


class Survey(NamedTuple):
    """What each pixel [B, H, W] shows of an empty room."""

    surface: Tensor  # its tile
    u: Tensor
    v: Tensor
    shade: Tensor
    depth: Tensor  # [B, W]: of each column's wall


def shade_at(depth: Tensor) -> Tensor:
    return (SHADE_DEPTH / depth).clamp(0, SHADES - 1).long()


def survey(lines: Tensor, room: Tensor, camera: Tensor, screen: Screen) -> Survey:
    place, eye, angle = camera[:, None, :2], camera[:, 2, None, None], camera[:, 3, None]

    def rays(left: Tensor) -> Tensor:
        return on_map(torch.stack([torch.ones_like(left), left], -1), direction(angle))

    left, up = screen.slopes(WALL_X, WALL_Y, camera.device)
    along, (x, y) = lines[:, 2:] - lines[:, :2], rays(left)[..., None, :].unbind(-1)
    to_x, to_y = (lines[:, :2] - place)[:, None].unbind(-1)
    slant = x * along[:, 1] - y * along[:, 0]
    depths, shares = (
        (to_x * along[:, 1] - to_y * along[:, 0]) / slant,
        (to_x * y - to_y * x) / slant,
    )
    depth, wall = depths.where((depths > 0) & ((shares - 0.5).abs() <= 0.5001), 1e5).min(-1)
    wall_u = shares.gather(2, wall[..., None])[..., 0].nan_to_num(0, 0, 0) * along.norm(dim=1)[wall]
    wall_v = eye + up[:, None] * depth[:, None]

    flat_left, flat_up = screen.slopes(FLAT_X, FLAT_Y, camera.device)
    above = (flat_up > 0)[:, None]
    far = (room[1].where(above, room[0]) - eye) / flat_up[:, None]
    flat_u, flat_v = (place[:, None] + far[..., None] * rays(flat_left)[:, None]).unbind(-1)
    sky = above & (room[2] > 0)
    sky_u = (angle + left.atan()) * (SKY_COLUMNS / (2 * torch.pi))
    flat_u = sky_u[:, None].where(sky, flat_u)
    flat_v = (flat_up * (FOCAL_Y * SKY_ROWS))[:, None].where(sky, flat_v)

    is_wall = depth[:, None] < far
    return Survey(
        wall[:, None].where(is_wall, len(lines) + above),
        wall_u[:, None].where(is_wall, flat_u).floor().long(),
        wall_v.where(is_wall, flat_v).floor().long(),
        shade_at(depth)[:, None].where(is_wall, shade_at(far) * ~sky),
        depth,
    )


def texel_of(tile: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """A surface's `tile` [..., 6] repeats without end."""
    start, width, height, left, bottom, _ = tile.unbind(-1)
    return start + (v - bottom) % height * width + (u - left) % width


def sketch(art: Art, scene: Scene, screen: Screen) -> Tensor:
    """-> [B, H, W, 3], on a scale of 0 to 1."""
    camera, objects = scene
    surface, u, v, shade, wall_depth = survey(art.lines, art.room, camera, screen)
    tile = art.tiles[surface]
    texel = texel_of(tile, u, v)
    light, front = tile[..., LIGHT] * SHADES + shade, wall_depth[:, None].expand_as(surface)

    left, up = screen.slopes(OBJECT_X, OBJECT_Y, camera.device)
    places = seen_along(objects[..., :2] - camera[:, None, :2], direction(camera[:, 3, None]))
    for slot in range(objects.shape[1]):
        look = objects[:, slot, 3, None, None].long()
        start, width, height, first_u, first_v, row = art.tiles[look].unbind(-1)
        ahead, beside = places[:, slot, None, None].unbind(-1)
        u = (beside - left * ahead).floor().long() - first_u
        eye = (camera[:, 2] - objects[:, slot, 2])[:, None, None]
        v = (eye + up[:, None] * ahead).floor().long() - first_v
        inside = (u >= 0) & (u < width) & (look > 0) & (ahead > NEAREST) & (v >= 0) & (v < height)
        own = (start + v * width + u) * inside
        shown = inside & (art.texels[:, 3][own] > 0) & (ahead < front)
        texel, front = own.where(shown, texel), ahead.where(shown, front)
        light = (row * SHADES + shade_at(ahead)).where(shown, light)

    pixels = art.texels[:, :3][texel] * (art.light.flatten(0, 1) / 255)[light]
    if screen.shrink > 1:
        return F.avg_pool2d(pixels.permute(0, 3, 1, 2), screen.shrink).permute(0, 2, 3, 1)
    return pixels
