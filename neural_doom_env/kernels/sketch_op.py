"""The sketch and the frame, by compiled kernels on a CPU, and otherwise by torch's references."""

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.kernels import examples, level
from neural_doom_env.kernels.compiler.compiled import is_uncompiled
from neural_doom_env.kernels.compose import compose
from neural_doom_env.kernels.decoder import Decoder, paint
from neural_doom_env.kernels.level import LevelArt, LevelScene
from neural_doom_env.kernels.sketch import Art, Scene, Screen, sketch

AnyArt = Art | LevelArt
AnyScene = Scene | LevelScene

# A scene and its latents [B, 2, rows, columns, C] -> the sketch under their paint, as uint8.
Framer = Callable[[AnyScene, Tensor], Tensor]

MOST_STRAY = 0.01  # of the pixels: at a texel's edge, rounding decides


def fast_sketch(art: AnyArt, scene: AnyScene, screen: Screen) -> Tensor:
    """[B, H, W, 3], from 0 to 1. It is one torch operation, which a recorded step can hold."""
    if _is_compiled(scene):
        return torch.ops.neural_doom.sketch([*art], [*scene], list(screen))
    return reference(art, scene, screen)


def fast_framer(art: AnyArt, screen: Screen, decoder: Decoder) -> Framer:
    fused = functools.cache(lambda: compiled_framer(art, screen, decoder))

    def frames(scene: AnyScene, latents: Tensor) -> Tensor:
        if _is_compiled(scene) and not is_uncompiled():
            return fused()(scene, latents)
        return compose(paint(decoder, latents), fast_sketch(art, scene, screen))

    return frames


def plain_framer(art: AnyArt, screen: Screen, decoder: Decoder) -> Framer:
    return lambda scene, latents: compose(paint(decoder, latents), reference(art, scene, screen))


def reference(art: Any, scene: Any, screen: Screen) -> Tensor:
    return (level.sketch if isinstance(art, LevelArt) else sketch)(art, scene, screen)


def compiled_framer(art: AnyArt, screen: Screen, decoder: Decoder) -> Framer:
    from neural_doom_env.kernels.decoder_cpu import packed, scratch

    kernel, weights = _kernels(art).frames, packed(decoder)
    tables = arrays(art), _gains(art.light, screen.shrink)

    def frames(scene: AnyScene, latents: Tensor) -> Tensor:
        out = latents.new_empty(len(latents), *screen.drawn, 3, dtype=torch.uint8)
        painting = weights, scratch(decoder), *arrays([latents]), len(decoder.out_bias)
        kernel(*tables, *_view(scene, screen), painting, out.numpy())
        return out

    return frames


def _gains(light: Tensor, shrink: int) -> np.ndarray:
    """With a spare fourth channel, and for sums over squares of that side."""
    return F.pad(light / (255 * shrink**2), (0, 1)).numpy()


def _view(scene: Iterable[Tensor], screen: Screen) -> tuple[Any, ...]:
    """With room for each ray's texel and light."""
    picks = np.empty((2, *(side * screen.shrink for side in screen.drawn)), np.int32)
    return arrays(scene), np.array(screen), picks


def arrays(tensors: Iterable[Tensor]) -> tuple[np.ndarray, ...]:
    return tuple(x.detach().contiguous().numpy() for x in tensors)


def _kernels(art: Sequence[Tensor]) -> Any:
    from neural_doom_env.kernels import level_cpu, sketch_cpu  # slow, and a GPU needs neither

    return level_cpu if len(art) == len(LevelArt._fields) else sketch_cpu


def _compiled(art: list[Tensor], scene: list[Tensor], sizes: list[int]) -> Tensor:
    screen = Screen(*sizes)
    out, gains = scene[0].new_empty(len(scene[0]), *screen.drawn, 3), _gains(art[-1], screen.shrink)
    _kernels(art).sketch(arrays(art), gains, *_view(scene, screen), out.numpy())
    return out


torch.library.define(
    "neural_doom::sketch", "(Tensor[] art, Tensor[] scene, int[] screen) -> Tensor"
)
torch.library.impl("neural_doom::sketch", "cpu", _compiled)


def _is_compiled(scene: AnyScene) -> bool:
    return scene.camera.is_cpu and _passes_its_check(isinstance(scene, LevelScene))


def stray_share(
    framer: Callable[..., Framer],
    seed: int,
    screen: Screen,
    zoom: int = 1,
    device: torch.device | str = "cpu",
    is_level: bool = False,
) -> float:
    """How many of an example's pixels a `framer` draws otherwise than the reference."""
    art, scene = (examples.level if is_level else examples.room)(seed, device)
    rows, columns = (n // 2 // zoom for n in screen.drawn)
    decoder, latents = examples.decoder(seed, rows, columns, device)
    got, wanted = (x(art, screen, decoder)(scene, latents) for x in (framer, plain_framer))
    error = got - wanted.float()
    return float((error.abs() > 1).any(-1).float().mean())


@functools.cache
def _passes_its_check(is_level: bool) -> bool:
    try:
        share = stray_share(compiled_framer, 1, Screen(30, 40), is_level=is_level)
        if share > MOST_STRAY:
            raise ValueError(f"{share:.0%} of its pixels differ")
    except Exception as error:  # a compiler can fail in any way, and none is fatal
        warnings.warn(f"The compiled sketch failed its check; using torch's: {error}", stacklevel=2)
        return False
    return True
