"""The objects that make the game: monsters, projectiles and items, from the engine's labels.

They are a few pixels among walls and floor, and plain losses drop them. Labels are used in
training and evaluation only; a world never needs them.
"""

import itertools
from typing import NamedTuple

import numpy as np

from neural_doom_env.data.episode import Episode, SpriteKind
from neural_doom_env.model.legacy.boxes import MOST_ARRIVALS, SIZE_EDGES, SIZES
from neural_doom_env.scenario import Scenario

_EFFECTS = ("BulletPuff", "Blood")
_MOVING = ("Monster", "Explosive")  # ViZDoom counts projectiles among the second

_COUNTED_EPISODES = 200
_TOP_WEIGHT = 40.0
_SMALL_BOX = 1 / 480  # a box up to this share of the screen gets the top weight


def _matters(kind: SpriteKind) -> bool:
    return kind.category != "Self" and kind.name not in _EFFECTS


def object_names(episodes: list[Episode], scenario: Scenario | None = None) -> list[str]:
    """The kinds that a world follows. In a level, whatever stays in its place is scenery."""
    kinds = {kind for episode in episodes for kind in episode.header.kinds if _matters(kind)}
    moving = {kind for kind in kinds if kind.category in _MOVING}
    chosen = (moving or kinds) if scenario and scenario.is_level else kinds
    return sorted({kind.name for kind in chosen})


def objects(episode: Episode, names: list[str] | None = None) -> dict[str, np.ndarray]:
    """The sprite table of those `names`; by default, of all but the player's weapon and effects."""
    sprites, kinds = episode.sprites(), episode.header.kinds
    wanted = np.array([_matters(k) if names is None else k.name in names for k in kinds], bool)
    keep = wanted[sprites["kind"]] & (sprites["width"] > 0)
    return {name: column[keep] for name, column in sprites.items()}


def object_masks(episode: Episode, names: list[str] | None = None) -> np.ndarray:
    """[frames, H, W] bool: the objects' own pixels."""
    table, labels = objects(episode, names), episode.labels()
    is_object = np.zeros((len(labels), 256), bool)
    is_object[table["frame"], table["label"]] = True
    return is_object[np.arange(len(labels))[:, None, None], labels]


def pixel_weights(
    episode: Episode, frames: np.ndarray, names: list[str] | None = None
) -> np.ndarray:
    """[N, H, W]: each pixel's weight in a loss. Small objects weigh most, with their surround."""
    table, header = objects(episode, names), episode.header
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


def crowd(episodes: list[Episode], names: list[str]) -> int:
    """How many objects must be followed at once to have them all in nearly every frame.

    The smallest must wait for room, and it is often a fireball on its way.
    """
    some = episodes[:: max(len(episodes) // _COUNTED_EPISODES, 1)]
    counts = [np.bincount(objects(e, names)["frame"], minlength=e.header.frames) for e in some]
    return int(np.quantile(np.concatenate(counts), 0.999, method="lower"))


def arrival_classes(names: list[str]) -> int:
    return 1 + len(names) * SIZES


class Sightings(NamedTuple):
    """A row for each object in each frame."""

    frame: np.ndarray
    kind: np.ndarray  # among the names
    box: np.ndarray  # [N, 3]: middle in half pixels, width, height
    slot: np.ndarray  # the strip of the screen that holds its middle
    before: np.ndarray  # the same object's row in the frame before, or -1
    followed: np.ndarray  # bool: whether the world carries it


def sightings(episode: Episode, names: list[str], slots: int, count: int = 0) -> Sightings:
    """With a `count`, as a world that has room for so many objects can follow them."""
    table, header = objects(episode), episode.header
    kinds = np.array([names.index(k.name) if k.name in names else -1 for k in header.kinds], int)
    rows = np.lexsort((table["frame"], table["id"]))
    rows = rows[kinds[table["kind"][rows]] >= 0]
    frame, number, x, width, height = (
        table[name][rows].astype(np.int64) for name in ("frame", "id", "x", "width", "height")
    )
    follows = (number == np.roll(number, 1)) & (frame == np.roll(frame, 1) + 1)
    seen = Sightings(
        frame,
        kinds[table["kind"][rows]],
        np.column_stack([2 * x + width, width, height]),
        (2 * x + width - 1) * slots // (2 * header.width),
        np.where(follows, np.arange(len(rows)) - 1, -1),
        np.ones(len(rows), bool),
    )
    return _admitted(seen, count) if count else seen


def _admitted(seen: Sightings, count: int) -> Sightings:
    """A step brings in only a few objects, one to a slot. The others wait, and arrive later.

    Left out for good, they would thin the world: a quarter of all medkits come in such crowds.
    """
    order = np.lexsort((-seen.box[:, 2], seen.frame))
    before, slot, height = seen.before.tolist(), seen.slot.tolist(), seen.box[:, 2].tolist()
    followed = set(order[seen.frame[order] == 0][:count].tolist())
    later = order[seen.frame[order] > 0].tolist()
    for _, rows in itertools.groupby(later, seen.frame.tolist().__getitem__):
        staying, entering = [], dict[int, int]()
        for row in rows:
            if before[row] in followed:
                staying.append(row)
            elif len(entering) < MOST_ARRIVALS:
                entering.setdefault(slot[row], row)
        followed.update(sorted([*staying, *entering.values()], key=lambda r: -height[r])[:count])
    mask = np.isin(np.arange(len(order)), list(followed))
    return seen._replace(before=np.where(mask[seen.before], seen.before, -1), followed=mask)


def arrivals(episode: Episode, names: list[str], slots: int, count: int = 0) -> np.ndarray:
    """[steps, slots]: the kind and size of each object that a step brings into view, or 0."""
    seen = sightings(episode, names, slots, count)
    new = seen.followed & (seen.before < 0) & (seen.frame > 0)
    size = np.digitize(seen.box[:, 2] / episode.header.height, SIZE_EDGES)
    result = np.zeros((episode.header.steps, slots), np.int16)
    result[seen.frame[new] - 1, seen.slot[new]] = (1 + seen.kind * SIZES + size)[new]
    return result
