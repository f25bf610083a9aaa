"""Train the autoencoder of a mapped world: what to paint over the sketch to get the frame.

Squared error alone would fade the sketch's grain wherever it is a pixel off. So the loss also has
SSIM's structure term, which asks each cell for the real contrast in the real pattern. An
object's look is a mean over many sightings, and so too flat: a last term asks for their contrast.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.album import Album
from neural_doom_env.kernels.compose import compose, painted
from neural_doom_env.model.picture.autoencoder import CELL, STRIDE, SketchAutoencoder, to_cells
from neural_doom_env.training.loop import Stage

_CELLS = 64  # of each frame are decoded, and mostly those that the sketch has wrong
_BLANK_SHARE = 0.03  # of the sketches, so that a latent can stand alone
_DEPARTURE, _MOST_NOISE = 0.5, 0.15  # the root mean square of latent less sketch, and its noise
_FLAT = 0.03**2  # SSIM's constant
_ERROR_WEIGHT, _DETAIL_WEIGHT, _OBJECTS_WEIGHT, _SIZE_WEIGHT = 150, 8, 1, 0.02

Batch = tuple[Tensor, ...]


def detail(cells: Tensor) -> Tensor:
    """The mean step between neighbouring pixels of cells [N, side, side, 3] -> [N]."""
    return sum(cells.diff(dim=axis).abs().mean((1, 2, 3)) for axis in (1, 2)) / 2  # type: ignore[return-value]


def detail_on(cells: Tensor, masks: Tensor) -> Tensor:
    """Those steps summed, where `masks` [N, side, side] are set."""
    own = cells[:, 1:, 1:]
    steps = (own - cells[:, :-1, 1:]).abs() + (own - cells[:, 1:, :-1]).abs()
    return (steps * masks[:, 1:, 1:, None]).sum() + 1  # a batch may show no object


def unlikeness(a: Tensor, b: Tensor) -> Tensor:
    """1 less SSIM's contrast and structure, for cells [N, side, side, 3] -> [N]."""
    a, b = (x - x.mean((1, 2), keepdim=True) for x in (a, b))
    return (a - b).square().mean((1, 2, 3)) / ((a.square() + b.square()).mean((1, 2, 3)) + _FLAT)


class PainterStage(Stage):
    name = "autoencoder"

    def __init__(
        self, model: SketchAutoencoder, album: Album, sketch: Callable[[Tensor], Tensor]
    ) -> None:
        """`sketch` draws some rows of the album."""
        super().__init__()
        self.model, self.album, self.sketch = model, album, sketch
        self.weights = to_cells(album.weights()[None, ..., None], CELL)[0]

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Batch:
        """Both pictures as the encoder reads them, some cells' numbers, and those cells of both,
        of the objects' masks, and of the loss's weights."""
        rows = torch.from_numpy(rng.choice(self.album.rows(validation), size))
        frames, sketches = self.album.frames[rows], self.sketch(rows)
        sketches[torch.from_numpy(rng.random(size) < _BLANK_SHARE)] = 0
        real, drawn = frames[:, ::STRIDE, ::STRIDE] / 255, sketches[:, ::STRIDE, ::STRIDE]
        wrong = to_cells((real - drawn).abs_(), CELL // STRIDE).flatten(3).mean(3)
        odds = (wrong + wrong.mean((1, 2), keepdim=True) + 1e-6).flatten(1)
        luck = torch.from_numpy(rng.exponential(size=odds.shape))
        cells, columns = (odds / luck).topk(_CELLS).indices, wrong.shape[2]
        where = torch.arange(size)[:, None], cells // columns, cells % columns
        targets, under = (to_cells(x, CELL)[where].flatten(0, 1) for x in (frames, sketches))
        masks = to_cells(self.album.on_objects(rows)[..., None], CELL)[where].flatten(0, 1)[..., 0]
        weights = self.weights[where[1:]].flatten(0, 1)
        return real, drawn, cells, targets / 255, under, masks, weights

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        real, drawn, cells, targets, under, masks, weights = batch
        latents, sketched = self.model.encode(real).float(), self.model.encode(drawn).float()
        size = ((latents - sketched).square().mean() + 1e-12).sqrt()  # a sketch may be perfect
        noise = _MOST_NOISE * torch.rand_like(latents[:, :1, :1, :1]) * torch.randn_like(latents)
        vectors = self.model.read(latents + noise, sketched).flatten(1, 2)
        vectors = vectors.take_along_dim(cells[..., None], 1).flatten(0, 1)
        pixels = painted(self.model.paint(vectors).float(), under)
        errors, unlike = (pixels - targets).square(), unlikeness(pixels, targets).mean()
        details = detail(pixels), detail(targets)
        on_objects = detail_on(pixels, masks) / detail_on(targets, masks)
        loss = _ERROR_WEIGHT * (weights * errors).mean() + unlike
        loss += _DETAIL_WEIGHT * torch.sub(*details).abs().mean()
        loss += _OBJECTS_WEIGHT * (on_objects - 1).square()
        return {
            "loss": loss + _SIZE_WEIGHT * (size / _DEPARTURE).log().square(),
            "psnr": -10 * errors.detach().mean().log10(),
            "object_detail": on_objects.detach(),
            "detail": details[0].detach().mean() / details[1].mean(),
            "departure": size.detach(),
        }

    def sample_frames(self) -> np.ndarray:
        """Real frames, their sketches, and what the autoencoder makes of both."""
        rows = self.album.rows(validation=True)
        rows = rows[torch.linspace(0, len(rows) - 1, 6).long()]
        frames, sketches = (
            x.to(self.model.device) for x in (self.album.frames[rows], self.sketch(rows))
        )
        latents = (self.model.encode(x[:, ::STRIDE, ::STRIDE]) for x in (frames / 255, sketches))
        drawn = compose(self.model.paint(self.model.read(*latents)), sketches)
        panels = torch.cat([frames, (sketches.clamp(0, 1) * 255).byte(), drawn], 1)
        return torch.cat(list(panels), 1).cpu().numpy()
