"""Train a pixels world's autoencoder, so that its latent is mostly about what is rare."""

import numpy as np
import torch
from torch import Tensor

from neural_doom_env.data.episode import Episode, random_frames
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.reports.pictures import grid
from neural_doom_env.training.loop import Stage
from neural_doom_env.training.pixels.rarity import Rarity
from neural_doom_env.worlds.pixels.autoencoder import CellAutoencoder, cells_of

# With noise on the latent and a price on its size, only what the loss cares about is worth
# encoding, and the more it matters the larger it gets. The denoiser's plain loss then follows.
_LATENT_NOISE, _LATENT_PRICE = 0.25, 0.0015
SURVEY_BATCH, _CELLS = 64, 48


def some_cells(model: CellAutoencoder, latents: Tensor, odds: Tensor) -> tuple[Tensor, Tensor]:
    """Draw only a few cells of each frame, picked by `odds` [B, cells].

    -> their pixels [N, D], and their rows [N] among all the frames' cells.
    """
    chosen = torch.multinomial(odds, _CELLS, replacement=True)
    rows = (chosen + odds.shape[1] * torch.arange(len(odds), device=odds.device)[:, None]).ravel()
    vectors = model.read(latents).flatten(0, 1).index_select(0, rows)
    return model.paint(vectors, model.usual.index_select(0, chosen.ravel())), rows


class AutoencoderStage(Stage):
    name = "autoencoder"

    def __init__(
        self, model: CellAutoencoder, train: list[Episode], validation: list[Episode], survey: int
    ) -> None:
        """`survey` frames show what is usual."""
        super().__init__()
        self.model, self.episodes = model, {False: train, True: validation}
        rng = np.random.default_rng(0)
        self._survey = self.batch(survey, rng, False).split(SURVEY_BATCH)
        height, width = model.config["size"]
        self.rarity = Rarity(height, width, self._survey)
        means = [cells_of(frames).float().mean(0) / 255 for frames in self._survey]
        model.usual.copy_(torch.stack(means).mean(0))

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Tensor:
        return torch.from_numpy(random_frames(self.episodes[validation], size, rng))

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        cells, weights = cells_of(frames), cells_of(self.rarity(frames)[..., None])
        latents, odds = self.model.encode_cells(cells.float(), 255), weights.mean(2) + 1e-6
        noisy = latents + _LATENT_NOISE * torch.randn_like(latents)
        drawn, rows = some_cells(self.model, noisy, odds)
        real, weights = (
            x.flatten(0, 1).index_select(0, rows)
            for x in (cells, weights * (odds.mean(1, keepdim=True) / odds)[..., None])
        )
        error, size = drawn - real / 255, latents.square().mean()
        error = (error * error * weights.repeat_interleave(3, 1)).mean()
        return {
            "loss": error + _LATENT_PRICE * size,
            "weighted_error": error.detach(),
            "latent_size": size.detach().sqrt(),
        }

    @torch.no_grad()
    def set_scale(self) -> None:
        """After training: bring the latents to unit size, as the denoiser's noise assumes."""
        sizes = [
            self.model.encode(to_pixels(frames.to(self.model.device))).square().mean()
            for frames in self._survey
        ]
        self.model.scale *= torch.stack(sizes).mean().sqrt()

    def sample_frames(self) -> np.ndarray:
        """Real frames, their pixels' weights, and what the autoencoder makes of them."""
        frames = self.batch(64, np.random.default_rng(1), True)[::8].to(self.model.device)
        weights = self.rarity(frames).log()[:, None].expand(-1, 3, -1, -1) / 4
        redrawn = self.model.decode(self.model.encode(to_pixels(frames)))
        return grid([x.cpu().numpy() for x in (frames, to_frames(weights), to_frames(redrawn))])
