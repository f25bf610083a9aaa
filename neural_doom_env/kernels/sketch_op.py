"""The sketch as one torch operation, which a trace can hold: compiled on a CPU, else torch's."""

import functools
import threading
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels.compose import compose
from neural_doom_env.kernels.sketch import SHADES, Art, Scene, Screen, sketch

MOST_STRAY = 0.01  # of the pixels: at a texel's edge, rounding decides
_checking = threading.Lock()


def fast_sketch(art: Art, scene: Scene, screen: Screen) -> Tensor:
    """[B, H, W, 3], from 0 to 1."""
    if _is_compiled(scene):
        return torch.ops.neural_doom.sketch([*art, *scene], list(screen))
    return sketch(art, scene, screen)


def fast_frames(art: Art, scene: Scene, screen: Screen, paint: Tensor) -> Tensor:
    """The sketch under its `paint`, as uint8."""
    if _is_compiled(scene):
        return compiled_frames(art, scene, screen, paint)
    return compose(paint, sketch(art, scene, screen))


def compiled_frames(art: Art, scene: Scene, screen: Screen, paint: Tensor) -> Tensor:
    return torch.ops.neural_doom.sketch([*art, *scene, paint], list(screen))


def compiled_sketch(tensors: list[Tensor], screen: list[int]) -> Tensor:
    """`tensors` are the art, the scene and, for finished frames, the paint."""
    from neural_doom_env.kernels import sketch_cpu  # slow to import, and a GPU needs none of it

    out = _empty(tensors, screen)
    is_painted = out.dtype == torch.uint8
    kernel: Callable[..., None] = sketch_cpu.frames if is_painted else sketch_cpu.sketch
    kernel(*(x.detach().contiguous().numpy() for x in tensors), np.array(screen), out.numpy())
    return out


def _empty(tensors: list[Tensor], screen: list[int]) -> Tensor:
    height, width, stride, shrink = screen
    size = (len(tensors[-1]), height // stride // shrink, width // stride // shrink, 3)
    is_painted = len(tensors) > len(Art._fields + Scene._fields)
    return tensors[-1].new_empty(size, dtype=torch.uint8 if is_painted else torch.float32)


torch.library.define("neural_doom::sketch", "(Tensor[] tensors, int[] screen) -> Tensor")
torch.library.impl("neural_doom::sketch", "cpu", compiled_sketch)


def _is_compiled(scene: Scene) -> bool:
    with _checking:
        return scene.camera.is_cpu and _passes_its_check()


def example(seed: int, device: torch.device | str = "cpu") -> tuple[Art, Scene]:
    """A crooked room with random art, and some objects in it."""
    rng = np.random.default_rng(seed)
    corners = 300 * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) + rng.uniform(-90, 90, (4, 2))
    sizes = rng.integers([0, 8, 8, -20, -4, 0], [4000, 40, 40, 0, 4, 3], (9, 6))
    texels = rng.integers(256, size=(6000, 4)) // [1, 1, 1, 128]
    camera = rng.uniform([-99, -99, 30, 0], [99, 99, 50, 6.28], (4, 4))
    objects = rng.uniform([-300, -300, 0, 0], [300, 300, 30, 0], (4, 12, 4))
    objects[..., 3] = rng.choice([0, 6, 7, 8], (4, 12))
    lines, light = np.c_[corners, np.roll(corners, 1, 0)], rng.random((3, SHADES, 3))
    tables = (lines, [0.0, 99, seed % 2], sizes, texels.astype(np.uint8), light, camera, objects)
    tensors = [torch.tensor(x, device=device) for x in tables]
    tensors = [x.float() if x.is_floating_point() else x for x in tensors]
    return Art(*tensors[:5]), Scene(*tensors[5:])


def stray_share(
    frames: Callable[[Art, Scene, Screen, Tensor], Tensor],
    seed: int,
    screen: Screen,
    zoom: int = 1,
    device: torch.device | str = "cpu",
) -> float:
    """How many of an example's pixels a kernel for `frames` draws otherwise than the reference."""
    art, scene = example(seed, device)
    drawn = sketch(art, scene, screen)
    rows, columns = (n // 2 // zoom for n in drawn.shape[1:3])
    numbers = np.random.default_rng(seed).uniform(-0.2, 1, (len(drawn), rows, columns, 2, 2, 4))
    paint = torch.tensor(numbers).to(drawn)
    error = frames(art, scene, screen, paint) - compose(paint, drawn).float()
    return float((error.abs() > 1).any(-1).float().mean())


@functools.cache
def _passes_its_check() -> bool:
    try:
        if (share := stray_share(compiled_frames, 1, Screen(30, 40))) > MOST_STRAY:
            raise ValueError(f"{share:.0%} of its pixels differ")
    except Exception as error:  # a compiler can fail in any way, and none is fatal
        warnings.warn(f"The compiled sketch failed its check; using torch's: {error}", stacklevel=2)
        return False
    return True
