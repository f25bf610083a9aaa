"""A world's autoencoder, for users' own experiments."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from neural_doom_env import checkpoint as checkpoints
from neural_doom_env.errors import UserError
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.manifest import Location
from neural_doom_env.support.hardware import pick_device
from neural_doom_env.support.modes import plain_torch
from neural_doom_env.support.slices import slice_sizes
from neural_doom_env.worlds.finding import OnBase, World, any_world
from neural_doom_env.worlds.loading import load_code

_FRAMES = 64  # at a time, in the base


class Codec:
    """Between a world's frames and the latents of `obs_type="latent"`. NumPy in, and NumPy out."""

    def __init__(self, world: World, device: torch.device) -> None:
        manifest, self._device = world[1], device
        self.scenario, self.world_hash = manifest.scenario, manifest.world_hash
        self.frame_shape = (self.scenario.height, self.scenario.width, 3)
        self.latent_shape = manifest.latent_shape
        if isinstance(manifest, OnBase):
            self._world: Any = load_code(manifest).to(device)
            self._at_once = _FRAMES
        else:
            self._world = checkpoints.load_world(world[0], device)
            self._at_once = slice_sizes(manifest, device).frames

    def encode(self, frames: ArrayLike) -> np.ndarray:
        """uint8 [B, *frame_shape] -> float32 [B, *latent_shape]"""
        frames = _checked("frames", frames, self.frame_shape, np.uint8)
        return self._apply(lambda x: self._world.encode(to_pixels(x)), frames)

    def decode(self, latents: ArrayLike) -> np.ndarray:
        """float [B, *latent_shape] -> uint8 [B, *frame_shape]. Without the state that gives an
        env's frames their grain, these are soft."""
        latents = _checked("latents", latents, self.latent_shape, np.floating)
        size = self.frame_shape[:2]
        decode = lambda x: to_frames(to_pixels(self._world.decode(x)), size)  # noqa: E731
        return self._apply(decode, latents.astype(np.float32))

    @plain_torch()
    def _apply(self, network: Callable[[Tensor], Tensor], batch: np.ndarray) -> np.ndarray:
        parts = torch.from_numpy(batch.copy()).split(self._at_once)
        return torch.cat([network(x.to(self._device)).cpu() for x in parts]).contiguous().numpy()


def load_world(name: Location, device: str | torch.device = "cpu") -> Codec:
    """`name` is a shipped world's, a world's folder, or hf://user/repo."""
    where = pick_device(device)
    with plain_torch():
        return Codec(any_world(None, name), where)


def _checked(name: str, values: ArrayLike, shape: tuple[int, ...], kind: type) -> np.ndarray:
    array = np.asarray(values)
    if array.shape[1:] != shape or not len(array) or not np.issubdtype(array.dtype, kind):
        raise UserError(
            f"{name} must be a batch of one or more, each {kind.__name__} {shape}, "
            f"not {array.dtype} {array.shape}"
        )
    return array
