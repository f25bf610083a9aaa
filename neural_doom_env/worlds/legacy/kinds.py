"""How `checkpoint` builds each earlier kind of world."""

from typing import Any

import torch
from torch import Tensor

from neural_doom_env.worlds.interface import Kind
from neural_doom_env.worlds.legacy.mapped.autoencoder import SketchAutoencoder
from neural_doom_env.worlds.legacy.mapped.denoiser import SketchDenoiser, SketchStudent
from neural_doom_env.worlds.legacy.mapped.dynamics import Dynamics
from neural_doom_env.worlds.legacy.mapped.games import Games
from neural_doom_env.worlds.legacy.mapped.level import LevelDynamics
from neural_doom_env.worlds.legacy.mapped.level_sketcher import LevelSketcher
from neural_doom_env.worlds.legacy.mapped.sketcher import Sketcher
from neural_doom_env.worlds.legacy.mapped.world import MappedWorld
from neural_doom_env.worlds.legacy.screen.denoiser import Denoiser
from neural_doom_env.worlds.legacy.screen.starts import unpack
from neural_doom_env.worlds.legacy.screen.student import Student
from neural_doom_env.worlds.legacy.screen.world import NETWORKS, World

_MAPPED: dict[str, list[Any]] = {
    "dynamics": [Dynamics, LevelDynamics],
    "sketcher": [Sketcher, LevelSketcher],
    "autoencoder": [SketchAutoencoder],
    "denoiser": [SketchDenoiser],
    "student": [SketchStudent],
}


def _games(_: Any, tensors: dict[str, Tensor]) -> Games:
    none = dict.fromkeys(Games._fields[-3:], torch.zeros(len(tensors["age"]), 0))  # an arena's
    return Games(**none | tensors | {"latents": tensors["latents"].float()})


KINDS = {
    "mapped": Kind(MappedWorld, _MAPPED, {SketchStudent: SketchDenoiser}, _games),
    "screen": Kind(World, NETWORKS, {Student: Denoiser}, lambda _, tensors: unpack(tensors)),
}
