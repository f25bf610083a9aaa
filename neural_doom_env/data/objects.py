"""The objects that make the game, from the engine's labels: for measuring a world's pictures."""

import numpy as np

from neural_doom_env.data.episode import Episode, SpriteKind

_EFFECTS = ("BulletPuff", "Blood")


def _matters(kind: SpriteKind) -> bool:
    return kind.category != "Self" and kind.name not in _EFFECTS


def objects(episode: Episode, names: list[str] | None = None) -> dict[str, np.ndarray]:
    """The sprite table of those `names`; by default, of all but the player's weapon and effects."""
    sprites, kinds = episode.sprites(), episode.header.kinds
    wanted = np.array([_matters(k) if names is None else k.name in names for k in kinds], bool)
    keep = wanted[sprites["kind"]] & (sprites["width"] > 0)
    return {name: column[keep] for name, column in sprites.items()}


def object_masks(episode: Episode, names: list[str] | None = None) -> np.ndarray:
    """[frames, H, W] bool: the objects' own pixels. A world that has no `names` draws all."""
    header = episode.header
    if not episode.has_labels:
        return np.zeros((header.frames, header.height, header.width), bool)
    table, labels = objects(episode, names or None), episode.labels()
    is_object = np.zeros((len(labels), 256), bool)
    is_object[table["frame"], table["label"]] = True
    return is_object[np.arange(len(labels))[:, None, None], labels]
