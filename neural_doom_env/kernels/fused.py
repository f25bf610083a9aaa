"""The kernels behind the references' own signatures, and the choice between the two."""

import functools
import importlib.util
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.kernels import frames, latents, level, noise, sketch, sketch_op
from neural_doom_env.kernels.decoder import Decoder, hidden
from neural_doom_env.kernels.sketch import Screen
from neural_doom_env.kernels.sketch_op import AnyArt, AnyScene, Framer

KERNEL_NAMES = ("draw", "blend", "push", "to_frames", "sketch", "level")

_THREADS = 256

# Takes a kernel's name, its element count, and its other arguments: tensors, ints and floats.
Launch = Callable[..., None]


def source() -> str:
    folder = Path(__file__).parent
    constants = [
        f"constexpr {type(value).__name__} {name} = {value};"
        for name, value in (vars(sketch) | vars(level)).items()
        if isinstance(value, int | float)
    ]
    names = ("common", "noise", "latents", "frames", "canvas", "sketch", "level")
    return "\n".join([*constants, *((folder / f"{name}.cu").read_text() for name in names)])


class Kernels:
    """The torch references, or for a CPU's sketch its compiled twin. They run on any device."""

    draw = staticmethod(noise.draw)
    blend = staticmethod(latents.blend)
    push = staticmethod(latents.push)
    to_frames = staticmethod(frames.to_frames)
    sketch = staticmethod(sketch_op.fast_sketch)
    framer = staticmethod(sketch_op.fast_framer)


class FusedKernels:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def draw(
        self, seeds: Tensor, draws: Tensor, uniforms: int, normals: int
    ) -> tuple[Tensor, Tensor]:
        out = torch.empty(len(seeds), uniforms + normals, dtype=torch.float32, device=seeds.device)
        self._launch("draw", out.numel(), out, seeds, draws, uniforms, uniforms + normals)
        return out[:, :uniforms], out[:, uniforms:]

    def blend(self, latent: Tensor, keep: float, output: Tensor, take: float) -> Tensor:
        latent = latent.contiguous()
        out = torch.empty_like(latent)
        self._launch("blend", out.numel(), out, latent, keep, *_loadable(output), take)
        return out

    def push(self, context: Tensor, latent: Tensor, hold: Tensor) -> None:
        size = latent.numel() // len(latent)
        self._launch(
            "push", latent.numel(), context, latent.contiguous(), hold, context.shape[1], size
        )

    def to_frames(self, pixels: Tensor, size: tuple[int, int]) -> Tensor:
        out = torch.empty(len(pixels), *size, 3, dtype=torch.uint8, device=pixels.device)
        data = _loadable(pixels.permute(0, 2, 3, 1))
        self._launch("to_frames", out.numel() // 3, out, *data, *pixels.shape[2:], *size)
        return out

    def sketch(self, art: AnyArt, scene: AnyScene, screen: Screen) -> Tensor:
        out = scene.camera.new_empty(len(scene.camera), *screen.drawn, 3)
        self._cast(art, scene, screen, out, out, out, out, out, 0, 1, 1)  # it reads only the first
        return out

    def framer(self, art: AnyArt, screen: Screen, decoder: Decoder) -> Framer:
        last, side = (
            (decoder.out.T.contiguous(), decoder.out_bias.contiguous()),
            len(decoder.out_bias),
        )
        sizes = len(decoder.middle), side, screen.drawn[0] // (side * len(decoder.position))

        def frames(scene: AnyScene, latents: Tensor) -> Tensor:
            out = latents.new_empty(len(latents), *screen.drawn, 3, dtype=torch.uint8)
            sums = latents.new_empty(out.shape if screen.shrink > 1 else 1)
            self._cast(
                art, scene, screen, sums, out, hidden(decoder, latents).contiguous(), *last, *sizes
            )
            return out

        return frames

    def _cast(self, art: AnyArt, scene: AnyScene, screen: Screen, *canvas: Tensor | int) -> None:
        games, slots, _ = scene.objects.shape
        tensors = [x.contiguous() for x in (*art, *scene)]
        name, sizes = "sketch", [len(art.lines)]
        if isinstance(art, level.LevelArt):
            name, sizes = "level", [len(art.borders), len(art.firsts) - 1]
        self._launch(name, games * screen.drawn[1], *canvas, *tensors, *sizes, slots, *screen)


def _loadable(x: Tensor) -> tuple[Tensor, int]:
    """The two arguments of common.cu's `load`."""
    is_bf16 = x.dtype == torch.bfloat16
    return (x if is_bf16 else x.float()).contiguous(), int(is_bf16)


def cupy_launcher(device: torch.device) -> Launch:
    """Launches on torch's current stream and on torch's memory, so a CUDA graph captures it."""
    import cupy

    with cupy.cuda.Device(device.index):
        module = cupy.RawModule(code=source())
        functions = {name: module.get_function(name) for name in KERNEL_NAMES}

    def convert(value: Tensor | int | float) -> Any:
        if isinstance(value, Tensor):
            return np.uint64(value.data_ptr())
        return np.float32(value) if isinstance(value, float) else np.int64(value)

    def launch(name: str, count: int, *arguments: Tensor | int | float) -> None:
        stream = torch.cuda.current_stream(device)
        with cupy.cuda.Device(device.index), cupy.cuda.Stream.from_external(stream):
            blocks = -(-count // _THREADS)
            functions[name]((blocks,), (_THREADS,), tuple(map(convert, (count, *arguments))))

    return launch


def compare_with_references(fused: FusedKernels, device: torch.device) -> None:
    """Raise an AssertionError unless every kernel gives its reference's result."""

    def results(kernels: Kernels | FusedKernels) -> list[Tensor]:
        seeds = torch.tensor([0, 1, -(2**62)], device=device)
        numbers = noise.draw(seeds, seeds, 0, 360)[1]
        context = numbers.reshape(3, 4, 3, 5, 6).clone()
        latent, output = context[:, 0].clone(), context[:, 1].bfloat16()
        kernels.push(context, latent, seeds == 1)
        return [
            *kernels.draw(seeds, seeds + 7, 5, 300),
            kernels.blend(latent, 0.3, output, -0.8),
            context,
            kernels.to_frames(output, (3, 4)),
        ]

    for got, wanted in zip(results(fused), results(Kernels()), strict=True):
        tolerance = 1 if got.dtype == torch.uint8 else 1e-4
        torch.testing.assert_close(got, wanted, atol=tolerance, rtol=0)
    for is_level in (False, True):
        stray = sketch_op.stray_share(fused.framer, 1, Screen(30, 40), 1, device, is_level)
        if stray > sketch_op.MOST_STRAY:
            raise AssertionError(f"{stray:.0%} of the sketch's pixels differ")


def checked_kernels(
    make_launcher: Callable[[torch.device], Launch], device: torch.device
) -> Kernels | FusedKernels:
    try:
        fused = FusedKernels(make_launcher(device))
        compare_with_references(fused, device)
    except Exception as error:  # a driver or a compiler can fail in any way, and none is fatal
        warnings.warn(f"The CUDA kernels failed their check; using torch's: {error}", stacklevel=2)
        return Kernels()
    return fused


@functools.cache
def pick_kernels(device: torch.device) -> Kernels | FusedKernels:
    if device.type == "cuda" and importlib.util.find_spec("cupy"):
        return checked_kernels(cupy_launcher, device)
    return Kernels()
