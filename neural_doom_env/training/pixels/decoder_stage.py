"""Fine-tune the decoder alone, as the paper does for the HUD. No latent changes."""

import itertools
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from neural_doom_env.data.episode import Episode, random_frames
from neural_doom_env.evaluation.perceptual import LpipsVgg
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.reports.pictures import caption, grid
from neural_doom_env.status_bar import bar_top
from neural_doom_env.training.loop import Stage
from neural_doom_env.training.pixels.autoencoder_stage import SURVEY_BATCH, some_cells
from neural_doom_env.training.pixels.rarity import Rarity
from neural_doom_env.worlds.pixels.autoencoder import cells_of
from neural_doom_env.worlds.pixels.cells import CELL

_BOTTOM_SHARE = 0.7  # of the crops, since that is where a HUD lies
_SHOWN_FRAMES, _MOST_COMPARED = 2, 128
_SQUARE, _SQUARES, _FINE_BLOCKS = 32, 3, 3
_LOOKS_WEIGHT, _GRAIN_WEIGHT, _ROUGHNESS_WEIGHT = 0.02, 0.15, 2.0
_DREAM_NOISE = 0.1  # a dreamed latent is never exact


class DecoderStage(Stage):
    name = "decoder"

    def __init__(
        self, model: Any, train: list[Episode], validation: list[Episode], crop: int | None = None
    ) -> None:
        """With a `crop`, it learns from squares of that many pixels a side."""
        super().__init__()
        self.model, self.episodes, self.crop = model, {False: train, True: validation}, crop
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(model.decodes_with(name))

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Tensor:
        frames = random_frames(self.episodes[validation], size, rng)
        if not (side := self.crop):
            return torch.from_numpy(frames)
        rows, columns = (max(n - side, 0) // CELL for n in frames.shape[1:3])
        tops = np.where(rng.random(size) < _BOTTOM_SHARE, rows, rng.integers(rows + 1, size=size))
        corners = CELL * np.c_[tops, rng.integers(columns + 1, size=size)]
        crops = [x[a : a + side, b : b + side] for x, (a, b) in zip(frames, corners, strict=True)]
        return torch.from_numpy(np.stack(crops))

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        error = (self._redraw(frames) - to_pixels(frames)).square().mean()
        return {"loss": error, "psnr": -10 * error.detach().log10()}

    @torch.no_grad()
    def bars(self, batch_size: int) -> tuple[np.ndarray, np.ndarray]:
        """The status bars of the same whole validation frames at every call: real, and redrawn."""
        rng, count = np.random.default_rng(0), np.clip(batch_size, _SHOWN_FRAMES, _MOST_COMPARED)
        real = np.concatenate([random_frames(self.episodes[True], 1, rng) for _ in range(count)])
        frames = torch.from_numpy(real).to(self.model.device).split(1)
        redrawn = torch.cat([to_frames(self._redraw(x)) for x in frames]).cpu().numpy()
        return real[:, bar_top(real.shape[1]) :], redrawn[:, bar_top(real.shape[1]) :]

    def _redraw(self, frames: Tensor) -> Tensor:
        with torch.no_grad():
            latents = self.model.encode(to_pixels(frames))
        return self.model.decode(latents)[..., : frames.shape[1], : frames.shape[2]]


class CellDecoderStage(DecoderStage):
    """For our own decoder. Its first loss weighed rare pixels up, so in doubt it draws one, and
    every monster is too fat. Here a rare cell comes up more often, but its pixels count alike."""

    def __init__(
        self, model: Any, train: list[Episode], validation: list[Episode], survey: int
    ) -> None:
        super().__init__(model, train, validation)
        frames = self.batch(survey, np.random.default_rng(0), False)
        self.rarity = Rarity(frames.shape[1], frames.shape[2], frames.split(SURVEY_BATCH))

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        cells, odds = cells_of(frames).float(), cells_of(self.rarity(frames)[..., None]).mean(2)
        with torch.no_grad():
            latents = self.model.encode_cells(cells, 255)
        drawn, rows = some_cells(self.model, latents, odds)
        return {"loss": (drawn - cells.flatten(0, 1)[rows] / 255).square().mean()}


class GrainStage(CellDecoderStage):
    """A squared error is least for the mean of all the grains that a wall might have, which is
    flat. So each cell must also be as rough as the real one, and some squares must look right to
    VGG's first blocks. Only the `Grain` learns from those two, or the decoder would draw one
    fixed grain, like wallpaper."""

    def __init__(self, vgg: LpipsVgg, *others: Any) -> None:
        super().__init__(*others)
        self._vgg = vgg

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            real, weights = to_pixels(frames), self.rarity(frames)[:, None]
            latents = self.model.encode(real)
            weights = F.max_pool2d(weights, 3, 1, 1)  # or in doubt it would draw a monster fat
        latents = latents + _DREAM_NOISE * torch.randn_like(latents)
        flat, drawn = (self.model.decode(latents, grainy=x).float() for x in (False, True))
        drawn = drawn - flat + flat.detach()
        error = ((flat - real).square() * weights).mean() / weights.mean()
        ours, theirs = _squares(torch.stack([drawn, real]), weights)
        squares = ours, theirs.detach()
        own, true = (list(itertools.islice(self._vgg.blocks(x), _FINE_BLOCKS)) for x in squares)
        # Where the grain's place is in doubt, its amount is not.
        amounts = ([F.avg_pool2d(x, CELL >> n) for n, x in enumerate(y)] for y in (own, true))
        looks, grain = (self._vgg.between(*x).float().mean() for x in ((own, true), amounts))
        roughness = (_roughness(drawn) - _roughness(real)).square().mean()
        figures = {"error": error, "looks": looks, "grain": grain, "roughness": roughness}
        loss = error + _LOOKS_WEIGHT * looks + _GRAIN_WEIGHT * grain + _ROUGHNESS_WEIGHT * roughness
        return {"loss": loss} | {name: x.detach() for name, x in figures.items()}

    def sample_frames(self) -> np.ndarray:
        frames = self.batch(32, np.random.default_rng(1), True)[::8].to(self.model.device)
        return grid([x.cpu().numpy() for x in (frames, to_frames(self._redraw(frames)))])


def _roughness(pictures: Tensor) -> Tensor:
    """[B, 3, H, W] -> each cell's mean step between neighbouring pixels, down and across."""
    own = pictures[..., 1:, 1:]
    steps = torch.cat([own - pictures[..., :-1, 1:], own - pictures[..., 1:, :-1]], 1)
    return F.avg_pool2d(steps.abs(), CELL, ceil_mode=True)


def _squares(pictures: Tensor, weights: Tensor) -> Tensor:
    """[2, B, 3, H, W] -> [2, B * _SQUARES, 3, side, side], around pixels drawn by their weights."""
    (height, width), side = weights.shape[2:], min(_SQUARE, *weights.shape[2:])
    middles = torch.multinomial(weights.flatten(1), _SQUARES, replacement=True)
    frames, steps = (torch.arange(n, device=weights.device) for n in (len(weights), side))
    rows, columns = (
        (middle - side // 2).clamp(0, n - side)[..., None] + steps
        for middle, n in ((middles // width, height), (middles % width, width))
    )
    places = (frames.view(-1, 1, 1, 1) * height + rows[..., None]) * width + columns[:, :, None]
    pixels = pictures.movedim(2, -1).flatten(1, 3).index_select(1, places.flatten())
    return pixels.unflatten(1, (-1, side, side)).movedim(-1, 2)


def compare_bars(
    real: np.ndarray, before: np.ndarray, after: np.ndarray
) -> tuple[dict[str, float], np.ndarray]:
    """The PSNR over the HUD before and after fine-tuning, and a picture of it."""
    rows = {"real": real, "before": before, "after": after}
    scores = {
        f"hud_psnr_{name}": float(10 * np.log10(255**2 / np.square(rows[name] - 1.0 * real).mean()))
        for name in ("before", "after")
    }
    zoom = max(640 // real.shape[2], 1)
    room = ((21 // zoom, 0), (0, 0), (0, 0))
    picture = [
        [caption(np.pad(bar, room), name, zoom) for bar in bars[:_SHOWN_FRAMES]]
        for name, bars in rows.items()
    ]
    return scores, grid(picture)
