"""The three stages that learn to paint: the autoencoder, the denoiser, and its student."""

import contextlib
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from neural_doom_env.kernels.drawing.fields import CELL, PATCH, USUAL_CELLS, WHOLE
from neural_doom_env.support.hardware import has_bf16
from neural_doom_env.training import loop
from neural_doom_env.training.mapped.pictures.targets import Tables
from neural_doom_env.training.presets import Schedule
from neural_doom_env.worlds.mapped.denoiser import Cues, MapDenoiser, Reading
from neural_doom_env.worlds.sampler import DDIM, signal_and_noise

SIZES = {"channels": 32, "width": 96, "wide": 256, "local": 12, "paint": 192}
TEACHING_STEPS = 6  # of the samples that the student copies

_PATCHES, _FRAMES = 2048, 192  # in a CPU's batch
_GPU_BATCHES = 6  # of those, in one of a GPU's
_SLACK = 0.06  # the noise that a decoder must bear
_CONTEXT_NOISE = 0.7  # at most, on the last latent: the denoiser must not just copy it
_WHOLE_WEIGHT = 6  # in cells
_KNEE = 0.01  # beyond it, a student's error in a row counts by its length, and not its square
_HELD_OUT = 25


class Lengths(NamedTuple):
    """Each stage's steps."""

    autoencoder: int
    denoiser: int
    student: int

    @classmethod
    def of(cls, denoiser: int) -> "Lengths":
        return cls(*(max(round(share * denoiser), 1) for share in (0.6, 1, 0.3)))


class Footage:
    """The targets of many films. Every so many frames are for validation."""

    def __init__(self, parts: list[Tables], device: torch.device) -> None:
        frames, patches = (
            np.cumsum([0, *(len(x[name]) for x in parts)]) for name in ("paint", "patches")
        )
        for part, frame, patch in zip(parts, frames, patches, strict=False):
            part["before"], part["paint"] = (
                part["before"] + frame,
                (part["paint"] + np.int32(patch)) * (part["paint"] > 0),
            )
        self.tables = {
            x: torch.from_numpy(np.concatenate([y.pop(x) for y in parts])) for x in list(parts[0])
        }
        counts = self.tables["paint"].flatten().bincount(minlength=patches[-1]).numpy() ** 0.7
        self._sums = np.r_[counts[1:].sum() / 20, counts[1:]].cumsum()  # the first is the empty one
        self.tables, self.device = {name: x.to(device) for name, x in self.tables.items()}, device

    def __len__(self) -> int:
        return len(self.tables["paint"])

    def patches(self, size: int, rng: np.random.Generator) -> Tensor:
        """Their rows."""
        return torch.from_numpy(self._sums.searchsorted(rng.random(size) * self._sums[-1]))

    def frames(self, size: int, rng: np.random.Generator, validation: bool) -> Tensor:
        runs = rng.integers(len(self) // _HELD_OUT + 1, size=size)
        return torch.from_numpy(
            (_HELD_OUT * runs + rng.integers(1, _HELD_OUT, size) * (not validation)) % len(self)
        )

    def fast(self) -> Any:
        return torch.autocast(self.device.type, torch.bfloat16, has_bf16(self.device))


class AutoencoderStage(loop.Stage):
    """Only training needs the encoder. An empty cell's latent is zero."""

    name = "autoencoder"

    def __init__(self, denoiser: MapDenoiser, footage: Footage) -> None:
        super().__init__()
        self.decoder, self._footage = denoiser.decoder, footage
        hidden = nn.Linear(PATCH, PATCH), nn.ReLU(), nn.Linear(PATCH, PATCH), nn.ReLU()
        self.encoder = nn.Sequential(*hidden, nn.Linear(PATCH, denoiser.config["channels"]))

    def encode(self, patches: Tensor) -> Tensor:
        """[N, PATCH], from 0 to 1, and black where there is no paint."""
        codes = self.encoder(2 * F.pad(patches, (0, 0, 1, 0))).float()
        return 2 * (codes[1:] - codes[0]).tanh()

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Tensor:
        return self._footage.patches(size, rng)

    def forward(self, rows: Tensor) -> dict[str, Tensor]:
        patches = self._footage.tables["patches"][rows] / 255
        with self._footage.fast():
            latents = self.encode(patches)
            paint = self.decoder(latents + _SLACK * torch.randn_like(latents)).float()
        true = patches.view(-1, CELL * CELL, 4)
        errors, cover = paint.flatten(1, 2) - true, true[..., 3:]
        colour = (errors[..., :3].abs() * (cover + 0.02)).mean() + 4 * (
            errors[..., :3].square() * cover
        ).mean()
        # Beyond none and all, the cover is cut off. So edges can be hard, and empty cells empty.
        edges = (errors[..., 3:] * (1 - 2 * cover) + 0.2).relu().square().mean()
        return {
            "loss": colour + 0.15 * edges + 1e-3 * latents.square().mean(),
            "colour": colour,
            "edges": edges,
        }


class DenoiserStage(loop.Stage):
    name = "denoiser"

    def __init__(self, denoiser: MapDenoiser, footage: Footage, latents: Tensor) -> None:
        """`latents` are those of the footage's patches."""
        super().__init__()
        self.denoiser, self.footage, self._latents = denoiser, footage, latents
        self._wholes = F.pad(footage.tables["wholes"], (0, latents.shape[1] - len(WHOLE)))

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Tensor:
        return self.footage.frames(size, rng, validation)

    def read(self, rows: Tensor, needed: Tensor | bool = False) -> Reading:
        """Of those frames, after a noisy last one. The `needed` cells [B, CELLS] are among it."""
        tables, before = self.footage.tables, self.footage.tables["before"][rows]
        codes, numbers, marks = (tables[name][rows] for name in Cues._fields)
        follows, doubt = (before != rows)[:, None], torch.rand(len(rows), 1, 1, device=rows.device)
        paint, whole = tables["paint"][before] * follows, self._wholes[before] * follows
        last = torch.cat([self._latents[paint], whole[:, None]], 1)
        shares = F.pad((paint > 0).float(), (0, 1), value=0.5)[..., None]
        last += _CONTEXT_NOISE * doubt * shares * torch.randn_like(last)
        cues, room = Cues(codes.int(), numbers.float(), marks.float()), len(rows) * USUAL_CELLS
        return self.denoiser.read(cues, last, room, needed)

    def forward(self, rows: Tensor) -> dict[str, Tensor]:
        paint, wholes = self.footage.tables["paint"][rows], self._wholes[rows]
        with self.footage.fast():
            reading = self.read(rows, paint > 0)
            clean = torch.cat([self._latents[paint[reading.games, reading.cells]], wholes])
            time = (1.25 * torch.rand_like(wholes[:, 0])).clamp(max=1)[reading.places()[0]]
            signal, noise = signal_and_noise(time[:, None], self.denoiser.noise_shift)
            drawn = self.denoiser(signal * clean + noise * torch.randn_like(clean), time, reading)
        gates = F.binary_cross_entropy_with_logits(reading.gates, (paint > 0).float())
        losses = _errors(drawn - clean, reading) | {"gates": gates}
        return losses | {"loss": losses["cells"] + losses["whole"] + gates}


def _errors(errors: Tensor, reading: Reading) -> dict[str, Tensor]:
    """For each frame, over a usual number of cells."""
    cells, wholes = errors.square().split([len(reading.games), len(reading.wholes)])
    size = USUAL_CELLS * wholes.numel()
    return {
        "cells": (cells * reading.picked[:, None]).sum() / size,
        "whole": _WHOLE_WEIGHT * wholes.sum() / size,
    }


class StudentStage(loop.Stage):
    """From the same noise, it learns to give in one step what the denoiser gives in several."""

    name = "student"

    def __init__(self, teacher: DenoiserStage) -> None:
        super().__init__()
        self._teacher, self.student = (teacher,), copy.deepcopy(teacher.denoiser.core)

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Tensor:
        return self._teacher[0].batch(size, rng, validation)

    def forward(self, rows: Tensor) -> dict[str, Tensor]:
        [teacher] = self._teacher
        with teacher.footage.fast():
            with torch.no_grad():
                reading, channels = teacher.read(rows), teacher.denoiser.config["channels"]
                noise = torch.randn(len(reading.games) + len(rows), channels, device=rows.device)
                sample = DDIM(teacher.denoiser, TEACHING_STEPS)(reading, noise)
            errors = self.student(noise, noise.new_ones(len(noise)), reading) - sample
        # By squares, the few rows of real doubt would count alone, and noise would enter the rest.
        losses = _errors(errors / (errors.square().mean(1, True) + _KNEE**2) ** 0.25, reading)
        return losses | {"loss": losses["cells"] + losses["whole"]}


@contextlib.contextmanager
def _without_denormals() -> Iterator[None]:
    """The momentum of what is seldom used decays into them, and they triple a step's time."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def train_denoiser(footage: Footage, lengths: Lengths, run: Path, seed: int) -> MapDenoiser:
    def fit(stage: loop.Stage, size: int, rate: float) -> None:
        is_cpu = footage.device.type == "cpu"
        schedule = Schedule(getattr(lengths, stage.name), size * (is_cpu or _GPU_BATCHES), rate)
        loop.fit(stage, schedule, run, seed, loop.new_accelerator(cpu=is_cpu))

    torch.manual_seed(seed)
    denoiser = MapDenoiser(**SIZES)
    fit(autoencoder := AutoencoderStage(denoiser, footage), _PATCHES, 0.003)
    with torch.no_grad():
        latents = torch.cat(
            [autoencoder.encode(x / 255) for x in footage.tables["patches"].split(2**14)]
        )
    fit(teacher := DenoiserStage(denoiser, footage, latents), _FRAMES, 0.004)
    fit(student := StudentStage(teacher), _FRAMES, 0.002)
    denoiser.student = student.student
    return denoiser.requires_grad_(False).cpu()
