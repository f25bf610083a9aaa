"""The limits on a world and on a batch, checked before any memory is taken for them."""

import math
from typing import Any

from neural_doom_env.errors import UserError

MOST_MANIFEST_BYTES = 4 * 2**20
MOST_WORLD_BYTES = 8 * 2**30
MOST_ENVS = 2**16
MOST_ENGINES = 1024  # real games, each a process
MOST_DENOISING_STEPS = 1000
MOST_CONTEXT = 256
LEAST_OTHER_STEPS = 500  # of a game that is not Doom
MOST_OTHER_PIXELS = 320 * 240  # its frames are shrunk to fit

# Most sizes must also match the weights. These would take time or memory before that is known.
_MOST_BY_KEY = {
    "blocks": 64,
    "layers": 64,
    "most_objects": 64,
    "depths": 256,
    "context": MOST_CONTEXT,
}
_MOST_NUMBER, _MOST_ITEMS, _MOST_DEPTH = 2**20, 256, 5


def check_config(value: Any, key: str = "config", depth: int = 0) -> None:
    """Raise ValueError for a network that is too large to build even without weights."""
    if isinstance(value, dict | list):
        if len(value) > _MOST_ITEMS or depth > _MOST_DEPTH:
            raise ValueError(f"{key} has over {_MOST_ITEMS} entries, or is nested too deeply")
        for name, item in value.items() if isinstance(value, dict) else ((key, x) for x in value):
            check_config(item, name, depth + 1)
    elif isinstance(value, int | float):
        most = next((n for word, n in _MOST_BY_KEY.items() if word in key), _MOST_NUMBER)
        if abs(value) > most:
            raise ValueError(f"{key} is {value}, and the limit is {most}")


def check_memory(games: int, shapes: list[tuple[tuple[int, ...], int]], device: Any) -> None:
    """`shapes` are those of one game's arrays, each with the bytes of an element."""
    import psutil
    import torch

    needed = games * sum(math.prod(shape) * size for shape, size in shapes)
    cuda = device.type == "cuda"
    total = torch.cuda.mem_get_info(device)[1] if cuda else psutil.virtual_memory().total
    if needed > total:
        raise UserError(
            f"num_envs={games} needs {needed / 2**30:,.0f} GiB for its states and screens, "
            f"and {device} has {total / 2**30:,.0f}"
        )
