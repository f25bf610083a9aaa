"""Objects on the map, and how a player would measure them. They mean the same in both games."""

import zlib

import torch
import torch.nn.functional as F
from torch import Tensor

# A row of `info["objects"]`, in the engine's units and degrees. A row that is not used is all 0.
COLUMNS = ("group", "kind", "id", "x", "y", "z", "angle")
GROUP, KIND, ID, X, Y, Z, ANGLE = range(len(COLUMNS))
NOTHING, MONSTER, ITEM, MISSILE, SCENERY = range(5)

MOST_DETAILED = 256  # objects in `info`
MOST_OBSERVED = 16  # in a state
MEASURES = ("monster", "item", "missile", "ahead", "left", "cos", "sin", "comes", "crosses")
STATE_SIZE = 3 + MOST_OBSERVED * len(MEASURES)
DISTANCE_UNIT, COUNTER_UNIT = 512, 100

_ITEMS = {"Ammo", "Armor", "Artifact", "Health", "Key", "Power", "Powerup", "Weapon"}
_LEFT_OUT = {"Self", "Gibs", "SFX", "Internal", "MapSpot", "DynamicLight", "ScriptThing"}


def group_of(category: str, speed: float) -> int:
    """From the engine's category. The player, blood, puffs and explosions are NOTHING."""
    if category == "Explosive":
        return MISSILE if speed else NOTHING
    if category in _LEFT_OUT:
        return NOTHING
    return MONSTER if category == "Monster" else ITEM if category in _ITEMS else SCENERY


def kind_code(name: str) -> int:
    """A number for the engine's name of a kind, which a float32 holds exactly."""
    return zlib.crc32(name.encode()) % 2**24


def direction(radians: Tensor) -> Tensor:
    """[...] -> unit vectors [..., 2]."""
    return torch.stack([radians.cos(), radians.sin()], -1)


def seen_along(vectors: Tensor, facing: Tensor) -> Tensor:
    """Vectors on the map [..., 2] as (ahead, left) of the unit vectors `facing`."""
    (x, y), (cos, sin) = vectors.unbind(-1), facing.unbind(-1)
    return torch.stack([x * cos + y * sin, y * cos - x * sin], -1)


def on_map(vectors: Tensor, facing: Tensor) -> Tensor:
    """The inverse of `seen_along`."""
    (ahead, left), (cos, sin) = vectors.unbind(-1), facing.unbind(-1)
    return torch.stack([ahead * cos - left * sin, ahead * sin + left * cos], -1)


def pick(rows: Tensor, index: Tensor) -> Tensor:
    """Rows [B, N, ...] at `index` [B, K] -> [B, K, ...]."""
    return rows.gather(
        1, index[..., None].expand(-1, -1, rows.shape[2]) if rows.ndim > 2 else index
    )


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]` for a table [N], by an operation that is known never to wait for a GPU."""
    return table.index_select(0, index.flatten()).view_as(index)


def nearest(objects: Tensor, pose: Tensor, count: int) -> Tensor:
    """Rows [B, N, COLUMNS] -> the `count` that are nearest to the player at `pose` [B, 3]."""
    spare = max(count - objects.shape[1], 0)
    distance = (objects[..., X : Y + 1] - pose[:, None, :2]).square().sum(-1)
    distance = distance.where(objects[..., GROUP] > 0, torch.inf)
    rows = pick(objects, distance.topk(count - spare, largest=False).indices)
    return F.pad(rows * (rows[..., GROUP, None] > 0), (0, 0, 0, spare))


def measure(objects: Tensor, pose: Tensor, counters: Tensor) -> Tensor:
    """`obs_type="state"` [B, STATE_SIZE]: the counters, then MEASURES of each near object."""
    rows = nearest(objects * (objects[..., GROUP, None] != SCENERY), pose, MOST_OBSERVED)
    facing = direction(pose[:, None, 2].deg2rad())
    place = seen_along(rows[..., X : Y + 1] - pose[:, None, :2], facing)
    bearing = F.normalize(place, dim=-1)
    heading = seen_along(seen_along(direction(rows[..., ANGLE].deg2rad()), facing), -bearing)
    groups = rows[..., GROUP, None] == torch.arange(MONSTER, SCENERY, device=rows.device)
    measures = torch.cat([groups, place / DISTANCE_UNIT, bearing, heading], -1)
    present = rows[..., GROUP, None] > 0
    return torch.cat([counters / COUNTER_UNIT, (measures * present).flatten(1)], 1)
