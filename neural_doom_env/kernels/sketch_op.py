"""The sketch as one torch operation, which a trace can hold: compiled on a CPU, else torch's."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels import examples, level
from neural_doom_env.kernels.compose import compose
from neural_doom_env.kernels.level import LevelArt, LevelScene
from neural_doom_env.kernels.sketch import Art, Scene, Screen, sketch

AnyArt = Art | LevelArt
AnyScene = Scene | LevelScene

MOST_STRAY = 0.01  # of the pixels: at a texel's edge, rounding decides
_checking = threading.Lock()


def fast_sketch(art: AnyArt, scene: AnyScene, screen: Screen) -> Tensor:
    """[B, H, W, 3], from 0 to 1."""
    if _is_compiled(scene):
        return torch.ops.neural_doom.sketch([*art], [*scene], None, list(screen))
    return reference(art, scene, screen)


def fast_frames(art: AnyArt, scene: AnyScene, screen: Screen, paint: Tensor) -> Tensor:
    """The sketch under its `paint`, as uint8."""
    if _is_compiled(scene):
        return compiled_frames(art, scene, screen, paint)
    return compose(paint, reference(art, scene, screen))


def reference(art: Any, scene: Any, screen: Screen) -> Tensor:
    return (level.sketch if isinstance(art, LevelArt) else sketch)(art, scene, screen)


def compiled_frames(art: AnyArt, scene: AnyScene, screen: Screen, paint: Tensor) -> Tensor:
    return torch.ops.neural_doom.sketch([*art], [*scene], paint, list(screen))


def arrays(tensors: Iterable[Tensor]) -> tuple[np.ndarray, ...]:
    return tuple(x.detach().contiguous().numpy() for x in tensors)


def _compiled(
    art: list[Tensor], scene: list[Tensor], paint: Tensor | None, screen: list[int]
) -> Tensor:
    from neural_doom_env.kernels import level_cpu, sketch_cpu  # slow, and a GPU needs neither

    kernels: Any = level_cpu if len(art) == len(LevelArt._fields) else sketch_cpu
    height, width, stride, shrink = screen
    size = (len(scene[0]), height // stride // shrink, width // stride // shrink, 3)
    out = scene[0].new_empty(size, dtype=torch.float32 if paint is None else torch.uint8)
    kernel, rest = (kernels.sketch, ()) if paint is None else (kernels.frames, arrays([paint]))
    kernel(arrays(art), arrays(scene), *rest, np.array(screen), out.numpy())
    return out


torch.library.define(
    "neural_doom::sketch", "(Tensor[] art, Tensor[] scene, Tensor? paint, int[] screen) -> Tensor"
)
torch.library.impl("neural_doom::sketch", "cpu", _compiled)


def _is_compiled(scene: AnyScene) -> bool:
    with _checking:
        return scene.camera.is_cpu and _passes_its_check(isinstance(scene, LevelScene))


def stray_share(
    frames: Callable[..., Tensor],
    seed: int,
    screen: Screen,
    zoom: int = 1,
    device: torch.device | str = "cpu",
    is_level: bool = False,
) -> float:
    """How many of an example's pixels a kernel for `frames` draws otherwise than the reference."""
    art, scene = (examples.level if is_level else examples.room)(seed, device)
    drawn = reference(art, scene, screen)
    rows, columns = (n // 2 // zoom for n in drawn.shape[1:3])
    numbers = np.random.default_rng(seed).uniform(-0.2, 1, (len(drawn), rows, columns, 2, 2, 4))
    paint = torch.tensor(numbers).to(drawn)
    error = frames(art, scene, screen, paint) - compose(paint, drawn).float()
    return float((error.abs() > 1).any(-1).float().mean())


@functools.cache
def _passes_its_check(is_level: bool) -> bool:
    try:
        share = stray_share(compiled_frames, 1, Screen(30, 40), is_level=is_level)
        if share > MOST_STRAY:
            raise ValueError(f"{share:.0%} of its pixels differ")
    except Exception as error:  # a compiler can fail in any way, and none is fatal
        warnings.warn(f"The compiled sketch failed its check; using torch's: {error}", stacklevel=2)
        return False
    return True
