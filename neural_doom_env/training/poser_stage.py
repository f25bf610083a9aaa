"""Teach the sketcher each object's pose and height, and the camera's bob, from the state."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.album import Album
from neural_doom_env.model.picture.sketcher import Poser
from neural_doom_env.model.state.focus import narrow
from neural_doom_env.model.state.games import KIND, Games
from neural_doom_env.objects import pick
from neural_doom_env.training.loop import Stage

_SLOTS = 24  # of a game, those that are seen first

Batch = tuple[Games, Tensor, Tensor, Tensor]


class PoserStage(Stage):
    name = "sketcher"

    def __init__(self, model: Poser, album: Album, poses: Tensor) -> None:
        """`poses` [N, slots] are the album's, and -1 where an object is not seen."""
        super().__init__()
        self.model, self.album, self.poses = model, album, poses

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Batch:
        album = self.album
        rows = torch.from_numpy(rng.choice(album.rows(validation), size))
        games, poses = album.games_at(rows), self.poses[rows]
        slots = (poses < 0).byte().argsort(dim=1, stable=True)[:, :_SLOTS]
        return narrow(games, slots), album.eye[rows], pick(album.z[rows], slots), pick(poses, slots)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        games, true_eye, true_z, poses = batch
        with torch.autocast(poses.device.type, enabled=False):  # bf16 would round the heights
            eye, z, logits = self.model(games)
        present, seen = games.objects[..., KIND] > 0, (poses >= 0).sum().clamp(min=1)
        eye_error = (eye - true_eye).abs().mean()
        z_error = ((z - true_z).abs() * present).sum() / present.sum().clamp(min=1)
        surprise = F.cross_entropy(logits.mT, poses, ignore_index=-1, reduction="sum") / seen
        return {
            "loss": surprise + (eye_error + z_error) / 4,
            "poses_right": (logits.argmax(-1) == poses).sum() / seen,
            "eye_error": eye_error.detach(),
            "z_error": z_error.detach(),
        }
