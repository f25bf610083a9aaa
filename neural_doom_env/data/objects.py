"""The objects that make the game: monsters, projectiles and items, from the engine's labels.

They are a few pixels among walls and floor, and plain losses drop them. Labels are used in
training and evaluation only; a world never needs them.
"""

import numpy as np

from neural_doom_env.data.episode import Episode, SpriteKind

_EFFECTS = ("BulletPuff", "Blood")

# Sprite heights that divide an arrival's size classes, as shares of the screen's height.
_SIZE_EDGES = np.array([8, 11, 16, 24, 36, 54]) / 120
_SIZES = len(_SIZE_EDGES) + 1

_TOP_WEIGHT = 40.0
_SMALL_BOX = 1 / 480  # a box up to this share of the screen gets the top weight


def _matters(kind: SpriteKind) -> bool:
    return kind.category != "Self" and kind.name not in _EFFECTS


def object_names(episodes: list[Episode]) -> list[str]:
    return sorted({kind.name for e in episodes for kind in e.header.kinds if _matters(kind)})


def objects(episode: Episode) -> dict[str, np.ndarray]:
    """The episode's sprite table, without the player's weapon and effects."""
    sprites = episode.sprites()
    wanted = np.array([_matters(kind) for kind in episode.header.kinds], bool)
    keep = wanted[sprites["kind"]] & (sprites["width"] > 0)
    return {name: column[keep] for name, column in sprites.items()}


def object_masks(episode: Episode) -> np.ndarray:
    """[frames, H, W] bool: the objects' own pixels."""
    table, labels = objects(episode), episode.labels()
    is_object = np.zeros((len(labels), 256), bool)
    is_object[table["frame"], table["label"]] = True
    return is_object[np.arange(len(labels))[:, None, None], labels]


def pixel_weights(episode: Episode, frames: np.ndarray) -> np.ndarray:
    """[N, H, W]: each pixel's weight in a loss. Small objects weigh most, with their surround."""
    table, header = objects(episode), episode.header
    weights = np.ones((len(frames), header.height, header.width), np.float32)
    for picture, frame in zip(weights, frames, strict=True):
        rows = table["frame"] == frame
        for x, y, w, h in zip(
            *(table[n][rows] for n in ("x", "y", "width", "height")), strict=True
        ):
            box = picture[max(y - 1, 0) : y + h + 1, max(x - 1, 0) : x + w + 1]
            smallness = min(1.0, _SMALL_BOX * picture.size / box.size)
            np.maximum(box, 1 + _TOP_WEIGHT * smallness**0.5, out=box)
    return weights


def arrival_classes(names: list[str]) -> int:
    return 1 + len(names) * _SIZES


def arrivals(episode: Episode, names: list[str], slots: int) -> np.ndarray:
    """[steps, slots]: the kind and size of each object that a step brings into view, or 0."""
    table, header = objects(episode), episode.header
    sighting = table["id"].astype(np.int64) * (header.frames + 1) + table["frame"]
    kind = np.array([names.index(k.name) if k.name in names else -1 for k in header.kinds], int)
    kind = kind[table["kind"]]
    new = ~np.isin(sighting - 1, sighting) & (table["frame"] > 0) & (kind >= 0)
    slot = (2 * table["x"] + table["width"] - 1) * slots // (2 * header.width)
    size = np.digitize(table["height"] / header.height, _SIZE_EDGES)
    result = np.zeros((header.steps, slots), np.int16)
    result[table["frame"][new] - 1, slot[new]] = (1 + kind * _SIZES + size)[new]
    return result
