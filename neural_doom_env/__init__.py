"""Doom as a batched diffusion model. Importing this package registers its Gymnasium ids."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neural_doom_env.ids import register_ids

if TYPE_CHECKING:
    from neural_doom_env.codec import load_world
    from neural_doom_env.envs.doom_game import DoomGame
    from neural_doom_env.pipelines.compare import compare

__all__ = ["DoomGame", "compare", "load_world"]

_HOMES = {"DoomGame": "envs.doom_game", "compare": "pipelines.compare", "load_world": "codec"}

# `agents` and `checkpoints` install inside this package. In a checkout they are beside it.
if not (Path(__file__).parent / "checkpoints").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

register_ids()


def __getattr__(name: str) -> Any:
    """These need torch, which registering the ids must not import."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
