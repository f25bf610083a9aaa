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

from neural_doom_env.kernels.drawing.fields import CELL, CELLS, PATCH, USUAL_CELLS, WHOLE
from neural_doom_env.model.picture.sampler import DDIM, signal_and_noise
from neural_doom_env.support.hardware import pick_dtype
from neural_doom_env.training import loop
from neural_doom_env.training.mapped.pictures.targets import Tables
from neural_doom_env.training.presets import Schedule
from neural_doom_env.worlds.mapped.denoiser import Cues, MapDenoiser, Reading, likely

SIZES = {"channels": 32, "width": 96, "wide": 256, "local": 12, "paint": 192}
TEACHING_STEPS = 6  # of the samples that the student copies

_PATCHES, _FRAMES = 2048, 192  # in a batch
_SLACK = 0.06  # the noise that a decoder must bear
_CONTEXT_NOISE = 0.7  # at most, on the last latent: the denoiser must not just copy it
_WHOLE_WEIGHT = 6  # in cells
_HELD_OUT, _ROUND = 25, 512


class Footage:
    """The targets of many films. Every so many frames are for validation."""

    def __init__(self, parts: list[Tables]) -> None:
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

    def __len__(self) -> int:
        return len(self.tables["paint"])

    def patches(self, size: int, rng: np.random.Generator) -> Tensor:
        return (
            self.tables["patches"][self._sums.searchsorted(rng.random(size) * self._sums[-1])] / 255
        )

    def frames(self, size: int, rng: np.random.Generator, validation: bool) -> Tensor:
        runs = rng.integers(len(self) // _HELD_OUT + 1, size=size)
        return torch.from_numpy(
            (_HELD_OUT * runs + rng.integers(1, _HELD_OUT, size) * (not validation)) % len(self)
        )


def _fast() -> Any:
    return torch.autocast(
        "cpu", enabled=pick_dtype("auto", torch.device("cpu"), _FRAMES) == torch.bfloat16
    )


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

    def forward(self, patches: Tensor) -> dict[str, Tensor]:
        with _fast():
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


class Batch(NamedTuple):
    cues: Cues
    last: Tensor  # [B, CELLS + 1, C]
    paint: Tensor  # [B, CELLS]: rows of the patches
    wholes: Tensor  # [B, C]


class DenoiserStage(loop.Stage):
    name = "denoiser"

    def __init__(self, denoiser: MapDenoiser, footage: Footage, latents: Tensor) -> None:
        """`latents` are those of the footage's patches."""
        super().__init__()
        self.denoiser, self._footage, self._latents = denoiser, footage, latents
        self._wholes = F.pad(footage.tables["wholes"], (0, latents.shape[1] - len(WHOLE)))

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Batch:
        tables, rows = self._footage.tables, self._footage.frames(size, rng, validation)
        cues = Cues(
            tables["codes"][rows].int(),
            tables["numbers"][rows].float(),
            tables["marks"][rows].float(),
        )
        before, last = tables["before"][rows], torch.zeros(size, CELLS + 1, self._latents.shape[1])
        paint = tables["paint"][before] * (before != rows)[:, None]
        painted = paint.nonzero().unbind(1)
        doubt = torch.from_numpy(_CONTEXT_NOISE * rng.random((size, 1), np.float32))
        own = self._latents[paint[painted]]
        last[painted] = own + doubt[painted[0]] * torch.from_numpy(
            rng.standard_normal(own.shape, np.float32)
        )
        last[:, CELLS] = self._wholes[before] * (before != rows)[:, None]
        last[:, CELLS] += (
            doubt / 2 * torch.from_numpy(rng.standard_normal(last[:, CELLS].shape, np.float32))
        )
        return Batch(cues, last, tables["paint"][rows], self._wholes[rows])

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        with _fast():
            reading = self.denoiser.read(
                batch.cues, batch.last, lambda x: _round(x + 99 * (batch.paint > 0))
            )
            clean = torch.cat(
                [self._latents[batch.paint[reading.games, reading.cells]], batch.wholes]
            )
            time = (1.25 * torch.rand(len(batch.wholes))).clamp(max=1)[reading.places()[0]]
            signal, noise = signal_and_noise(time[:, None], self.denoiser.noise_shift)
            drawn = self.denoiser(signal * clean + noise * torch.randn_like(clean), time, reading)
        gates = F.binary_cross_entropy_with_logits(reading.gates, (batch.paint > 0).float())
        losses = _errors(drawn - clean, reading) | {"gates": gates}
        return losses | {"loss": losses["cells"] + losses["whole"] + gates}


def _round(gates: Tensor) -> Tensor:
    """The likely cells, and a few more. In bf16, each new shape of a product is compiled anew."""
    count = min(-(-int(likely(gates).sum()) // _ROUND) * _ROUND, gates.numel())
    best = gates.flatten().topk(count, sorted=False).indices
    return torch.zeros(gates.numel(), dtype=torch.bool).index_fill(0, best, True).view_as(gates)


def _errors(errors: Tensor, reading: Reading) -> dict[str, Tensor]:
    """For each frame, over a usual number of cells."""
    cells, wholes = errors.square().split([len(reading.games), len(reading.wholes)])
    size = USUAL_CELLS * wholes.numel()
    return {"cells": cells.sum() / size, "whole": _WHOLE_WEIGHT * wholes.sum() / size}


class StudentStage(loop.Stage):
    """From the same noise, it learns to give in one step what the denoiser gives in several."""

    name = "student"

    def __init__(self, teacher: DenoiserStage) -> None:
        super().__init__()
        self._teacher, self.student = (teacher,), copy.deepcopy(teacher.denoiser.core)

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Batch:
        return self._teacher[0].batch(size, rng, validation)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        denoiser = self._teacher[0].denoiser
        with _fast():
            with torch.no_grad():
                reading = denoiser.read(batch.cues, batch.last, _round)
                noise = torch.randn(len(reading.games) + len(batch.wholes), batch.wholes.shape[1])
                sample = DDIM(denoiser, TEACHING_STEPS)(reading, noise)
            losses = _errors(
                self.student(noise, noise.new_ones(len(noise)), reading) - sample, reading
            )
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
def train_denoiser(footage: Footage, steps: int, run: Path, seed: int) -> MapDenoiser:
    """`steps` are the denoiser's."""

    def fit(stage: loop.Stage, share: float, size: int, rate: float) -> None:
        loop.fit(
            stage,
            Schedule(max(round(share * steps), 1), size, rate),
            run,
            seed,
            loop.new_accelerator(cpu=True),
        )

    torch.manual_seed(seed)
    denoiser = MapDenoiser(**SIZES)
    fit(autoencoder := AutoencoderStage(denoiser, footage), 0.6, _PATCHES, 0.003)
    with torch.no_grad():
        latents = torch.cat(
            [autoencoder.encode(x / 255) for x in footage.tables["patches"].split(2**14)]
        )
    fit(teacher := DenoiserStage(denoiser, footage, latents), 1, _FRAMES, 0.004)
    fit(student := StudentStage(teacher), 0.15, _FRAMES, 0.002)
    denoiser.student = student.student
    return denoiser.requires_grad_(False)
