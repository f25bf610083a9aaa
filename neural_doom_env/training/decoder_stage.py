"""Fine-tune the decoder alone, with MSE, as the paper does for the HUD. No latent changes."""

from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from neural_doom_env.data.episode import Episode
from neural_doom_env.kernels.frames import to_frames, to_pixels
from neural_doom_env.model.legacy.hud import bar_top, digit_boxes
from neural_doom_env.reports.pictures import caption, grid
from neural_doom_env.training.autoencoder_stage import AutoencoderStage, Pictures

_COMPARED_BATCHES, _BATCH_SIZE = 8, 16
_BAR_WEIGHT, _DIGIT_WEIGHT = 2.0, 16.0


class DecoderStage(AutoencoderStage):
    name = "decoder"

    def __init__(
        self, model: Any, train: list[Episode], validation: list[Episode], weigh_hud: bool = False
    ) -> None:
        super().__init__(model, train, validation)
        self.weigh_hud = weigh_hud  # with plain MSE, a small decoder trades the digits for walls
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(model.decodes_with(name))

    def forward(self, batch: Pictures) -> dict[str, Tensor]:
        error = (self._redraw(batch) - to_pixels(batch.frames)).square().mean((0, 1))
        weights = torch.ones_like(error)
        if self.weigh_hud:
            weights[bar_top(len(weights)) :] = _BAR_WEIGHT
            for box in digit_boxes(*weights.shape):
                weights[box] = _DIGIT_WEIGHT
        return {"loss": (weights * error).mean(), "psnr": -10 * error.detach().mean().log10()}

    @torch.no_grad()
    def bars(self) -> tuple[np.ndarray, np.ndarray]:
        """The status bars of the same validation frames at every call: real, and redrawn."""
        rng, real, redrawn = np.random.default_rng(0), [], []
        for _ in range(_COMPARED_BATCHES):
            batch = send_to_device(self.batch(_BATCH_SIZE, rng, True), self.model.device)
            top = bar_top(batch.frames.shape[1])
            real.append(batch.frames[:, top:])
            redrawn.append(to_frames(self._redraw(batch))[:, top:])
        return torch.cat(real).cpu().numpy(), torch.cat(redrawn).cpu().numpy()

    def _redraw(self, batch: Pictures) -> Tensor:
        with torch.no_grad():
            latents = self.model.encode(to_pixels(batch.frames))
        return self.model.decode(latents, heading=batch.heading, textured=batch.textured)


def compare_bars(
    real: np.ndarray, before: np.ndarray, after: np.ndarray
) -> tuple[dict[str, float], np.ndarray]:
    """The PSNR over the HUD before and after fine-tuning, and a picture of it."""
    rows = {"real": real, "before": before, "after": after}
    scores = {
        f"hud_psnr_{name}": float(10 * np.log10(255**2 / np.square(rows[name] - 1.0 * real).mean()))
        for name in ("before", "after")
    }
    zoom = max(480 // real.shape[2], 1)
    shown = np.linspace(0, len(real) - 1, 2, dtype=int)
    room = ((21 // zoom, 0), (0, 0), (0, 0))
    picture = [
        [caption(np.pad(bars[i], room), name, zoom) for i in shown] for name, bars in rows.items()
    ]
    return scores, grid(picture)
